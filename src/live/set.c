#include "live/set.h"

#include <stdlib.h>

uint64_t set_hash_address(const void *item)
{
    return ((uint64_t)(uintptr_t)item * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

/* The slot that holds item, or the empty one where it belongs. A set is never full. */
static size_t slot_of(const Set *set, const void *item, SetHash *hash)
{
    size_t mask = set->cap - 1, at = hash(item) & mask;
    while (set->slots[at] && set->slots[at] != item)
        at = (at + 1) & mask;
    return at;
}

static void resize(Set *set, uint32_t cap, SetHash *hash)
{
    Set resized = {mem_new(cap, sizeof(void *)), cap, set->count};
    for (size_t i = 0; i < set->cap; i++)
        if (set->slots[i])
            resized.slots[slot_of(&resized, set->slots[i], hash)] = set->slots[i];
    free(set->slots);
    *set = resized;
}

bool set_add(Set *set, void *item, SetHash *hash)
{
    if (((size_t)set->count + 1) * 4 > (size_t)set->cap * 3)
        resize(set, set->cap ? set->cap * 2 : 2, hash);
    size_t at = slot_of(set, item, hash);
    if (set->slots[at])
        return false;
    set->slots[at] = item;
    set->count++;
    return true;
}

void set_remove(Set *set, const void *item, SetHash *hash)
{
    if (set->count == 0)
        return;
    size_t mask = set->cap - 1, hole = slot_of(set, item, hash);
    if (!set->slots[hole])
        return;
    /* Later items move back into the hole unless that would put them before their own slot. */
    for (size_t at = (hole + 1) & mask; set->slots[at]; at = (at + 1) & mask) {
        if (((at - hash(set->slots[at])) & mask) >= ((at - hole) & mask)) {
            set->slots[hole] = set->slots[at];
            hole = at;
        }
    }
    set->slots[hole] = NULL;
    if (--set->count == 0)
        set_drop(set);
    else if (set->count < set->cap / 8)
        resize(set, set->cap / 2, hash);
}

void *set_find(const Set *set, uint64_t hash, bool (*matches)(const void *item, const void *key), const void *key)
{
    if (set->count == 0)
        return NULL;
    size_t mask = set->cap - 1, at = hash & mask;
    while (set->slots[at] && !matches(set->slots[at], key))
        at = (at + 1) & mask;
    return set->slots[at];
}

void *set_next(const Set *set, size_t *at)
{
    while (*at < set->cap)
        if (set->slots[(*at)++])
            return set->slots[*at - 1];
    return NULL;
}

void set_drop(Set *set)
{
    free(set->slots);
    *set = (Set){0};
}
