#include "plugin/host.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/metrics.h"
#include "plugin/cgroup.h"
#include "plugin/state.h"

#define MAX_PLUGIN_FILE MIB
#define FALLBACK_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum { PROBES_AT_ONCE = 4 };

static PluginRunner *find_runner(const PluginHost *host, const char *name)
{
    for (size_t i = 0; i < host->runners.len; i++) {
        if (text_is(host->runners.items[i]->plugin->name, name))
            return host->runners.items[i];
    }
    return NULL;
}

static Error *no_such_plugin(const char *name)
{
    return error_new(ERR_NOT_FOUND, "there is no plugin named \"%s\"", name);
}

static Error *provide_list(void *self, json_t **names)
{
    const PluginHost *host = self;
    *names = json_array();
    for (size_t i = 0; i < host->runners.len; i++)
        json_array_append_new(*names, json_string(host->runners.items[i]->plugin->name));
    return NULL;
}

static Error *provide_detect(void *self, const char *name, const PluginCall *call, char **found)
{
    const PluginHost *host = self;
    for (size_t i = 0; i < host->runners.len; i++) {
        PluginRunner *runner = host->runners.items[i];
        if (!text_empty(name) && !text_is(name, runner->plugin->name))
            continue;
        bool matched = !text_empty(name);
        if (plugin_has_discovery(runner->plugin))
            TRY(error_wrap(plugin_runner_match(runner, call, &matched), "plugin %s", runner->plugin->name));
        if (matched) {
            *found = text_dup(runner->plugin->name);
            return NULL;
        }
    }
    *found = NULL;
    return NULL;
}

static Error *provide_generate(void *self, const char *name, const PluginCall *call, Buf *out)
{
    PluginRunner *runner = find_runner(self, name);
    return runner ? plugin_runner_generate(runner, call, out) : no_such_plugin(name);
}

static Error *provide_parameters(void *self, const char *name, const PluginCall *call, json_t **announcements)
{
    PluginRunner *runner = find_runner(self, name);
    return runner ? plugin_runner_parameters(runner, call, announcements) : no_such_plugin(name);
}

static char *provide_fingerprint(void *self, const char *name)
{
    const PluginRunner *runner = find_runner(self, name);
    return text_dup(runner ? runner->plugin->digest.hex : "");
}

Error *plugin_host_new(const PluginHostOptions *options, PluginHost **out)
{
    if (!text_empty(options->cgroup))
        TRY(error_wrap(cgroup_prepare(options->cgroup), "--plugin-cgroup"));
    Workdir *workdir = NULL;
    TRY(workdir_new(options->temp_dir, &workdir));
    AUTO_FREE char *packs = path_join(workdir_path(workdir), "packs");
    AUTO_FREE char *results = path_join(workdir_path(workdir), "results");
    PluginHost *host = NEW(PluginHost);
    *host = (PluginHost){
        .workdir = workdir,
        .packs = pack_store_new(packs),
        .last_runs = last_runs_new(results),
        .max_age_ms = options->max_age_ms,
        .cgroup = text_empty(options->cgroup) ? NULL : text_dup(options->cgroup),
        .inherit_env = options->inherit_env,
        .is_one_off = options->is_one_off,
        .provider = {.self = host,
                     .queues = plugin_host_queues,
                     .list = provide_list,
                     .detect = provide_detect,
                     .generate = provide_generate,
                     .parameters = provide_parameters,
                     .fingerprint = provide_fingerprint},
    };
    queue_open(host);
    budget_set_parallelism(WORK_PLUGIN, options->parallelism);
    metrics_add_collector(report_collect, host);
    *out = host;
    return NULL;
}

void plugin_host_drop(PluginHost **host)
{
    PluginHost *self = MOVE(*host);
    if (!self)
        return;
    metrics_remove_collector(report_collect, self);
    queue_close(self);
    if (self->cluster)
        self->cluster->destroy(self->cluster);
    for (size_t i = 0; i < self->runners.len; i++) {
        plugin_drop(&self->runners.items[i]->plugin);
        free(self->runners.items[i]);
    }
    vec_drop(&self->runners);
    last_runs_drop(&self->last_runs);
    pack_store_drop(&self->packs);
    workdir_drop(&self->workdir);
    free(self->cgroup);
    free(self);
}

