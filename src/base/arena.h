/* Memory that is released all at once. Valid when zeroed:  AUTO(arena_drop) Arena arena = {0}; */
#pragma once

#include <jansson.h>

#include "base/str.h"

typedef struct {
    struct ArenaBlock *blocks;
    struct ArenaCleanup *cleanups;
} Arena;

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *arena_new(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type, count) ((Type *)arena_new(arena, count, sizeof(Type)))
__attribute__((returns_nonnull)) char *arena_copy(Arena *arena, Str s); /* NUL-terminated */
__attribute__((returns_nonnull)) char *arena_text(Arena *arena, const char *text);
__attribute__((returns_nonnull)) char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
/* The arena takes over one reference to value, which may be NULL, and returns it. */
json_t *arena_json_take(Arena *arena, json_t *value);
/* Calls release(object) when the arena is dropped, latest first. */
void arena_defer(Arena *arena, void (*release)(void *), void *object);
void arena_drop(Arena *arena);
