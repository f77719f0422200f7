#include "base/notifier.h"

#include "base/clock.h"
#include "base/lock.h"

void notifier_init(Notifier *notifier) {
    pthread_mutex_init(&notifier->mutex, nullptr);
    clock_init_condition(&notifier->condition);
    notifier->sequence = 0;
}

void notifier_clear(Notifier *notifier) {
    pthread_cond_destroy(&notifier->condition);
    pthread_mutex_destroy(&notifier->mutex);
}

void notifier_notify(Notifier *notifier) {
    SCOPED_LOCK(&notifier->mutex);
    notifier->sequence++;
    pthread_cond_broadcast(&notifier->condition);
}

uint64_t notifier_get_sequence(Notifier *notifier) {
    SCOPED_LOCK(&notifier->mutex);
    return notifier->sequence;
}

void notifier_wait(Notifier *notifier, uint64_t observed_sequence, int64_t timeout) {
    int64_t deadline = clock_get_monotonic() + timeout;
    SCOPED_LOCK(&notifier->mutex);
    while (notifier->sequence == observed_sequence &&
           clock_wait_until(&notifier->condition, &notifier->mutex, deadline)) {
    }
}
