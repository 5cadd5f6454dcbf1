#include "shard/slot.h"

#include "base/hash.h"

/* An Application costs a render and a status of its own, however few objects it has. */
enum { APPLICATION_BASE_WEIGHT = 5 };

unsigned slot_of(const char *key)
{
    return (unsigned)(hash_fast(str_of(key), 0) % SLOT_COUNT);
}

int64_t slot_weight_of_application(size_t resources)
{
    return APPLICATION_BASE_WEIGHT + (int64_t)resources;
}

bool slot_set_has(const SlotSet *set, unsigned slot)
{
    return (set->bits[slot / 64] >> (slot % 64)) & 1;
}

void slot_set_add(SlotSet *set, unsigned slot)
{
    set->bits[slot / 64] |= UINT64_C(1) << (slot % 64);
}

void slot_set_remove(SlotSet *set, unsigned slot)
{
    set->bits[slot / 64] &= ~(UINT64_C(1) << (slot % 64));
}

size_t slot_set_count(const SlotSet *set)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT(set->bits); i++)
        count += (size_t)__builtin_popcountll(set->bits[i]);
    return count;
}
