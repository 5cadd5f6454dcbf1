/* Runs an admitted plugin instance as a Kubernetes Job. Thread: the loop's only. */
#pragma once

#include "kube/client.h"
#include "plugin/callback.h"
#include "plugin/execution.h"

typedef struct {
    KubeClient *client;
    char *namespace, *agent_image;
    Callback *callback;
    TaskGroup *chores; /* for requests that must go out although the run was cancelled */
} JobRunner;

/* Makes the Job, serves its agent and removes it again; after an eviction, with a new Job. Waits. */
MUST_USE Error *job_run(const JobRunner *runner, Execution *execution);

/* Starts a chore that removes the plugin's Jobs that a dead process on this host left. */
void job_remove_orphans(const JobRunner *runner, const char *plugin_name);
