/* How recently a branch must have been resolved for an Application to act on the answer. Pure; times are of clock_ms.
 *
 * This is what keeps a commit from being lost or undone: whenever somebody may know of a later commit than we do, the
 * next pass must ask the repository again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t wanted_ms; /* a resolution must have begun after this */
    int64_t met_ms;    /* the last such demand for which there were manifests */
} Freshness;

/* A refresh, an edit of the sources, a new operation, or another try after an outage. */
void freshness_demand(Freshness *freshness, int64_t now_ms);
/* Half a period will do, so that the Applications of one repository share their polls. */
void freshness_poll(Freshness *freshness, int64_t now_ms, int64_t period_ms);
/* Somebody else may have acted on a later commit: another shard, Argo CD or a person. No outage excuses going back. */
void freshness_reset(Freshness *freshness, int64_t now_ms);
/* There are manifests for the demand that stood at wanted_ms. */
void freshness_met(Freshness *freshness, int64_t wanted_ms);
/* In an outage, makes do with the last demand that was met, so that drift is still healed. False if it did already. */
bool freshness_fall_back(Freshness *freshness);
