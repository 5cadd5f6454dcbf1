/* From a comparison to the sync and health status of an Application and its resources. No I/O. */
#pragma once

#include "compare/comparison.h"

/* Lives in the comparison's arena. */
typedef struct {
    json_t *sync;      /* status.sync */
    json_t *resources; /* status.resources, parallel to the comparison's */
    HealthStatus health;
} Verdict;

/* A health check that fails adds a condition to the comparison. */
Verdict verdict_reach(Comparison *comparison, bool with_resource_health);
/* Whether this resource makes the Application OutOfSync. */
bool verdict_counts(const Comparison *comparison, const Resource *resource);
