/* Alone in its file, so that the static sidecar can link everything else without the Kubernetes client. */
#include "cli/plugin_flags.h"
#include "plugin/cluster.h"

Error *plugin_flags_connect(const PluginFlags *flags, const KubeOverrides *kube, const KubeOptions *kube_options,
                            PluginHost *host)
{
    const char *job_plugin = plugin_host_job_plugin(host);
    if (!job_plugin && text_empty(flags->lease_namespace))
        return NULL;
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(error_wrap(kube_config_load(kube, &config), "%s needs Kubernetes",
                   job_plugin ? "spec.job" : "--lease-namespace"));
    AUTO(kube_client_drop) KubeClient *client = kube_client_new(config, kube_options);
    PluginClusterOptions options = {flags->lease_namespace, flags->job_namespace, flags->job_callback_address,
                                    flags->job_agent_image};
    return plugin_cluster_attach(host, client, &options);
}
