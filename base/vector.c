#include "base/vector.h"

#include <stdckdint.h>

constexpr size_t MIN_SPARE_ITEM_COUNT = 8;

void *vector_grow(void *items, size_t *capacity, size_t count, size_t extra_count, size_t item_size) {
    size_t required_capacity;
    if (ckd_add(&required_capacity, count + MIN_SPARE_ITEM_COUNT, extra_count))
        g_error("cannot add %zu items to a vector of %zu: the count overflows", extra_count, count);
    *capacity = MAX(required_capacity, *capacity + *capacity / 2);
    return g_realloc_n(items, *capacity, item_size);
}
