/* flotilla plugin run: one plugin instance on a local directory. */
#include <stdio.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "cli/kube_flags.h"
#include "cli/plugin_flags.h"
#include "cli/terminal.h"
#include "io/loop.h"
#include "io/task.h"
#include "plugin/job_spec.h"
#include "render/variables.h"

typedef struct {
    const char *limits[PLUGIN_RESOURCE_COUNT];
    const char *output, *app_name, *app_namespace, *path, *memory_budget;
    StrList parameters, env;
    bool dry_run;
    PluginFlags plugins;
    KubeOverrides kube;
} Options;

/* The first rows are in the order of PluginResource. */
static const Flag rows[] = {
    {"memory-limit", FLAG_TEXT, offsetof(Options, limits[PLUGIN_MEMORY]), NULL, "Memory for this run, such as 100Mi"},
    {"cpu-limit", FLAG_TEXT, offsetof(Options, limits[PLUGIN_CPU]), NULL, "CPU for this run, such as 500m"},
    {"gpu-limit", FLAG_TEXT, offsetof(Options, limits[PLUGIN_GPU]), NULL, "GPUs for this run's Job"},
    {"ephemeral-storage-limit", FLAG_TEXT, offsetof(Options, limits[PLUGIN_STORAGE]), NULL, "Disk for this run's Job"},
    {"memory-budget", FLAG_TEXT, offsetof(Options, memory_budget), NULL, MEMORY_BUDGET_HELP},
    {"parameter", FLAG_LIST, offsetof(Options, parameters), NULL, "A plugin parameter, as NAME=VALUE; repeatable",
     .separator = '\n'},
    {"env", FLAG_LIST, offsetof(Options, env), NULL, "NAME=VALUE, which the plugin sees as ARGOCD_ENV_NAME; repeatable",
     .separator = '\n'},
    {"path", FLAG_TEXT, offsetof(Options, path), ".",
     "The application's directory within DIR, for a plugin that reads its neighbours"},
    {"app-name", FLAG_TEXT, offsetof(Options, app_name), NULL, "ARGOCD_APP_NAME (default: the directory's name)"},
    {"app-namespace", FLAG_TEXT, offsetof(Options, app_namespace), "default", "ARGOCD_APP_NAMESPACE"},
    {"dry-run", FLAG_BOOL, offsetof(Options, dry_run), NULL,
     "Print the Job, or the commands and limits, and run nothing"},
    {"output", FLAG_TEXT, offsetof(Options, output), "yaml", "Format; json is one array", .letter = 'o',
     .choices = "yaml|json"},
    {0},
};

static Error *add_pairs(json_t *array, const char *flag, const StrList *pairs, const char *value_key)
{
    for (size_t i = 0; i < pairs->len; i++) {
        Str name, value;
        if (!str_cut(str_of(pairs->items[i]), '=', &name, &value) || name.len == 0)
            return error_new(ERR_USAGE, "--%s takes NAME=VALUE", flag);
        json_array_append_new(array, json_pack("{s:o, s:o}", "name", doc_string(name), value_key, doc_string(value)));
    }
    return NULL;
}

/* The `plugin` block that an Application would have. */
static Error *describe_instance(const Options *options, Plugin *plugin, json_t *instance)
{
    json_t *parameters = doc_get(instance, "parameters");
    TRY(add_pairs(parameters, "parameter", &options->parameters, "string"));
    TRY(add_pairs(doc_get(instance, "env"), "env", &options->env, "value"));
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        const char *flag = rows[resource].name, *value = options->limits[resource];
        int64_t amount = 0;
        if (text_empty(value))
            continue;
        if (!plugin->job && !plugin_resource_is_local(resource))
            return error_new(ERR_USAGE, "--%s applies only to a plugin with spec.job", flag);
        TRY(plugin_flag_amount(flag, value, resource, &amount));
        TRY(error_wrap(plugin_amount_check(&plugin->bounds, resource, amount), "--%s", flag));
        json_array_append_new(parameters,
                              json_pack("{s:s, s:s}", "name", plugin_resource_key(resource), "string", value));
        /* Unlike a parameter, the flag can mean nothing else, so it holds for any plugin. */
        plugin->has_resources = true;
    }
    return NULL;
}

static json_t *variables_of(const Options *options, const char *dir, const json_t *instance)
{
    AUTO_FREE char *app_dir = path_join(dir, options->path);
    json_t *env = json_pack("{s:s, s:s, s:s, s:s}", "ARGOCD_APP_PROJECT_NAME", "default",
                            "ARGOCD_APP_SOURCE_TARGET_REVISION", "HEAD", "KUBE_VERSION", "", "KUBE_API_VERSIONS", "");
    doc_set_str(env, "ARGOCD_APP_NAME", text_empty(options->app_name) ? path_base(app_dir) : options->app_name);
    doc_set_str(env, "ARGOCD_APP_NAMESPACE", options->app_namespace);
    doc_set_str(env, "ARGOCD_APP_SOURCE_REPO_URL", dir);
    doc_set_str(env, "ARGOCD_APP_SOURCE_PATH", options->path);
    variables_add_revision(env, "");
    variables_add_plugin(env, instance, "");
    return env;
}

