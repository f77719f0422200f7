/* Streaming reads and complete writes, which are retried on EINTR. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `path` is used only in error messages. */
[[nodiscard]] bool file_write(int descriptor, Bytes bytes, const char *path, GError **error);
[[nodiscard]] bool file_sync(int descriptor, const char *path, GError **error);

/* `chunk` is valid only during the call. */
typedef bool (*FileConsumer)(void *context, Bytes chunk, GError **error);

/* Each passes the content to `consume` in chunks. Fails with ERROR_NOT_FOUND if `path` does not exist. */
[[nodiscard]] bool file_read(const char *path, FileConsumer consume, void *context, GError **error);
[[nodiscard]] bool file_read_from(const char *path, uint64_t offset, FileConsumer consume, void *context,
                                  GError **error);
[[nodiscard]] bool file_read_standard_input(FileConsumer consume, void *context, GError **error);
