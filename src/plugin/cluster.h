/* Gives a PluginHost what needs Kubernetes: Jobs, and parallelism across replicas. */
#pragma once

#include "kube/client.h"
#include "plugin/host.h"

typedef struct {
    const char *lease_namespace; /* empty: no Leases */
    const char *job_namespace;   /* empty: the client's */
    const char *callback_address, *agent_image;
} PluginClusterOptions;

/* Call it once the plugins are loaded. Dropping the host then waits a few seconds at most for Jobs to be removed and
 * Leases released, so do that in a task. Waits. */
MUST_USE Error *plugin_cluster_attach(PluginHost *host, KubeClient *client, const PluginClusterOptions *options);
