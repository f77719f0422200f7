#include "sched/fair_lock.h"

#include "base/lock.h"

void fair_lock_init(FairLock *lock) {
    *lock = (FairLock){.mutex = PTHREAD_MUTEX_INITIALIZER, .released = PTHREAD_COND_INITIALIZER};
}

void fair_lock_clear(FairLock *lock) {
    pthread_cond_destroy(&lock->released);
    pthread_mutex_destroy(&lock->mutex);
}

void fair_lock_acquire(FairLock *lock) {
    SCOPED_LOCK(&lock->mutex);
    uint64_t ticket = lock->next_ticket++;
    while (lock->current_ticket != ticket)
        pthread_cond_wait(&lock->released, &lock->mutex);
}

void fair_lock_release(FairLock *lock) {
    SCOPED_LOCK(&lock->mutex);
    lock->current_ticket++;
    pthread_cond_broadcast(&lock->released);
}
