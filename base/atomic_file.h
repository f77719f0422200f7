/* A file that is written under a hidden temporary name and renamed on commit. Not thread-safe. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct AtomicFile AtomicFile;

AtomicFile *atomic_file_open(const char *path, GError **error);

/* Appends directly to `path`, which is kept even without a commit. For files in a staging directory. */
AtomicFile *atomic_file_resume(const char *path, GError **error);

/* Writes with O_DIRECT, which saves a copy and leaves the page cache to the database. For a large file that
 * is not read soon. Call before the first write. */
void atomic_file_bypass_cache(AtomicFile *file);

[[nodiscard]] bool atomic_file_write(AtomicFile *file, Bytes bytes, GError **error);

/* Syncs, closes and renames. The directory entry is durable after directory_sync. */
[[nodiscard]] bool atomic_file_commit(AtomicFile *file, GError **error);

/* Like atomic_file_commit, but keeps an existing target and discards `file`. Also atomic on NFS. */
[[nodiscard]] bool atomic_file_commit_if_absent(AtomicFile *file, GError **error);

/* Removes the temporary file unless it was committed. */
void atomic_file_free(AtomicFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtomicFile, atomic_file_free)

/* Returns "DIRECTORY/.NAME.SUFFIX" for the `path` "DIRECTORY/NAME". The caller frees it. */
char *atomic_file_format_temporary_path(const char *path, const char *suffix);

/* Returns the final name for the temporary file `name`, or null for other names. The caller frees it. */
char *atomic_file_get_target_name(const char *name);

/* Removes the temporary files that terminated processes left in `directory`, which must have no writer. */
[[nodiscard]] bool atomic_file_remove_uncommitted(const char *directory, GError **error);
