/* The plugins' queues, now and over the last minutes. A pool is the plugins of one process, which share a budget. */
#pragma once

#include "base/doc.h"
#include "base/map.h"

/* Valid when zeroed. */
typedef struct {
    json_t *latest; /* ManifestSource.plugin_queues */
    Map histories;  /* by the plugin's name */
} Pools;

/* queues may be NULL, for "unknown". Long lists in it are cut. */
void pools_record(Pools *pools, json_t *queues, int64_t now_s);
/* The latest queues, or NULL. Each plugin also has "waitingCount", and "history": [[time, bytes admitted, waiting]]. */
json_t *pools_describe(const Pools *pools);
void pools_drop(Pools *pools);
