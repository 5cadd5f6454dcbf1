/* The flags of every command that runs plugins. Put a PluginFlags in the command's options, and list the group:
 *   {"Plugins", plugin_flags, offsetof(Options, plugins)}
 * --parallelismlimit and --memory-budget are the command's own, as `up` shares them with the repo-server. */
#pragma once

#include "cli/flags.h"
#include "kube/client.h"
#include "plugin/host.h"

typedef struct {
    const char *cgroup;
    const char *lease_namespace, *job_namespace, *job_callback_address, *job_agent_image;
} PluginFlags;

extern const Flag plugin_flags[];

#define MEMORY_BUDGET_HELP \
    "Memory for all renders together, such as 2Gi (default: the container's limit, less headroom)"
/* Configures the budget, which must come before any plugin is loaded. peak_file may be NULL. */
MUST_USE Error *memory_budget_flag_apply(const char *value, const char *peak_file);

/* A host with no plugin yet. The flags complete options. */
MUST_USE Error *plugin_flags_host(const PluginFlags *flags, PluginHostOptions options, PluginHost **out);

/* Connects a host to Kubernetes if its plugins or the flags need that. kube and kube_options may be NULL. The static
 * sidecar has a definition of its own, which refuses. Waits. */
MUST_USE Error *plugin_flags_connect(const PluginFlags *flags, const KubeOverrides *kube,
                                     const KubeOptions *kube_options, PluginHost *host);

/* For `up`: both of the above, with the plugins in dir, which get none of our environment. Waits. */
MUST_USE Error *plugin_flags_open_dir(const PluginFlags *flags, const char *dir, int64_t parallelism,
                                      const KubeOverrides *kube, const KubeOptions *kube_options, PluginHost **out);

/* Parses a flag's value as a limit; 0 if it is empty. A wrong one is ERR_USAGE. */
MUST_USE Error *plugin_flag_amount(const char *flag, const char *value, PluginResource resource, int64_t *out);
