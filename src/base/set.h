/* A hash set of pointers at 11 to 22 bytes an item, for items that would cost less than their entries in a Map.
 * Valid when zeroed. Every call on one set must be given the same hash function. */
#pragma once

#include "base/memory.h"

typedef struct {
    union {
        void **buckets;
        void *only; /* while cap is 0: most owners have one child */
    };
    uint32_t cap, count;
} Set;

typedef uint64_t SetHash(const void *item);
uint64_t set_hash_address(const void *item);

/* False if it was there already. */
bool set_add(Set *set, void *item, SetHash *hash);
void set_remove(Set *set, const void *item, SetHash *hash);
void *set_find(const Set *set, uint64_t hash, bool (*matches)(const void *item, const void *key), const void *key);
/* for (size_t at = 0; (item = set_next(set, &at));)  The set must not change meanwhile. */
void *set_next(const Set *set, size_t *at);
void set_drop(Set *set);
