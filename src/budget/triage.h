/* Which running renders must stop, so that the rest fit in memory. Pure. */
#pragma once

#include "base/memory.h"

/* Brief work that stays below this is taken from the headroom, so that a full budget cannot hold it up. */
#define TRIAGE_SMALL_BYTES ((int64_t)(4 * MIB))

typedef enum {
    FATE_GOES_ON,
    FATE_GIVES_WAY, /* it does not fit beside older renders */
    FATE_TOO_LARGE, /* it does not fit alone */
} Fate;

typedef struct {
    int64_t used;
    bool can_stop, is_brief;
    Fate fate;
} TriageEntry;

/* Entries come oldest first. Each goes on if it fits beside the older ones that do, and beside those that cannot be
 * stopped. All but the first to go on must also leave the margin free. Sets the fates, and returns the memory of those
 * that go on. */
int64_t triage(TriageEntry *entries, size_t count, int64_t room, int64_t margin);
