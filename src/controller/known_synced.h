/* An Application is known to be synced from a comparison that found it so, until anything happens that could change
 * that. A poll then only has to see that its manifests are the same. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Valid when zeroed. */
typedef struct {
    enum { KNOWN_NOTHING, KNOWN_COMPARING, KNOWN_SYNCED } state;
    uint64_t edit_mark; /* of the version that is known to be synced */
} KnownSynced;

bool known_synced_holds(const KnownSynced *known, uint64_t edit_mark);
/* An object changed, or something else that a comparison reads. It also spoils a comparison that is under way. */
void known_synced_end(KnownSynced *known);
void known_synced_begin_comparison(KnownSynced *known);
/* After the status has been stored, with the mark of that version. */
void known_synced_settle(KnownSynced *known, bool found_synced, uint64_t edit_mark);
