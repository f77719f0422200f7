#pragma once

#include <glib.h>
#include <pthread.h>

static inline pthread_mutex_t *lock_acquire(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lock_release(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define SCOPED_LOCK(mutex)                                                                                   \
    pthread_mutex_t *G_PASTE(locked_mutex_, __LINE__) [[gnu::cleanup(lock_release), maybe_unused]] =         \
        lock_acquire(mutex)
