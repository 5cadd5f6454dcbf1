/* An admitted run on its way: what the queue, the local worker and the cluster's runners share. */
#pragma once

#include "budget/budget.h"
#include "plugin/host.h"
#include "plugin/request.h"

typedef struct {
    const Plugin *plugin;
    const PluginRequest *request;
    json_t *order;   /* plugin/order.h */
    const char *dir; /* holds the source; the manifests are left there */
    const char *work_dir;
    const char *memory_advice;
    Claim *claim;
    const int64_t *lease_end; /* set while a Lease covers the run: see worker_run */

    char *waiting_for; /* what it is held up by now, or NULL */
    int64_t peak_memory;
    const char *killed_for; /* "memory", "timeout", "output" or NULL */
    json_t *trace;          /* of the report, or NULL; the caller releases it */
} Execution;

/* Runs it in a worker process. Waits. */
MUST_USE Error *execution_run_here(Execution *execution);

/* Records what a worker or an agent reported, and returns the run's error. */
MUST_USE Error *execution_conclude(Execution *execution, const json_t *report);

/* Sets waiting_for, or clears it if reason is NULL, and logs each new reason. */
void execution_wait_for(Execution *execution, const char *reason);

/* The part that needs Kubernetes (plugin/cluster.h), behind pointers so that the static sidecar links without it. */
typedef struct PluginCluster PluginCluster;
struct PluginCluster {
    /* Takes a Lease if the plugin needs one, then runs it as a Job or here. Waits. */
    Error *(*execute)(PluginCluster *cluster, Execution *execution);
    void (*destroy)(PluginCluster *cluster);
};
