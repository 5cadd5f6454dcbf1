#include "base/set.h"

#include <stdlib.h>

uint64_t set_hash_address(const void *item)
{
    return ((uint64_t)(uintptr_t)item * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

/* The bucket that holds item, or the empty one where it belongs. A set is never full. */
static size_t bucket_of(const Set *set, const void *item, SetHash *hash)
{
    size_t mask = set->cap - 1, at = hash(item) & mask;
    while (set->buckets[at] && set->buckets[at] != item)
        at = (at + 1) & mask;
    return at;
}

static void resize(Set *set, uint32_t cap, SetHash *hash)
{
    Set resized = {.buckets = mem_new(cap, sizeof(void *)), .cap = cap, .count = set->count};
    void *item;
    for (size_t at = 0; (item = set_next(set, &at));)
        resized.buckets[bucket_of(&resized, item, hash)] = item;
    set_drop(set);
    *set = resized;
}

bool set_add(Set *set, void *item, SetHash *hash)
{
    if (set->cap == 0 && (!set->only || set->only == item)) {
        bool added = !set->only;
        *set = (Set){.only = item, .count = 1};
        return added;
    }
    if (((size_t)set->count + 1) * 4 > (size_t)set->cap * 3)
        resize(set, set->cap ? set->cap * 2 : 4, hash);
    size_t at = bucket_of(set, item, hash);
    if (set->buckets[at])
        return false;
    set->buckets[at] = item;
    set->count++;
    return true;
}

void set_remove(Set *set, const void *item, SetHash *hash)
{
    if (set->cap == 0) {
        if (set->only == item)
            set_drop(set);
        return;
    }
    size_t mask = set->cap - 1, hole = bucket_of(set, item, hash);
    if (!set->buckets[hole])
        return;
    /* Later items move back into the hole unless that would put them before their own bucket. */
    for (size_t at = (hole + 1) & mask; set->buckets[at]; at = (at + 1) & mask) {
        if (((at - hash(set->buckets[at])) & mask) >= ((at - hole) & mask)) {
            set->buckets[hole] = set->buckets[at];
            hole = at;
        }
    }
    set->buckets[hole] = NULL;
    if (--set->count == 0)
        set_drop(set);
    else if (set->count < set->cap / 8)
        resize(set, set->cap / 2, hash);
}

void *set_find(const Set *set, uint64_t hash, bool (*matches)(const void *item, const void *key), const void *key)
{
    if (set->cap == 0)
        return set->only && matches(set->only, key) ? set->only : NULL;
    size_t mask = set->cap - 1, at = hash & mask;
    while (set->buckets[at] && !matches(set->buckets[at], key))
        at = (at + 1) & mask;
    return set->buckets[at];
}

void *set_next(const Set *set, size_t *at)
{
    if (set->cap == 0)
        return (*at)++ == 0 ? set->only : NULL;
    while (*at < set->cap)
        if (set->buckets[(*at)++])
            return set->buckets[*at - 1];
    return NULL;
}

void set_drop(Set *set)
{
    if (set->cap > 0)
        free(set->buckets);
    *set = (Set){0};
}
