/* Owns the allocations of a structure that is built once and freed all at once. Not thread-safe. */
#pragma once

#include <glib.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Returns `pointer`, which may be null. arena_free calls `destroy(pointer)`, in reverse order of adoption. */
void *arena_adopt(Arena *arena, void *pointer, GDestroyNotify destroy);

#define arena_alloc(arena, Type, count) ((Type *)arena_adopt(arena, g_new0(Type, MAX(count, 1)), g_free))

const char *arena_strdup(Arena *arena, const char *text);
const char *arena_printf(Arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);
GPtrArray *arena_new_array(Arena *arena);
