/* Allocation that never returns NULL, and release at scope exit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define AUTO(release) __attribute__((cleanup(release)))
#define AUTO_FREE AUTO(mem_drop)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MOVE(p)                       \
    ({                                \
        __auto_type place_ = &(p);    \
        __auto_type value_ = *place_; \
        *place_ = NULL;               \
        value_;                       \
    })
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* Zeroed memory, released with free(). */
__attribute__((returns_nonnull)) void *mem_new(size_t count, size_t size);
#define NEW(Type) ((Type *)mem_new(1, sizeof(Type)))
__attribute__((returns_nonnull)) void *mem_resize(void *block, size_t count, size_t size);

/* Frees and clears the pointer whose address is given. */
void mem_drop(void *pointer_address);

/* A growable array, valid when zeroed:  VEC(int) v = {0};  vec_push(&v, 1);  vec_drop(&v); */
#define VEC(Type)        \
    struct {             \
        Type *items;     \
        size_t len, cap; \
    }
#define vec_push(vec, ...)                                                                                       \
    do {                                                                                                         \
        (vec)->items = mem_grow((vec)->items, &(vec)->cap, (vec)->len + 1, sizeof(__typeof__((vec)->items[0]))); \
        (vec)->items[(vec)->len] = (__VA_ARGS__);                                                                \
        (vec)->len++;                                                                                            \
    } while (0)
/* Frees any VEC's storage, not what its items point to. Usable with AUTO. */
void vec_drop(void *vec);
__attribute__((returns_nonnull)) void *mem_grow(void *block, size_t *cap, size_t needed, size_t size);

/* qsort, but an empty array may be NULL. */
void mem_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
