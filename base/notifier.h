/* Wakes threads that wait for a state change. Get the sequence, check the state, then wait on that
 * sequence: a notification in between is not lost. */
#pragma once

#include <pthread.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    uint64_t sequence;
} Notifier;

void notifier_init(Notifier *notifier);
void notifier_clear(Notifier *notifier);
void notifier_notify(Notifier *notifier);
uint64_t notifier_get_sequence(Notifier *notifier);
/* Returns when the sequence differs from `observed_sequence`, or after `timeout` microseconds. */
void notifier_wait(Notifier *notifier, uint64_t observed_sequence, int64_t timeout);
