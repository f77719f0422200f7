/* A typed growable array whose appends are inlined for the per-row paths. */
#pragma once

#include <glib.h>
#include <string.h>

/* An array of `Type`, which must be one identifier. A zero-initialized vector is empty. C23 makes every
 * VECTOR(Type) the same type. The macros below evaluate `vector`, a pointer, more than once. */
#define VECTOR(Type)                                                                                         \
    struct Type##_vector {                                                                                   \
        Type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* Returns `items` reallocated for more than `count + extra_count` items, and updates `*capacity`. */
void *vector_grow(void *items, size_t *capacity, size_t count, size_t extra_count, size_t item_size);

/* Ensures capacity for `extra_count` more items. `items` is not null afterwards. */
#define vector_reserve(vector, extra_count)                                                                  \
    (G_UNLIKELY((vector)->capacity - (vector)->count <= (extra_count))                                       \
         ? (void)((vector)->items = vector_grow((vector)->items, &(vector)->capacity, (vector)->count,       \
                                                (extra_count), sizeof *(vector)->items))                     \
         : (void)0)

/* Appends one item, which is evaluated before the vector changes. */
#define vector_append(vector, ...)                                                                           \
    do {                                                                                                     \
        typeof(*(vector)->items) appended_item = (__VA_ARGS__);                                              \
        vector_reserve(vector, 1);                                                                           \
        (vector)->items[(vector)->count++] = appended_item;                                                  \
    } while (0)

/* Appends `extra_count` uninitialized items, and returns a pointer to the first. */
#define vector_extend(vector, extra_count)                                                                   \
    (vector_reserve(vector, extra_count), (vector)->count += (extra_count),                                  \
     (vector)->items + (vector)->count - (extra_count))

/* The size of the items in bytes. */
#define vector_get_size(vector) ((vector)->count * sizeof *(vector)->items)

/* Frees the items, and leaves the vector empty. */
#define vector_clear(vector) (g_free((vector)->items), (void)(*(vector) = (typeof(*(vector))){}))

/* Empties the vector, and frees its memory if that exceeds `max_retained_size` bytes. */
#define vector_reset(vector, max_retained_size)                                                              \
    ((vector)->capacity * sizeof *(vector)->items > (max_retained_size) ? vector_clear(vector)               \
                                                                        : (void)((vector)->count = 0))

static inline void vector_free_items(void *vector) {
    void *items;
    memcpy(&items, vector, sizeof items);
    g_free(items);
}

/* Declares a local vector that is freed at the end of its scope: AUTO_VECTOR(double) weights = {}; */
#define AUTO_VECTOR(Type) [[gnu::cleanup(vector_free_items)]] VECTOR(Type)
