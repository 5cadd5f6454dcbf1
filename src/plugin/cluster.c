#include "plugin/cluster.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "plugin/job.h"
#include "plugin/lease.h"
#include "plugin/state.h"

enum { FAREWELL_MS = 5000 };

typedef struct {
    PluginCluster interface;
    JobRunner jobs;
    char *lease_namespace;
    TaskGroup chores;
} Cluster;

static Error *execute(PluginCluster *interface, Execution *execution)
{
    Cluster *cluster = (Cluster *)interface;
    AUTO(plugin_lease_drop) PluginLease *lease = NULL;
    if (!text_empty(cluster->lease_namespace) && execution->plugin->parallelism > 0)
        TRY(plugin_lease_acquire(cluster->jobs.client, cluster->lease_namespace, &cluster->chores, execution, &lease));
    return execution->plugin->job ? job_run(&cluster->jobs, execution) : execution_run_here(execution);
}

static void destroy(PluginCluster *interface)
{
    Cluster *cluster = (Cluster *)interface;
    for (int64_t until = clock_ms() + FAREWELL_MS; cluster->chores.count > 0 && clock_ms() < until;) {
        if (error_discard(task_sleep(5)))
            break;
    }
    task_group_drop(&cluster->chores);
    callback_drop(&cluster->jobs.callback);
    kube_client_drop(&cluster->jobs.client);
    free(cluster->jobs.namespace);
    free(cluster->jobs.agent_image);
    free(cluster->lease_namespace);
    free(cluster);
}

Error *plugin_cluster_attach(PluginHost *host, KubeClient *client, const PluginClusterOptions *options)
{
    Callback *callback = NULL;
    if (plugin_host_job_plugin(host))
        TRY(callback_listen(options->callback_address, kube_client_server(client), &callback));
    const char *namespace = text_empty(options->job_namespace) ? kube_client_namespace(client) : options->job_namespace;
    Cluster *cluster = NEW(Cluster);
    *cluster = (Cluster){
        .interface = {execute, destroy},
        .jobs = {kube_client_ref(client), text_dup(namespace), text_dup(options->agent_image), callback,
                 &cluster->chores},
        .lease_namespace = text_dup(options->lease_namespace),
    };
    host->cluster = &cluster->interface;
    for (size_t i = 0; i < host->runners.len; i++) {
        const Plugin *plugin = host->runners.items[i]->plugin;
        if (plugin->job)
            job_remove_orphans(&cluster->jobs, plugin->name);
        if (!text_empty(options->lease_namespace) && plugin->parallelism == 0)
            log_warn("plugin %s has no resources.parallelism, so --lease-namespace does not bound it", plugin->name);
    }
    return NULL;
}
