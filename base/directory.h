/* Creates, syncs, lists and removes directories. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Creates `path` and any missing parents, durably. Succeeds if `path` already exists. */
[[nodiscard]] bool directory_create(const char *path, GError **error);

/* Makes directory_create use mode 0750 (less the umask) for `path`. Its subdirectories follow the umask
 * alone, so the mode of `path` controls access to the entire tree. Does not modify an existing directory.
 * Thread-safe. */
void directory_register_private(const char *path);

/* Makes the entries of the directory `path` durable. */
[[nodiscard]] bool directory_sync(const char *path, GError **error);

/* Syncs the directory that contains `path`. */
[[nodiscard]] bool directory_sync_parent(const char *path, GError **error);

/* Returns the sorted entry names, or an empty array if `path` does not exist. The caller unrefs it. */
GPtrArray *directory_list(const char *path, GError **error);

/* Removes a file or a directory tree, without following links. Succeeds if `path` does not exist. */
[[nodiscard]] bool directory_remove_tree(const char *path, GError **error);

[[nodiscard]] bool directory_get_free_space(const char *path, uint64_t *free_size, GError **error);
