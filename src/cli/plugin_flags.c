#include "cli/plugin_flags.h"

#include <limits.h>

#include "base/doc.h"
#include "budget/budget.h"
#include "plugin/job_spec.h"

const Flag plugin_flags[] = {
    {"plugin-cgroup", FLAG_TEXT, offsetof(PluginFlags, cgroup), NULL,
     "A delegated cgroup v2 directory, in which the kernel enforces each run's limits"},
    {"lease-namespace", FLAG_TEXT, offsetof(PluginFlags, lease_namespace), NULL,
     "Hold a plugin's parallelism across replicas, through Leases in this namespace"},
    {"job-namespace", FLAG_TEXT, offsetof(PluginFlags, job_namespace), NULL,
     "Where plugins with spec.job run (default: the current namespace)"},
    {"job-callback-address", FLAG_TEXT, offsetof(PluginFlags, job_callback_address), NULL,
     "HOST:PORT at which Jobs reach this process (default: its address on the route to the API server, and a free "
     "port)"},
    {"job-agent-image", FLAG_TEXT, offsetof(PluginFlags, job_agent_image), JOB_DEFAULT_AGENT_IMAGE,
     "Flotilla's image, from which each Job copies its agent"},
    {0},
};

Error *plugin_flag_amount(const char *flag, const char *value, PluginResource resource, int64_t *out)
{
    *out = 0;
    json_auto_t *text = doc_string(str_of(value));
    Error *err = text_empty(value) ? NULL : plugin_amount_parse(resource, text, out);
    if (err)
        err->kind = ERR_USAGE;
    return error_wrap(err, "--%s", flag);
}

Error *memory_budget_flag_apply(const char *value, const char *peak_file)
{
    int64_t size = 0;
    TRY(plugin_flag_amount("memory-budget", value, PLUGIN_MEMORY, &size));
    budget_configure(size, peak_file);
    return NULL;
}

Error *plugin_flags_host(const PluginFlags *flags, PluginHostOptions options, PluginHost **out)
{
    options.cgroup = flags->cgroup;
    return plugin_host_new(&options, out);
}

Error *plugin_flags_open_dir(const PluginFlags *flags, const char *dir, int64_t parallelism, const KubeOverrides *kube,
                             const KubeOptions *kube_options, PluginHost **out)
{
    AUTO(plugin_host_drop) PluginHost *host = NULL;
    TRY(plugin_flags_host(flags, (PluginHostOptions){.parallelism = (int)MIN(parallelism, INT_MAX)}, &host));
    TRY(error_wrap(plugin_host_load_dir(host, dir), "--plugin-dir"));
    TRY(plugin_flags_connect(flags, kube, kube_options, host));
    *out = MOVE(host);
    return NULL;
}
