/* The time until which each recently published key of a dataset is not published again. The delay is
 * proportional to the document's size, which limits a document that keeps changing to 1 MB per second.
 * A zero-initialized Cooldowns is empty. Not thread-safe. Times are monotonic microseconds. */
#pragma once

#include "base/byte_set.h"

typedef struct {
    ByteSet keys;
    VECTOR(int64_t) end_times; /* by index in `keys` */
    uint32_t pruned_count;     /* the key count after expired keys were last removed */
} Cooldowns;

/* Records that a document of `size` bytes was published at `now`. */
void cooldowns_add(Cooldowns *cooldowns, Bytes key, uint64_t size, int64_t now);

bool cooldowns_is_active(const Cooldowns *cooldowns, Bytes key, int64_t now);
void cooldowns_clear(Cooldowns *cooldowns);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cooldowns, cooldowns_clear)
