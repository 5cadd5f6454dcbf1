#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 4000 };
#endif

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
} ArenaBlock;

typedef struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*release)(void *);
    void *object;
} ArenaCleanup;

void *arena_new(Arena *arena, size_t count, size_t size)
{
    size_t needed = 0;
    if (__builtin_mul_overflow(count, size, &needed) || needed > SIZE_MAX / 2)
        abort();
    ArenaBlock *block = arena->blocks;
    if (!block || block->used + needed > block->size) {
        size_t room = MAX(needed, BLOCK_SIZE);
        block = mem_new(1, sizeof *block + room);
        block->size = room;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    void *result = block->bytes + block->used;
    block->used += (needed + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return result;
}

char *arena_copy(Arena *arena, Str s)
{
    char *copy = arena_new(arena, s.len + 1, 1);
    if (s.len > 0)
        memcpy(copy, s.ptr, s.len);
    return copy;
}

char *arena_text(Arena *arena, const char *text)
{
    return arena_copy(arena, str_of(text));
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = text_vprintf(format, args);
    va_end(args);
    return arena_text(arena, text);
}

void arena_defer(Arena *arena, void (*release)(void *), void *object)
{
    ArenaCleanup *cleanup = ARENA_NEW(arena, ArenaCleanup, 1);
    *cleanup = (ArenaCleanup){.next = arena->cleanups, .release = release, .object = object};
    arena->cleanups = cleanup;
}

static void release_json(void *value)
{
    json_decref(value);
}

json_t *arena_json_take(Arena *arena, json_t *value)
{
    if (value)
        arena_defer(arena, release_json, value);
    return value;
}

void arena_drop(Arena *arena)
{
    for (ArenaCleanup *cleanup = MOVE(arena->cleanups); cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    while (arena->blocks) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}
