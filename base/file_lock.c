#include "base/file_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/retry.h"

struct FileLock {
    int descriptor;
};

FileLock *file_lock_try_acquire(const char *path, GError **error) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
        FileLock *lock = g_new(FileLock, 1);
        lock->descriptor = descriptor;
        return lock;
    }
    if (errno == EWOULDBLOCK)
        error_set(error, ERROR_BUSY, "%s is locked", path);
    else
        error_set_from_errno(error, "cannot lock %s", path);
    if (descriptor >= 0)
        close(descriptor);
    return nullptr;
}

FileLock *file_lock_acquire(const char *path, CancelToken *cancel, GError **error) {
    if (!cancel_check(cancel, error))
        return nullptr;
    for (Retry retry = retry_create_for_lock(0);;) {
        g_autoptr(GError) lock_error = nullptr;
        FileLock *lock = file_lock_try_acquire(path, &lock_error);
        if (lock)
            return lock;
        if (!retry_wait(&retry, &lock_error, cancel, error))
            return nullptr;
    }
}

int file_lock_get_descriptor(const FileLock *lock) {
    return lock->descriptor;
}

void file_lock_free(FileLock *lock) {
    close(lock->descriptor);
    g_free(lock);
}
