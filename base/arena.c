#include "base/arena.h"

#include "base/vector.h"

typedef struct {
    void *pointer;
    GDestroyNotify destroy;
} ArenaAllocation;

struct Arena {
    VECTOR(ArenaAllocation) allocations;
};

Arena *arena_new(void) {
    return g_new0(Arena, 1);
}

void arena_free(Arena *arena) {
    for (size_t i = arena->allocations.count; i-- > 0;) {
        ArenaAllocation allocation = arena->allocations.items[i];
        allocation.destroy(allocation.pointer);
    }
    vector_clear(&arena->allocations);
    g_free(arena);
}

void *arena_adopt(Arena *arena, void *pointer, GDestroyNotify destroy) {
    if (pointer)
        vector_append(&arena->allocations, (ArenaAllocation){pointer, destroy});
    return pointer;
}

const char *arena_strdup(Arena *arena, const char *text) {
    return arena_adopt(arena, g_strdup(text), g_free);
}

const char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_adopt(arena, text, g_free);
}

GPtrArray *arena_new_array(Arena *arena) {
    return arena_adopt(arena, g_ptr_array_new(), (GDestroyNotify)g_ptr_array_unref);
}
