/* Durable operations on paths, and the file system modules that they are used with. */
#pragma once

#include "base/atomic_file.h"
#include "base/directory.h"
#include "base/file_io.h"
#include "base/file_lock.h"

/* Each is atomic, and durable when it returns. */
[[nodiscard]] bool file_replace(const char *path, Bytes content, GError **error);
[[nodiscard]] bool file_rename(const char *source_path, const char *target_path, GError **error);
[[nodiscard]] bool file_replace_symlink(const char *path, const char *target, GError **error);

/* Creates a hard link, durable after directory_sync. Fails with ERROR_NOT_FOUND if `source_path` is absent.
 */
[[nodiscard]] bool file_link(const char *source_path, const char *target_path, GError **error);

/* Follows symbolic links. Fails if existence cannot be determined, as on EIO or EACCES. */
[[nodiscard]] bool file_check_exists(const char *path, bool *exists, GError **error);

/* Fails with ERROR_USAGE if `path`, the value of the option `name`, has a URL scheme: `s3://a`, `hdfs:/a`.
 * `path` may be null. */
[[nodiscard]] bool file_check_local_path(const char *name, const char *path, GError **error);

/* Whether both paths exist and resolve to the same inode. */
bool file_is_same(const char *path, const char *other_path);
