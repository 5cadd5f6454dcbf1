/* The recent history of the shards, made by comparing the placement table with what it was a moment ago. */
#pragma once

#include "base/doc.h"
#include "controller/controller.h"

/* Valid when zeroed. */
typedef struct {
    /* Latest first: {"at", "kind": "joined|left|died", "shard"} or {"at", "kind": "handover", "from", "shard",
     * "applications"}. NULL before the first. */
    json_t *events;
    json_t *silent;           /* by name, for each shard of the last sample: whether it had stopped renewing */
    char *owners[SLOT_COUNT]; /* the last that each slot had */
} Handovers;

/* Not in shadow mode. */
void handovers_sample(Handovers *handovers, const Controller *controller);
void handovers_drop(Handovers *handovers);