static void print_document(const Options *options, const json_t *document)
{
    AUTO(buf_drop) Buf text = {0};
    if (text_is(options->output, "json"))
        doc_write_pretty(&text, document);
    else
        yamldoc_write(&text, document);
    printf("%s%s", buf_text(&text), str_ends(buf_view(&text), "\n") ? "" : "\n");
}

static Error *dry_run(const Options *options, const Plugin *plugin, const json_t *instance, const json_t *env)
{
    PluginLimits limits;
    TRY(plugin_limits_resolve(plugin, doc_get(instance, "parameters"), &limits));
    AUTO_FREE char *name = plugin_object_name("run", plugin, "dry-run");
    JobSpec spec = {plugin,
                    limits,
                    name,
                    options->plugins.job_namespace,
                    doc_str(env, "ARGOCD_APP_NAME"),
                    options->plugins.job_agent_image,
                    options->plugins.job_callback_address};
    json_auto_t *plan = plugin->job ? job_spec_job(&spec)
                                    : json_pack("{s:O*, s:O, s:s}", "init", plugin->init, "generate", plugin->generate,
                                                "timeout", duration_format(plugin->timeout_ms).text);
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT && !plugin->job; resource++) {
        if (limits.of[resource])
            doc_set_str(plan, plugin_resource_key(resource), plugin_amount_text(resource, limits.of[resource]).text);
    }
    print_document(options, plan);
    return NULL;
}

static void print_manifests(const Options *options, Str lines)
{
    json_auto_t *all = json_array();
    for (Str line; str_next(&lines, '\n', &line);) {
        json_auto_t *manifest = doc_load(line);
        if (text_ends(doc_str(manifest, "kind"), "List") && json_is_array(doc_get(manifest, "items")))
            json_array_extend(all, doc_get(manifest, "items"));
        else if (manifest)
            json_array_append(all, manifest);
    }
    if (text_is(options->output, "json")) {
        print_document(options, all);
        return;
    }
    DOC_EACH(manifest, all) {
        puts("---");
        print_document(options, manifest);
    }
}

typedef struct {
    PluginRunner *runner;
    const PluginCall *call;
    Buf manifests;
    Error *error;
    bool finished;
} Rendering;

static void render(void *user)
{
    Rendering *rendering = user;
    rendering->error = plugin_runner_generate(rendering->runner, rendering->call, &rendering->manifests);
    rendering->finished = !task_is_cancelled();
    loop_request_stop();
}

/* In a task of its own, so that Ctrl-C still removes the run's processes, files and Job. */
static Error *render_and_print(const Options *options, PluginRunner *runner, const PluginCall *call)
{
    Rendering rendering = {runner, call};
    Task *task = task_start(render, &rendering);
    Progress *progress = progress_start("Running plugin %s", plugin_runner_definition(runner)->name);
    loop_wait_for_stop();
    progress_drop(&progress);
    task_drop(&task);
    if (rendering.finished && !rendering.error)
        print_manifests(options, buf_view(&rendering.manifests));
    buf_drop(&rendering.manifests);
    if (rendering.finished)
        return rendering.error;
    error_drop(&rendering.error);
    return error_new(ERR_FAILED, "interrupted");
}

static Error *run(void *user, const StrList *operands)
{
    const Options *options = user;
    AUTO(plugin_drop) Plugin *plugin = NULL;
    TRY(plugin_file_read(operands->items[0], &plugin));
    json_auto_t *instance = json_pack("{s:[], s:[]}", "parameters", "env");
    TRY(describe_instance(options, plugin, instance));
    AUTO_FREE char *dir = realpath(operands->items[1], NULL);
    if (!dir)
        return error_errno("%s", operands->items[1]);
    if (!fs_is_dir(dir))
        return error_new(ERR_INVALID, "%s is not a directory", operands->items[1]);
    json_auto_t *env = variables_of(options, dir, instance);
    if (options->dry_run)
        return dry_run(options, plugin, instance, env);

    loop_catch_stop();
    AUTO(plugin_host_drop) PluginHost *host = NULL;
    PluginRunner *runner = NULL;
    TRY(memory_budget_flag_apply(options->memory_budget, NULL));
    TRY(plugin_flags_host(&options->plugins, (PluginHostOptions){.is_one_off = true}, &host));
    TRY(error_wrap(plugin_host_add_take(host, MOVE(plugin), &runner), "%s", operands->items[0]));
    TRY(plugin_flags_connect(&options->plugins, &options->kube, NULL, host));
    return render_and_print(options, runner,
                            &(PluginCall){.dir = dir, .source_id = dir, .app_path = options->path, .env = env});
}

const Command plugin_run_command = {
    .name = "plugin run",
    .operands = "FILE DIR",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Run one plugin instance on a directory, and print its manifests",
    .examples = "flotilla plugin run plugin.yaml apps/web --memory-limit 100Mi\n"
                "flotilla plugin run plugin.json apps/web --job-namespace default --dry-run\n",
    .groups = (const FlagGroup[]){{"Instance", rows},
                                  {"Plugins", plugin_flags, offsetof(Options, plugins)},
                                  {"Kubernetes", kube_flags, offsetof(Options, kube)},
                                  {0}},
    .options_size = sizeof(Options),
    .run = run,
};
