#include "base/lock.h"
#include "sched/fair_lock.h"
#include "sched/thread.h"
#include "tests/unit.h"

typedef struct {
    FairLock lock;
    bool was_acquired;
} Contention;

static void *acquire_once(void *argument) {
    Contention *contention = argument;
    fair_lock_acquire(&contention->lock);
    contention->was_acquired = true;
    fair_lock_release(&contention->lock);
    return nullptr;
}

static bool has_waiter(FairLock *lock) {
    SCOPED_LOCK(&lock->mutex);
    return lock->next_ticket > lock->current_ticket + 1;
}

TEST(a_waiting_thread_gets_the_lock_before_its_holder_gets_it_again) {
    Contention contention = {};
    fair_lock_init(&contention.lock);
    fair_lock_acquire(&contention.lock);
    pthread_t thread = thread_start("waiter", acquire_once, &contention);
    while (!has_waiter(&contention.lock))
        g_usleep(100);
    fair_lock_release(&contention.lock);
    fair_lock_acquire(&contention.lock);
    CU_ASSERT(contention.was_acquired);
    fair_lock_release(&contention.lock);
    pthread_join(thread, nullptr);
    fair_lock_clear(&contention.lock);
}
