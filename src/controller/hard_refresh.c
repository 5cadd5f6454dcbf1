#include "controller/hard_refresh.h"

void hard_refresh_update(HardRefresh *hard, bool requested, size_t source_count, int64_t now_ms, int64_t period_ms)
{
    /* Sources were removed on the way, and the places of the rest may have changed. */
    if (hard->sources_done >= source_count)
        hard->sources_done = 0;
    bool is_due = period_ms > 0 && hard->due_ms != 0 && now_ms >= hard->due_ms;
    if (is_due || hard->due_ms == 0)
        hard->due_ms = now_ms + period_ms;
    if (requested && !hard->request_seen)
        *hard = (HardRefresh){HARD_REQUESTED, .due_ms = hard->due_ms};
    else if (is_due && hard->under_way == HARD_NONE)
        *hard = (HardRefresh){HARD_PERIODIC, .due_ms = hard->due_ms};
    hard->request_seen = requested;
}

bool hard_refresh_covers(const HardRefresh *hard, size_t source)
{
    return hard->under_way != HARD_NONE && source >= hard->sources_done;
}

void hard_refresh_source_answered(HardRefresh *hard, size_t source, size_t source_count)
{
    if (hard_refresh_covers(hard, source))
        hard->sources_done = source + 1;
    if (hard->sources_done >= source_count)
        hard->under_way = HARD_NONE;
}

void hard_refresh_request_answered(HardRefresh *hard)
{
    hard->request_seen = false;
}
