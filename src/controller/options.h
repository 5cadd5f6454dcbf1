/* The controller's settings, as its flags give them. Durations are milliseconds. */
#pragma once

#include "report/metrics.h"
#include "sync/auto.h"

typedef struct {
    const char *shard_name, *shard_by;
    int64_t lease_ms;
    bool shadow;

    StrList app_namespaces; /* globs or /regex/, besides the controller's own */
    int64_t workers;
    int64_t memory_limit;                                /* bytes */
    int64_t resync_ms, resync_jitter_ms, hard_resync_ms; /* 0: never */
    int64_t repo_error_grace_ms;
    bool server_side_diff, persist_resource_health;

    SelfHealBackoff self_heal;
    int64_t sync_timeout_ms; /* 0: none */
    int64_t wave_delay_ms;
    int64_t max_prune; /* or MAX_PRUNE_DEFAULT or MAX_PRUNE_OFF */

    StrList event_reasons; /* or "all", or "none" */
    MetricOptions metrics;
} ControllerOptions;
