/* A plugin's parallelism across replicas: one Lease for each run that may go at once. Thread: the loop's only.
 *
 * A Lease changes hands when it is released, or when it has not changed for its duration on the taker's own clock. Its
 * holder stops the run well before that, and a run stops by itself when its holder falls silent. */
#pragma once

#include "io/task.h"
#include "kube/client.h"
#include "plugin/execution.h"

typedef struct PluginLease PluginLease;

/* Waits until a Lease is held, keeps renewing it, and sets execution->lease_end. The arguments must outlive the
 * release, which is sent from a task in chores. */
MUST_USE Error *plugin_lease_acquire(KubeClient *client, const char *namespace, TaskGroup *chores, Execution *execution,
                                     PluginLease **out);
void plugin_lease_drop(PluginLease **lease);
