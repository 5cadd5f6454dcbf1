/* Which shard should own each slot. Pure. */
#pragma once

#include "shard/slot.h"

enum { SHARD_MAX = 250, NO_SHARD = 255 };

/* For each slot, an index into a list of shards, or NO_SHARD. */
typedef struct {
    uint8_t of[SLOT_COUNT];
} Placement;

/* Every slot at NO_SHARD. */
Placement placement_empty(void);

/* Places the slots that have no shard by rendezvous hashing with bounded load, then moves slots from the fullest shards
 * to the emptiest until all are within 3% of the mean or no move helps. Nothing else moves, so planning a second time
 * changes nothing. Slots without weight are spread by number, for the Applications to come. */
void placement_plan(Placement *placement, const char *const *names, size_t count, const int64_t weights[SLOT_COUNT]);

/* The weight of the fullest shard over the mean; 1 if nothing has weight. */
double placement_imbalance(const Placement *placement, size_t count, const int64_t weights[SLOT_COUNT]);
