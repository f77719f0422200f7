/* The content of a file to upload: an open local file, with its expected size and checksum. */
#pragma once

#include "base/cancel.h"
#include "base/file.h"
#include "base/sha256.h"

/* Thread-safe for reading. */
typedef struct {
    char *name; /* for error messages */
    int descriptor;
    uint64_t size; /* in bytes */
    Checksum sha256;
    Sha256 *hash_state; /* set until storage_content_finish */
} StorageContent;

/* Fails with ERROR_CORRUPT if `path` is absent or its size is not `size`. The drivers verify `sha256`. */
StorageContent *storage_content_open(const char *path, uint64_t size, const Checksum *sha256, GError **error);

/* Creates an unnamed file in `directory`, or in memory if that is null. Fill it with storage_content_append,
 * then call storage_content_finish. */
StorageContent *storage_content_create(const char *directory, GError **error);

/* A FileConsumer whose context is a StorageContent. */
[[nodiscard]] bool storage_content_append(void *context, Bytes chunk, GError **error);
void storage_content_finish(StorageContent *content);

void storage_content_free(StorageContent *content);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StorageContent, storage_content_free)

/* Passes the content to `consume`, which may be null, and then fails with ERROR_CORRUPT unless its SHA-256 is
 * `content->sha256`. */
[[nodiscard]] bool storage_content_verify(const StorageContent *content, FileConsumer consume, void *context,
                                          CancelToken *cancel, GError **error);
