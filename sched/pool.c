#include "sched/pool.h"

#include <sched.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/vector.h"

typedef struct {
    PoolJob job;
    void *argument;
} PoolTask;

typedef struct {
    Pool *pool;
    pthread_t thread;
} PoolWorker;

struct Pool {
    const char *thread_name;
    CancelToken *cancel_on_failure;
    bool is_interactive;
    unsigned thread_count;
    PoolWorker *workers;

    pthread_mutex_t mutex; /* guards the members below */
    pthread_cond_t work_condition, idle_condition;
    VECTOR(PoolTask) tasks;
    unsigned next_task_index, started_count, running_count;
    bool is_closing;
    GError *first_error;
};

/* Requires `pool->mutex`. */
static size_t get_queued_count(const Pool *pool) {
    return pool->tasks.count - pool->next_task_index;
}

static bool dequeue_task(Pool *pool, PoolTask *task) {
    SCOPED_LOCK(&pool->mutex);
    while (!get_queued_count(pool) && !pool->is_closing)
        pthread_cond_wait(&pool->work_condition, &pool->mutex);
    if (!get_queued_count(pool))
        return false;
    *task = pool->tasks.items[pool->next_task_index++];
    pool->running_count++;
    return true;
}

static void finish_task(Pool *pool, GError **job_error) {
    SCOPED_LOCK(&pool->mutex);
    if (*job_error && !pool->first_error) {
        pool->first_error = g_steal_pointer(job_error);
        if (pool->cancel_on_failure)
            cancel_request(pool->cancel_on_failure);
    }
    if (pool->first_error || !get_queued_count(pool)) {
        pool->tasks.count = 0;
        pool->next_task_index = 0;
    }
    if (--pool->running_count == 0 && !get_queued_count(pool))
        pthread_cond_broadcast(&pool->idle_condition);
}

static void *run_worker(void *argument) {
    PoolWorker *worker = argument;
    Pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), pool->thread_name);
    /* Under SCHED_BATCH, a thread that a packet wakes does not preempt the sender. */
    pthread_setschedparam(pthread_self(), pool->is_interactive ? SCHED_OTHER : SCHED_BATCH,
                          &(struct sched_param){});
    for (PoolTask task; dequeue_task(pool, &task);) {
        g_autoptr(GError) job_error = nullptr;
        task.job(task.argument, (unsigned)(worker - pool->workers), &job_error);
        finish_task(pool, &job_error);
    }
    return nullptr;
}

Pool *pool_new(const char *thread_name, unsigned thread_count, CancelToken *cancel_on_failure) {
    Pool *pool = g_new0(Pool, 1);
    pool->thread_name = thread_name;
    pool->thread_count = thread_count;
    pool->cancel_on_failure = cancel_on_failure;
    pool->workers = g_new0(PoolWorker, thread_count);
    pthread_mutex_init(&pool->mutex, nullptr);
    pthread_cond_init(&pool->work_condition, nullptr);
    clock_init_condition(&pool->idle_condition);
    return pool;
}

Pool *pool_new_interactive(const char *thread_name, unsigned thread_count) {
    Pool *pool = pool_new(thread_name, thread_count, nullptr);
    pool->is_interactive = true;
    return pool;
}

void pool_submit(Pool *pool, PoolJob job, void *argument) {
    SCOPED_LOCK(&pool->mutex);
    if (pool->first_error)
        return;
    vector_append(&pool->tasks, (PoolTask){job, argument});
    if (pool->started_count < pool->thread_count &&
        pool->running_count + get_queued_count(pool) > pool->started_count) {
        PoolWorker *worker = &pool->workers[pool->started_count];
        worker->pool = pool;
        if (pthread_create(&worker->thread, nullptr, run_worker, worker) == 0)
            pool->started_count++;
        else if (!pool->started_count)
            g_error("cannot start the first %s thread", pool->thread_name);
    }
    pthread_cond_signal(&pool->work_condition);
}

bool pool_wait_until_idle(Pool *pool, int64_t timeout) {
    int64_t deadline = clock_get_monotonic() + timeout;
    SCOPED_LOCK(&pool->mutex);
    while (pool->running_count || get_queued_count(pool))
        if (!clock_wait_until(&pool->idle_condition, &pool->mutex, deadline))
            return false;
    return true;
}

bool pool_finish(Pool *pool, GError **error) {
    SCOPED_LOCK(&pool->mutex);
    while (pool->running_count || get_queued_count(pool))
        pthread_cond_wait(&pool->idle_condition, &pool->mutex);
    if (pool->first_error)
        return fail_with_cause(error, &pool->first_error);
    return true;
}

void pool_free(Pool *pool) {
    /* A caller that needs the first error has already called pool_finish. */
    (void)pool_finish(pool, nullptr);
    {
        SCOPED_LOCK(&pool->mutex);
        pool->is_closing = true;
        pthread_cond_broadcast(&pool->work_condition);
    }
    for (unsigned i = 0; i < pool->started_count; i++)
        pthread_join(pool->workers[i].thread, nullptr);
    pthread_cond_destroy(&pool->work_condition);
    pthread_cond_destroy(&pool->idle_condition);
    pthread_mutex_destroy(&pool->mutex);
    vector_clear(&pool->tasks);
    g_free(pool->workers);
    g_free(pool);
}
