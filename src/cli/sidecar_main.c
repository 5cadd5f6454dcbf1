/* flotilla-cmp-server: the statically linked sidecar, which is also the agent of Jobs. */
#include "cli/askpass.h"
#include "cli/plugin_flags.h"

extern const Command cmp_server_command, plugin_worker_command, job_install_command, job_agent_command;

/* libcurl cannot be linked statically from Debian's packages, so this build has no Kubernetes client. */
Error *plugin_flags_connect(const PluginFlags *flags, const KubeOverrides *kube, const KubeOptions *kube_options,
                            PluginHost *host)
{
    (void)kube, (void)kube_options;
    bool has_job = plugin_host_job_plugin(host) != NULL;
    if (!has_job && text_empty(flags->lease_namespace))
        return NULL;
    return error_new(ERR_INVALID,
                     "the static sidecar does not support %s: run `flotilla cmp-server` from Flotilla's image",
                     has_job ? "spec.job" : "--lease-namespace");
}

int main(int argc, char **argv)
{
    static const Command *const commands[] = {&cmp_server_command, &plugin_worker_command, &job_install_command,
                                              &job_agent_command,  &askpass_command,       NULL};
    return command_main(commands, &cmp_server_command, argc, argv);
}
