#include "diff/memo.h"

#include <string.h>

uint64_t memo_get(const DiffMemo *memo, uint64_t key)
{
    for (size_t way = 0; memo && way < MEMO_WAYS; way++)
        if (memo->sets[key % MEMO_SETS][way].key == key)
            return memo->sets[key % MEMO_SETS][way].value;
    return 0;
}

void memo_put(DiffMemo *memo, uint64_t key, uint64_t value)
{
    if (!memo || memo_get(memo, key) == value)
        return;
    MemoEntry *set = memo->sets[key % MEMO_SETS];
    size_t way = 0;
    while (way < MEMO_WAYS - 1 && set[way].key != key)
        way++;
    memmove(set + 1, set, way * sizeof(*set));
    set[0] = (MemoEntry){key, value};
}
