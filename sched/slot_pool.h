/* A counting semaphore whose slots have indexes, so that a holder can use per-slot state. Thread-safe. */
#pragma once

#include <glib.h>

typedef struct SlotPool SlotPool;

SlotPool *slot_pool_new(unsigned slot_count);
void slot_pool_free(SlotPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SlotPool, slot_pool_free)

/* Blocks until a slot is free, and returns its index. */
unsigned slot_pool_acquire(SlotPool *pool);
void slot_pool_release(SlotPool *pool, unsigned slot_index);
