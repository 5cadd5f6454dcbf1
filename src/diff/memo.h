/* What the API server has told us of objects, so that it is not asked again. A table of fixed size, valid when zeroed;
 * one serves the whole process. A newer entry may push out an older one, which costs one more dry run. */
#pragma once

#include <stdint.h>

enum { MEMO_SETS = 8192, MEMO_WAYS = 4 };

typedef struct {
    uint64_t key, value;
} MemoEntry;

typedef struct {
    MemoEntry sets[MEMO_SETS][MEMO_WAYS];
} DiffMemo;

/* Keys are hashes, and a value of 0 stands for none. memo may be NULL. */
uint64_t memo_get(const DiffMemo *memo, uint64_t key);
void memo_put(DiffMemo *memo, uint64_t key, uint64_t value);
