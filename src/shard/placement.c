#include "shard/placement.h"

#include "base/hash.h"

#define TOLERANCE 0.03

/* The slots that have weight, on their shards. */
typedef struct {
    uint8_t *of;
    const int64_t *weights;
    size_t count;
    uint64_t seeds[SHARD_MAX];
    int64_t loads[SHARD_MAX];
    double mean;
} Scales;

typedef struct {
    int64_t weight;
    unsigned slot;
} Orphan;

Placement placement_empty(void)
{
    Placement placement;
    memset(placement.of, NO_SHARD, sizeof placement.of);
    return placement;
}

static uint64_t affinity(const Scales *scales, size_t shard, unsigned slot)
{
    Rng rng = {scales->seeds[shard] + slot};
    return rng_next(&rng);
}

static size_t emptiest(const Scales *scales)
{
    size_t best = 0;
    for (size_t shard = 1; shard < scales->count; shard++)
        if (scales->loads[shard] < scales->loads[best])
            best = shard;
    return best;
}

static bool is_level(const Scales *scales)
{
    for (size_t shard = 0; shard < scales->count; shard++) {
        double load = (double)scales->loads[shard];
        if (load > scales->mean * (1 + TOLERANCE) || load < scales->mean * (1 - TOLERANCE))
            return false;
    }
    return true;
}

static void put(Scales *scales, unsigned slot, size_t shard)
{
    if (scales->of[slot] != NO_SHARD)
        scales->loads[scales->of[slot]] -= scales->weights[slot];
    scales->of[slot] = (uint8_t)shard;
    scales->loads[shard] += scales->weights[slot];
}

static size_t favourite_with_room(const Scales *scales, unsigned slot)
{
    size_t best = NO_SHARD;
    uint64_t best_affinity = 0;
    for (size_t shard = 0; shard < scales->count; shard++) {
        if ((double)(scales->loads[shard] + scales->weights[slot]) > scales->mean)
            continue;
        uint64_t score = affinity(scales, shard, slot);
        if (score >= best_affinity) {
            best = shard;
            best_affinity = score;
        }
    }
    return best == NO_SHARD ? emptiest(scales) : best;
}

static int heaviest_first(const void *left, const void *right)
{
    const Orphan *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (int)a->slot - (int)b->slot;
}

static void place_orphans(Scales *scales)
{
    AUTO(vec_drop) VEC(Orphan) orphans = {0};
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (scales->weights[slot] > 0 && scales->of[slot] == NO_SHARD)
            vec_push(&orphans, (Orphan){scales->weights[slot], slot});
    mem_sort(orphans.items, orphans.len, sizeof(Orphan), heaviest_first);
    for (size_t i = 0; i < orphans.len; i++)
        put(scales, orphans.items[i].slot, favourite_with_room(scales, orphans.items[i].slot));
}

/* A move narrows the gap between two shards, so the sum of the squared loads falls and the moves come to an end.
 * The fullest shard that can gives, and for choice a slot that leaves it no emptier than the taker. */
static bool move_one(Scales *scales)
{
    size_t taker = emptiest(scales);
    unsigned best = SLOT_COUNT;
    int64_t best_rank = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        int64_t weight = scales->weights[slot];
        int64_t gap = weight > 0 ? scales->loads[scales->of[slot]] - scales->loads[taker] : 0;
        if (weight <= 0 || weight >= gap)
            continue;
        int64_t rank = 2 * gap + (2 * weight <= gap);
        if (rank > best_rank || (rank == best_rank && affinity(scales, taker, slot) > affinity(scales, taker, best))) {
            best = slot;
            best_rank = rank;
        }
    }
    if (best < SLOT_COUNT)
        put(scales, best, taker);
    return best < SLOT_COUNT;
}

static void weigh(Scales *scales, const Placement *placement)
{
    int64_t total = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        int64_t weight = MAX(scales->weights[slot], 0);
        total += weight;
        if (placement->of[slot] != NO_SHARD)
            scales->loads[placement->of[slot]] += weight;
    }
    scales->mean = (double)total / (double)scales->count;
}

static void balance(Placement *placement, const char *const *names, size_t count, const int64_t *weights)
{
    Scales scales = {.of = placement->of, .weights = weights, .count = count};
    for (size_t shard = 0; shard < count; shard++)
        scales.seeds[shard] = hash_fast(str_of(names[shard]), 0);
    weigh(&scales, placement);
    place_orphans(&scales);
    while (!is_level(&scales) && move_one(&scales))
        continue;
}

void placement_plan(Placement *placement, const char *const *names, size_t count, const int64_t weights[SLOT_COUNT])
{
    if (count == 0)
        return;
    int64_t vacant[SLOT_COUNT];
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        vacant[slot] = weights[slot] <= 0;
    balance(placement, names, count, weights);
    balance(placement, names, count, vacant);
}

double placement_imbalance(const Placement *placement, size_t count, const int64_t weights[SLOT_COUNT])
{
    if (count == 0)
        return 1;
    Scales scales = {.weights = weights, .count = count};
    weigh(&scales, placement);
    int64_t fullest = 0;
    for (size_t shard = 0; shard < count; shard++)
        fullest = MAX(fullest, scales.loads[shard]);
    return fullest > 0 ? (double)fullest / scales.mean : 1;
}
