#include "controller/known_synced.h"

bool known_synced_holds(const KnownSynced *known, uint64_t edit_mark)
{
    return known->state == KNOWN_SYNCED && known->edit_mark == edit_mark;
}

void known_synced_end(KnownSynced *known)
{
    known->state = KNOWN_NOTHING;
}

void known_synced_begin_comparison(KnownSynced *known)
{
    known->state = KNOWN_COMPARING;
}

void known_synced_settle(KnownSynced *known, bool found_synced, uint64_t edit_mark)
{
    *known = (KnownSynced){found_synced && known->state != KNOWN_NOTHING ? KNOWN_SYNCED : KNOWN_NOTHING, edit_mark};
}
