#include "sched/slot_pool.h"

#include "base/lock.h"

struct SlotPool {
    pthread_mutex_t mutex;
    pthread_cond_t release_condition;
    unsigned free_count;
    unsigned free_indexes[];
};

SlotPool *slot_pool_new(unsigned slot_count) {
    SlotPool *pool = g_malloc(sizeof *pool + slot_count * sizeof *pool->free_indexes);
    pthread_mutex_init(&pool->mutex, nullptr);
    pthread_cond_init(&pool->release_condition, nullptr);
    pool->free_count = slot_count;
    for (unsigned i = 0; i < slot_count; i++)
        pool->free_indexes[i] = i;
    return pool;
}

void slot_pool_free(SlotPool *pool) {
    pthread_cond_destroy(&pool->release_condition);
    pthread_mutex_destroy(&pool->mutex);
    g_free(pool);
}

unsigned slot_pool_acquire(SlotPool *pool) {
    SCOPED_LOCK(&pool->mutex);
    while (!pool->free_count)
        pthread_cond_wait(&pool->release_condition, &pool->mutex);
    return pool->free_indexes[--pool->free_count];
}

void slot_pool_release(SlotPool *pool, unsigned slot_index) {
    SCOPED_LOCK(&pool->mutex);
    pool->free_indexes[pool->free_count++] = slot_index;
    pthread_cond_signal(&pool->release_condition);
}
