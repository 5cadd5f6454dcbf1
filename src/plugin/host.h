/* The plugins of this process, their queue and their work directory. Runs take their turns and their memory from
 * the process's budget (budget/budget.h), which must be configured before a plugin is added.
 * Thread: the loop's only. Drop the host after the tasks that call it have ended; that kills whatever still runs. */
#pragma once

#include "model/plugin.h"
#include "plugin/packs.h"
#include "plugin/provider.h"

typedef struct PluginHost PluginHost;
typedef struct PluginRunner PluginRunner; /* one plugin; lives as long as its host */

typedef struct {
    const char *temp_dir; /* where the work directory is made; NULL: $TMPDIR, else /tmp */
    int parallelism;      /* runs at once, of all plugins together; 0: no limit */
    int64_t max_age_ms;   /* of a reused result, for a caller that does not say; 0: any */
    const char *cgroup;   /* a delegated cgroup v2 directory; NULL: the watchdog */
    bool inherit_env;     /* commands get this process's environment, as in a sidecar */
    bool is_one_off;      /* for a person at a terminal: starts and ends are logged only as debug */
} PluginHostOptions;

/* Also clears away what a killed predecessor left in temp_dir. */
MUST_USE Error *plugin_host_new(const PluginHostOptions *options, PluginHost **out);
void plugin_host_drop(PluginHost **host);

/* Reads and parses a plugin file, and warns of fields that have no effect. */
MUST_USE Error *plugin_file_read(const char *path, Plugin **out);

/* Adds a plugin, or the one in a file. out may be NULL. */
MUST_USE Error *plugin_host_add_take(PluginHost *host, Plugin *plugin, PluginRunner **out);
MUST_USE Error *plugin_host_load(PluginHost *host, const char *path, PluginRunner **out);

/* Loads each *.yaml, *.yml and *.json in dir, and the plugin.yaml of each directory in it. */
MUST_USE Error *plugin_host_load_dir(PluginHost *host, const char *dir);

/* The name of a loaded plugin that has `job`, or NULL. Such a plugin needs plugin/cluster.h. */
const char *plugin_host_job_plugin(const PluginHost *host);

/* Valid as long as the host. */
const PluginProvider *plugin_host_provider(PluginHost *host);

/* A private directory for incoming archives. It is removed with the host, or by its successor. */
const char *plugin_host_work_dir(const PluginHost *host);
PackStore *plugin_host_packs(const PluginHost *host);

/* The queue now. The caller owns the result.
 *   {"parallelism": 1, "memoryBudget": BYTES, "memoryAdmitted": BYTES,
 *    "plugins": [{"name": "subst", "parallelism": 0, "running": [RUN], "waiting": [RUN]}]}
 * A RUN has "application", "project", "revision", "memory" and "seconds". A waiting one adds "position", counted from 1
 * over all plugins, and "reason": what it waits for. A running one has a "reason" while its Job or Lease is held up. */
json_t *plugin_host_snapshot(const PluginHost *host);
/* PluginProvider.queues: an array that holds the snapshot. */
json_t *plugin_host_queues(void *host);

PluginHost *plugin_runner_host(const PluginRunner *runner);
const Plugin *plugin_runner_definition(const PluginRunner *runner);

/* The rest are the calls of Argo CD's plugin protocol, with the contracts of their namesakes in plugin/provider.h. */

/* Whether the plugin's discovery accepts the source; false if it has none. Never queues behind renders. Waits. */
MUST_USE Error *plugin_runner_match(PluginRunner *runner, const PluginCall *call, bool *matched);

/* Waits. */
MUST_USE Error *plugin_runner_parameters(PluginRunner *runner, const PluginCall *call, json_t **announcements);

/* Git credentials may also arrive in call->env, as a stock repo-server sends them. Waits. */
MUST_USE Error *plugin_runner_generate(PluginRunner *runner, const PluginCall *call, Buf *out);
