#include <stdatomic.h>

#include "base/clock.h"
#include "sched/pool.h"
#include "tests/unit.h"

constexpr int WORKER_COUNT = 4;

typedef struct {
    Pool *pool;
    atomic_bool is_busy[WORKER_COUNT], has_conflict;
    atomic_int completed_count;
} JobCounter;

static bool count_job(void *argument, unsigned worker_index, GError **) {
    JobCounter *counter = argument;
    if (worker_index >= WORKER_COUNT || atomic_exchange(&counter->is_busy[worker_index], true)) {
        counter->has_conflict = true;
        return true;
    }
    counter->completed_count++;
    counter->is_busy[worker_index] = false;
    return true;
}

static bool submit_ten_jobs(void *counter, unsigned, GError **) {
    for (int i = 0; i < 10; i++)
        pool_submit(((JobCounter *)counter)->pool, count_job, counter);
    return true;
}

static bool wait_for_release(void *release, unsigned, GError **) {
    cancel_sleep(release, MINUTE);
    return true;
}

static bool fail_with_message(void *message, unsigned, GError **error) {
    return fail_with_code(error, ERROR_FAILED, "%s", (const char *)message);
}

TEST(every_job_runs_once_with_exclusive_worker_index) {
    g_autoptr(Pool) pool = pool_new("test", WORKER_COUNT, nullptr);
    JobCounter counter = {.pool = pool};
    for (int i = 0; i < 200; i++)
        pool_submit(pool, submit_ten_jobs, &counter);
    CU_ASSERT(pool_finish(pool, nullptr));
    CU_ASSERT_EQUAL(counter.completed_count, 2000);
    CU_ASSERT_FALSE(counter.has_conflict);
}

TEST(first_failure_cancels_and_discards_queued_jobs) {
    g_autoptr(CancelToken) release = cancel_new(nullptr);
    g_autoptr(CancelToken) cancel_on_failure = cancel_new(nullptr);
    g_autoptr(Pool) pool = pool_new("test", 1, cancel_on_failure);
    g_autoptr(GError) error = nullptr;
    JobCounter counter = {};
    pool_submit(pool, wait_for_release, release);
    pool_submit(pool, fail_with_message, "first");
    pool_submit(pool, fail_with_message, "second");
    pool_submit(pool, count_job, &counter);
    CU_ASSERT_FALSE(pool_wait_until_idle(pool, MILLISECOND));
    cancel_request(release);
    CU_ASSERT(pool_wait_until_idle(pool, MINUTE));
    REQUIRE(!pool_finish(pool, &error));
    CU_ASSERT_STRING_EQUAL(error->message, "first");
    CU_ASSERT(cancel_is_requested(cancel_on_failure));
    CU_ASSERT_EQUAL(counter.completed_count, 0);
}
