/* flotilla cmp-server: one plugin behind Argo CD's plugin protocol, and the helper processes that plugins need. */
#include <limits.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "budget/budget.h"
#include "cli/plugin_flags.h"
#include "cli/probes.h"
#include "io/loop.h"
#include "plugin/agent.h"
#include "plugin/worker.h"
#include "rpc/cmp_server.h"

/* Less than the 30 s that a Pod has by default, so that there is time left to clear up. */
#define DRAIN_MS (20 * SECOND_MS)

typedef struct {
    const char *config_dir, *work_dir, *metrics_address, *memory_budget;
    int64_t parallelism, metrics_port, max_age_ms;
    PluginFlags plugins;
} Options;

static const Flag rows[] = {
    {"config-dir-path", FLAG_TEXT, offsetof(Options, config_dir), "/home/argocd/cmp-server/config",
     "Directory that holds plugin.yaml"},
    {"parallelismlimit", FLAG_INT, offsetof(Options, parallelism), "0", "Plugin runs at once; 0 is no limit"},
    {"memory-budget", FLAG_TEXT, offsetof(Options, memory_budget), NULL, MEMORY_BUDGET_HELP},
    {"repo-cache-expiration", FLAG_DURATION, offsetof(Options, max_age_ms), "24h",
     "How long a traced result is reused behind Argo CD's repo-server, which does not say",
     .env = "ARGOCD_REPO_CACHE_EXPIRATION"},
    {"metrics-address", FLAG_TEXT, offsetof(Options, metrics_address), "0.0.0.0", "Address for /metrics and /healthz"},
    {"metrics-port", FLAG_INT, offsetof(Options, metrics_port), "0", "Port for /metrics and /healthz; 0 is none"},
    {NULL, FLAG_TEXT, offsetof(Options, work_dir), NULL, "Where sources wait and plugins run",
     .env = "ARGOCD_CMP_WORKDIR"},
    {"otlp-address", FLAG_REFUSED, .help = "traces are not exported", .env = "ARGOCD_CMP_SERVER_OTLP_ADDRESS"},
    {"otlp-insecure", FLAG_IGNORED, .fallback = "true", .help = "Traces are not exported",
     .env = "ARGOCD_CMP_SERVER_OTLP_INSECURE"},
    {"otlp-headers", FLAG_IGNORED, .help = "Traces are not exported", .env = "ARGOCD_CMP_SERVER_OTLP_HEADERS"},
    {"otlp-attrs", FLAG_IGNORED, .help = "Traces are not exported", .env = "ARGOCD_CMP_SERVER_OTLP_ATTRS"},
    {0},
};

/* The peaks lie beside the socket, since that directory is a volume in every Pod, and so outlives the container. */
static Error *open_budget(const Options *options, const Plugin *plugin)
{
    AUTO_FREE char *peak_file = text_printf("%s/.%s.peaks", cmp_socket_dir(), plugin->name);
    return memory_budget_flag_apply(options->memory_budget, peak_file);
}

static Error *run(void *user, const StrList *operands)
{
    (void)operands;
    const Options *options = user;
    loop_catch_stop();
    AUTO_FREE char *as_yaml = path_join(options->config_dir, "plugin.yaml"),
                   *as_json = path_join(options->config_dir, "plugin.json");
    const char *path = !fs_exists(as_yaml) && fs_exists(as_json) ? as_json : as_yaml;
    AUTO(plugin_drop) Plugin *plugin = NULL;
    TRY(plugin_file_read(path, &plugin));
    TRY(open_budget(options, plugin));
    AUTO(plugin_host_drop) PluginHost *host = NULL;
    PluginHostOptions host_options = {options->work_dir, (int)MIN(options->parallelism, INT_MAX), options->max_age_ms,
                                      .inherit_env = true};
    TRY(plugin_flags_host(&options->plugins, host_options, &host));
    PluginRunner *runner = NULL;
    TRY(error_wrap(plugin_host_add_take(host, MOVE(plugin), &runner), "%s", path));
    TRY(plugin_flags_connect(&options->plugins, NULL, NULL, host));
    AUTO(web_drop) Web *web = NULL;
    if (options->metrics_port)
        TRY(probes_listen(options->metrics_address, options->metrics_port, &web));
    AUTO(cmp_server_drop) CmpServer *server = NULL;
    TRY(cmp_server_start(runner, plugin_host_work_dir(host), &server));
    log_info("serving plugin %s with a memory budget of %s", plugin_runner_definition(runner)->name,
             plugin_memory_text(budget_size()).text);
    loop_wait_for_stop();
    cmp_server_drain(server, DRAIN_MS);
    return NULL;
}

const Command cmp_server_command = {
    .name = "cmp-server",
    .summary = "Run one config management plugin, as a sidecar of the repo-server",
    .examples = "flotilla cmp-server --parallelismlimit 1 --memory-budget 2Gi\n",
    .groups = (const FlagGroup[]){{"Sidecar", rows}, {"Plugins", plugin_flags, offsetof(Options, plugins)}, {0}},
    .options_size = sizeof(Options),
    .run = run,
    .argocd_name = "argocd-cmp-server",
    .env_prefix = "ARGOCD_CMP_SERVER_",
};

const Command plugin_worker_command = {WORKER_COMMAND, .raw = worker_main};
const Command job_install_command = {AGENT_INSTALL_COMMAND, .raw = agent_install_main};
const Command job_agent_command = {AGENT_COMMAND, .raw = agent_main};
