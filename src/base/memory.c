#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("flotilla: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *mem_new(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, MAX(count, 1), MAX(size, 1)));
}

void mem_drop(void *pointer_address)
{
    void *block = NULL;
    memcpy(&block, pointer_address, sizeof block);
    free(block);
    memset(pointer_address, 0, sizeof block);
}

void *mem_grow(void *block, size_t *cap, size_t needed, size_t size)
{
    if (block && needed <= *cap)
        return block;
    *cap = MAX(MAX(needed, 8), *cap + *cap / 2);
    return mem_resize(block, *cap, size);
}

void vec_drop(void *vec)
{
    mem_drop(vec);
    memset(vec, 0, sizeof(VEC(char)));
}

void mem_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}
