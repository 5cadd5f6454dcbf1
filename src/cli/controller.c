/* `flotilla controller` and `flotilla up`: the same controller, with a repo-server or with a renderer of its own. */
#include "controller/controller.h"
#include "base/log.h"
#include "cli/controller_flags.h"
#include "cli/kube_flags.h"
#include "cli/peer_flags.h"
#include "cli/plugin_flags.h"
#include "cli/probes.h"
#include "cli/render_flags.h"
#include "controller/inspect.h"
#include "controller/webhook.h"
#include "dashboard/dashboard.h"
#include "io/jq.h"
#include "io/loop.h"

typedef struct {
    ControllerFlags controller;
    KubeOverrides kube;
    PeerOptions peers;
    RenderOptions render;
    PluginFlags plugins;
    const char *plugin_dir;
    bool compare_renders;
} Options;

static void serve_readiness(void *user, const char *query, WebReply *reply)
{
    (void)query;
    const char *problem = controller_problem(user);
    reply->status = problem ? 503 : 200;
    buf_printf(&reply->body, "%s\n", problem ? problem : "ok");
}

static Error *serve(const Options *options, Controller *controller)
{
    const ControllerFlags *flags = &options->controller;
    AUTO(inspector_drop) Inspector *inspector = NULL;
    AUTO(web_drop) Web *web = NULL;
    TRY(probes_listen(flags->metrics_address, flags->metrics_port, &web));
    web_route(web, "/readyz", serve_readiness, controller);
    inspector = inspector_new(controller, web, flags->metrics_address, (int)flags->metrics_port);
    AUTO(dashboard_drop) Dashboard *dashboard = NULL;
    if (*flags->dashboard_address)
        TRY(error_wrap(dashboard_start(controller, flags->dashboard_address, &dashboard), "--dashboard-address"));
    AUTO(webhook_drop) Webhook *webhook = NULL;
    if (*flags->webhook_address)
        TRY(error_wrap(webhook_start(controller_services(controller)->client, flags->webhook_address,
                                     flags->webhook_allow_unsigned, &webhook),
                       "--webhook-address"));

    TRY(kube_flags_explain(controller_services(controller)->client, controller_start(controller)));
    loop_wait_for_stop();
    log_info("stopping");
    controller_stop(controller);
    return NULL;
}

static Error *run_with(Options *options, const KubeConfig *kube, ManifestSource *source, bool remote)
{
    ControllerOptions *settings = &options->controller.options;
    AUTO(repo_client_drop) ManifestSource *stock_source = NULL;
    if (options->compare_renders)
        TRY(peer_repo_client_new(&options->peers, &stock_source));
    Controller *controller = NULL;
    TRY(controller_new(&(ControllerSpec){settings, kube, source, remote, stock_source}, &controller));
    AppCache *cache = NULL;
    Error *err =
        settings->shadow ? NULL : peer_app_cache_new(&options->peers, controller_on_cache_lost, controller, &cache);
    /* Without Redis there is nowhere else for it. */
    settings->persist_resource_health |= !cache;
    controller_use_cache(controller, cache);
    if (!err)
        err = serve(options, controller);
    controller_drop(&controller);
    app_cache_drop(&cache);
    filter_stop();
    return err;
}

static Error *run_controller(void *user, const StrList *operands)
{
    (void)operands;
    Options *options = user;
    AUTO(kube_config_drop) KubeConfig *kube = NULL;
    TRY(kube_config_load(&options->kube, &kube));
    TRY(controller_flags_finish(&options->controller, false));
    AUTO(repo_client_drop) ManifestSource *source = NULL;
    TRY(peer_repo_client_new(&options->peers, &source));
    return run_with(options, kube, source, true);
}

static Error *run_up(void *user, const StrList *operands)
{
    (void)operands;
    Options *options = user;
    if (options->compare_renders && !options->controller.options.shadow)
        return error_new(ERR_USAGE, "--compare-renders needs --shadow");
    if (!options->compare_renders && !text_is(options->peers.repo_server, DEFAULT_REPO_SERVER))
        return error_new(ERR_USAGE, "--repo-server is for `flotilla controller`: `flotilla up` renders by itself");
    AUTO(kube_config_drop) KubeConfig *kube = NULL;
    TRY(kube_config_load(&options->kube, &kube));
    TRY(controller_flags_finish(&options->controller, true));

    TRY(rendering_open_budget(&options->render));
    AUTO(plugin_host_drop) PluginHost *plugins = NULL;
    KubeOptions identity = {options->controller.options.shard_name, options->controller.options.shadow};
    if (*options->plugin_dir)
        TRY(plugin_flags_open_dir(&options->plugins, options->plugin_dir, options->render.parallelism, &options->kube,
                                  &identity, &plugins));
    AUTO(rendering_drop) Rendering rendering = {0};
    TRY(rendering_start(&options->render, plugins ? plugin_host_provider(plugins) : NULL, false, &rendering));
    return run_with(options, kube, renderer_source(rendering.renderer), false);
}

static const Flag plugin_dir_flags[] = {
    {"plugin-dir", FLAG_TEXT, offsetof(Options, plugin_dir), NULL,
     "Each *.yaml, *.json or */plugin.yaml in it is a plugin"},
    {0},
};

static const Flag shadow_flags[] = {
    {"compare-renders", FLAG_BOOL, offsetof(Options, compare_renders), "false",
     "With --shadow: also report manifests that differ from those of the --repo-server"},
    {0},
};

const Command up_command = {
    .name = "up",
    .summary = "Run controller, repo-server and plugins in one process",
    .examples = "flotilla up --namespace argocd\n"
                "flotilla up --plugin-dir ./plugins --parallelismlimit 1 --memory-budget 2Gi\n"
                "flotilla up --shard-name b --metrics-port 8083   # a second shard\n",
    .groups = (const FlagGroup[]){{"Controller", controller_flags, offsetof(Options, controller)},
                                  {"Controller", shadow_flags},
                                  {"Rendering", render_flags, offsetof(Options, render)},
                                  {"Plugins", plugin_dir_flags},
                                  {"Plugins", plugin_flags, offsetof(Options, plugins)},
                                  {"Redis, for Argo CD's UI", peer_flags, offsetof(Options, peers)},
                                  {"Kubernetes", kube_flags, offsetof(Options, kube)},
                                  {0}},
    .options_size = sizeof(Options),
    .run = run_up,
};

const Command controller_command = {
    .name = "controller",
    .summary = "Reconcile Applications, in place of Argo CD's application controller",
    .examples = "flotilla controller --repo-server argocd-repo-server:8081 --redis argocd-redis:6379\n"
                "flotilla controller --shard-by project\n"
                "flotilla controller --shadow   # beside Argo CD, writing nothing\n",
    .groups = (const FlagGroup[]){{"Controller", controller_flags, offsetof(Options, controller)},
                                  {"Repo-server and Redis", peer_flags, offsetof(Options, peers)},
                                  {"Kubernetes", kube_flags, offsetof(Options, kube)},
                                  {0}},
    .options_size = sizeof(Options),
    .run = run_controller,
    .argocd_name = "argocd-application-controller",
    .env_prefix = "ARGOCD_APPLICATION_CONTROLLER_",
};
