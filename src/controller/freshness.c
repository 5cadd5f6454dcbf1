#include "controller/freshness.h"

#include "base/memory.h"

void freshness_demand(Freshness *freshness, int64_t now_ms)
{
    freshness->wanted_ms = now_ms;
}

void freshness_poll(Freshness *freshness, int64_t now_ms, int64_t period_ms)
{
    freshness->wanted_ms = MAX(freshness->wanted_ms, now_ms - period_ms / 2);
}

void freshness_reset(Freshness *freshness, int64_t now_ms)
{
    *freshness = (Freshness){now_ms, now_ms};
}

void freshness_met(Freshness *freshness, int64_t wanted_ms)
{
    freshness->met_ms = MAX(freshness->met_ms, wanted_ms);
}

bool freshness_fall_back(Freshness *freshness)
{
    bool changed = freshness->wanted_ms != freshness->met_ms;
    freshness->wanted_ms = freshness->met_ms;
    return changed;
}