Error *plugin_file_read(const char *path, Plugin **out)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(fs_read(path, MAX_PLUGIN_FILE, &text));
    TRY(error_wrap(plugin_parse(buf_view(&text), out), "%s", path));
    for (size_t i = 0; i < (*out)->ignored.len; i++)
        log_warn("%s: %s is not a known field, and has no effect", path, (*out)->ignored.items[i]);
    return NULL;
}

static int compare_runners(const void *a, const void *b)
{
    return strcmp((*(PluginRunner *const *)a)->plugin->name, (*(PluginRunner *const *)b)->plugin->name);
}

Error *plugin_host_add_take(PluginHost *host, Plugin *plugin, PluginRunner **out)
{
    AUTO(plugin_drop) Plugin *owned = plugin;
    if (find_runner(host, plugin->name))
        return error_new(ERR_INVALID, "metadata.name: another file also defines the plugin \"%s\"", plugin->name);
    int64_t memory = plugin->bounds.fallback.of[PLUGIN_MEMORY], budget = budget_size();
    if (!plugin->job && memory > budget)
        return error_new(ERR_INVALID,
                         "spec.resources.memory_limit: %s is more than the whole memory budget: use %s or less, or "
                         "raise --memory-budget and the container's memory",
                         plugin_amount_text(PLUGIN_MEMORY, memory).text,
                         plugin_amount_text(PLUGIN_MEMORY, budget).text);
    PluginRunner *runner = NEW(PluginRunner);
    *runner = (PluginRunner){host,
                             MOVE(owned),
                             {plugin->parallelism},
                             .discovery.limit = PROBES_AT_ONCE,
                             .announcement.limit = PROBES_AT_ONCE};
    vec_push(&host->runners, runner);
    mem_sort(host->runners.items, host->runners.len, sizeof runner, compare_runners);
    if (out)
        *out = runner;
    return NULL;
}

Error *plugin_host_load(PluginHost *host, const char *path, PluginRunner **out)
{
    Plugin *plugin = NULL;
    TRY(plugin_file_read(path, &plugin));
    return error_wrap(plugin_host_add_take(host, plugin, out), "%s", path);
}

Error *plugin_host_load_dir(PluginHost *host, const char *dir)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *path = path_join(dir, name), *nested = path_join(path, "plugin.yaml");
        /* A mounted ConfigMap keeps second copies of its files in hidden directories. */
        if (name[0] == '.')
            continue;
        if (fs_exists(nested))
            TRY(plugin_host_load(host, nested, NULL));
        else if (!fs_is_dir(path) && (text_ends(name, ".yaml") || text_ends(name, ".yml") || text_ends(name, ".json")))
            TRY(plugin_host_load(host, path, NULL));
    }
    if (host->runners.len == 0)
        log_warn("%s holds no plugin", dir);
    return NULL;
}

const char *plugin_host_job_plugin(const PluginHost *host)
{
    for (size_t i = 0; i < host->runners.len; i++) {
        if (host->runners.items[i]->plugin->job)
            return host->runners.items[i]->plugin->name;
    }
    return NULL;
}

const PluginProvider *plugin_host_provider(PluginHost *host)
{
    return &host->provider;
}

const char *plugin_host_work_dir(const PluginHost *host)
{
    return workdir_path(host->workdir);
}

PackStore *plugin_host_packs(const PluginHost *host)
{
    return host->packs;
}

PluginHost *plugin_runner_host(const PluginRunner *runner)
{
    return runner->host;
}

const Plugin *plugin_runner_definition(const PluginRunner *runner)
{
    return runner->plugin;
}

void host_complete_order(const PluginHost *host, json_t *order, int64_t memory, int64_t cpu)
{
    static const char *const harmless[] = {"PATH", "LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"};
    doc_set_take(order, "memory", json_integer(memory));
    doc_set_take(order, "cpu", json_integer(cpu));
    doc_set_take(order, "inheritEnv", json_boolean(host->inherit_env));
    doc_set_nonempty(order, "cgroup", host->cgroup);
    json_t *env = doc_ensure(order, "env");
    for (size_t i = 0; i < COUNT(harmless); i++) {
        if (!doc_get(env, harmless[i]))
            doc_set_nonempty(env, harmless[i], getenv(harmless[i]));
    }
    if (!doc_get(env, "PATH"))
        doc_set_str(env, "PATH", FALLBACK_PATH);
}
