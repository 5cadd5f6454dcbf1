#include "budget/triage.h"

static int64_t charge(const TriageEntry *entry)
{
    return entry->is_brief && entry->used <= TRIAGE_SMALL_BYTES ? 0 : entry->used;
}

int64_t triage(TriageEntry *entries, size_t count, int64_t room, int64_t margin)
{
    int64_t total = 0, kept_free = 0;
    for (size_t i = 0; i < count; i++)
        total += entries[i].can_stop ? 0 : charge(&entries[i]);
    for (size_t i = 0; i < count; i++) {
        int64_t used = entries[i].can_stop ? charge(&entries[i]) : 0;
        if (used > 0 && total + used + kept_free > room) {
            entries[i].fate = used > room ? FATE_TOO_LARGE : FATE_GIVES_WAY;
        } else {
            entries[i].fate = FATE_GOES_ON;
            total += used;
            kept_free = used > 0 ? margin : kept_free;
        }
    }
    return total;
}
