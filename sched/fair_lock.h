/* A lock that is granted in the order of the requests. A mutex lets a thread that locks it again at once
 * starve the others. */
#pragma once

#include <pthread.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t mutex; /* guards the tickets */
    pthread_cond_t released;
    uint64_t next_ticket, current_ticket;
} FairLock;

void fair_lock_init(FairLock *lock);
void fair_lock_clear(FairLock *lock);
void fair_lock_acquire(FairLock *lock);
void fair_lock_release(FairLock *lock);
