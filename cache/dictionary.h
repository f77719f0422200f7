/* A table of key to JSON bytes. One thread fills it; after that it is immutable and shared. */
#pragma once

#include <stdatomic.h>

#include "base/byte_set.h"

typedef struct {
    atomic_uint reference_count;
    ByteSet keys;
    Buffer values;
    VECTOR(size_t) value_end_offsets; /* the end offset in `values` for each key */
} Dictionary;

Dictionary *dictionary_new(void);
Dictionary *dictionary_ref(Dictionary *dictionary);
void dictionary_unref(Dictionary *dictionary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dictionary, dictionary_unref)

/* Does nothing if `key` is already present. */
void dictionary_add(Dictionary *dictionary, Bytes key, Bytes json);

static inline Bytes dictionary_get_value(const Dictionary *dictionary, uint32_t index) {
    const size_t *end_offsets = dictionary->value_end_offsets.items;
    size_t start = index ? end_offsets[index - 1] : 0;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): a dictionary with an entry has values */
    return (Bytes){dictionary->values.data + start, end_offsets[index] - start};
}

/* Returns null data if `key` is absent. */
static inline Bytes dictionary_find(const Dictionary *dictionary, Bytes key) {
    uint32_t index = byte_set_find(&dictionary->keys, key);
    return index == BYTE_SET_ABSENT ? (Bytes){} : dictionary_get_value(dictionary, index);
}

/* Whether `dictionary` exceeds the CPU cache, so that cache misses dominate a lookup. */
static inline bool dictionary_is_large(const Dictionary *dictionary) {
    return dictionary->keys.count > 100'000;
}

constexpr uint32_t DICTIONARY_BATCH_SIZE = 32;

/* dictionary_find for `count` of `keys`, at most DICTIONARY_BATCH_SIZE, with overlapping cache misses. */
void dictionary_find_batch(const Dictionary *dictionary, const ByteSet *keys, uint32_t first_index,
                           uint32_t count, Bytes *values);

/* Returns an array of `count` null elements, which unrefs the dictionaries stored in it. */
GPtrArray *dictionary_array_new(size_t count);
