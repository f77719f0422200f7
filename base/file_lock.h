/* An exclusive flock, held until it is freed or the process exits. */
#pragma once

#include "base/cancel.h"

typedef struct FileLock FileLock;

/* Creates `path` if needed. Fails with ERROR_BUSY if `path` is already locked. */
FileLock *file_lock_try_acquire(const char *path, GError **error);

/* Polls until it acquires the lock or `cancel` is requested. */
FileLock *file_lock_acquire(const char *path, CancelToken *cancel, GError **error);

/* A child process that inherits the descriptor shares the lock. */
int file_lock_get_descriptor(const FileLock *lock);

void file_lock_free(FileLock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileLock, file_lock_free)
