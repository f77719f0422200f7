/* A set of byte strings, indexed from 0 in insertion order. Unlike GHashTable it makes no allocation per
 * entry and keeps its memory across a reset, as the per-row paths need. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

constexpr uint32_t BYTE_SET_ABSENT = UINT32_MAX;

typedef struct {
    uint64_t tag;
    uint32_t index_plus_one; /* 0 in an empty slot */
} ByteSetSlot;

/* A zero-initialized ByteSet is empty. Concurrent reads are safe while no thread modifies it. */
typedef struct {
    Buffer text;
    VECTOR(size_t) end_offsets; /* the end offset in `text` for each entry */
    VECTOR(ByteSetSlot) slots;  /* open addressing; the count is a power of two */
    uint32_t count, indexed_count;
} ByteSet;

/* Both return the index of `bytes`; byte_set_find returns BYTE_SET_ABSENT if `bytes` is absent. */
uint32_t byte_set_add(ByteSet *set, Bytes bytes);
uint32_t byte_set_find(const ByteSet *set, Bytes bytes);

/* Adds `bytes`, which must not be in the set, and defers hashing. Until the next byte_set_add, search only
 * with byte_set_find_near, which hashes nothing while each match is at or shortly after `start_index`. */
uint32_t byte_set_append(ByteSet *set, Bytes bytes);
uint32_t byte_set_find_near(ByteSet *set, Bytes bytes, uint32_t start_index);

/* Prefetches the first slot that a search for `bytes` reads. */
void byte_set_prefetch(const ByteSet *set, Bytes bytes);

static inline Bytes byte_set_get(const ByteSet *set, uint32_t index) {
    const size_t *end_offsets = set->end_offsets.items;
    size_t start = index ? end_offsets[index - 1] : 0;
    return (Bytes){set->text.data + start, end_offsets[index] - start};
}

static inline size_t byte_set_get_memory_size(const ByteSet *set) {
    return set->text.size + vector_get_size(&set->end_offsets) + vector_get_size(&set->slots);
}

void byte_set_reset(ByteSet *set);
void byte_set_clear(ByteSet *set);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ByteSet, byte_set_clear)
