/* Discovery and parameter announcement. They never wait behind renders: a stock repo-server takes a detection that
 * times out for "not a plugin", and would render the bare directory. */
#include "base/doc.h"
#include "base/fs.h"
#include "io/pool.h"
#include "plugin/order.h"
#include "plugin/source.h"
#include "plugin/state.h"
#include "plugin/worker.h"

#define MAX_ANNOUNCEMENT (4 * MIB)

typedef struct {
    PluginHost *host;
    const PluginCall *call;
    const json_t *order;
    char **dir;
    json_t **report;
    Claim claim;
} Probe;

static Error *run_probe(void *user)
{
    Probe *self = user;
    if (!*self->dir)
        TRY(workdir_stage(self->host->workdir, self->call, self->dir));
    json_decref(MOVE(*self->report));
    TRY(worker_run(self->order, *self->dir, &self->claim, NULL, self->report));
    return order_report_error(self->order, *self->report, "");
}

static Error *probe(PluginRunner *runner, AdmissionGroup *group, const PluginCall *call, json_t *order, json_t **report,
                    Buf *output)
{
    AUTO(temp_dir_drop) char *dir = NULL;
    host_complete_order(runner->host, order, 0, 0);
    const char *job = group == &runner->discovery ? "discovery" : "announcement";
    AUTO_FREE char *instance = text_printf("%s %s", job, plugin_call_owner(runner->plugin, call).hex);
    AUTO_FREE char *family = text_printf("%s %s", job, runner->plugin->name);
    Probe self = {runner->host, call, order, &dir, report};
    self.claim = (Claim){WORK_DISCOVERY, group, doc_key_str(call->env, "ARGOCD_APP_NAME"),
                         doc_key_str(call->env, "ARGOCD_APP_PROJECT_NAME"), .key = peak_key(instance, family)};
    TRY(budget_run(&self.claim, run_probe, &self));
    AUTO_FREE char *path = path_join(dir, ORDER_OUTPUT);
    return output ? error_wrap(fs_read(path, MAX_ANNOUNCEMENT, output), "the command's output") : NULL;
}

typedef struct {
    const PluginCall *call;
    const char *pattern;
    GlobDialect dialect;
    bool found;
} Lookup;

static Error *look_in_dir(void *user)
{
    Lookup *lookup = user;
    return plugin_source_has(lookup->call->dir, lookup->call->app_path, lookup->pattern, lookup->dialect,
                             &lookup->found);
}

static Error *match_pattern(PluginRunner *runner, const PluginCall *call, bool *matched)
{
    const Plugin *plugin = runner->plugin;
    bool deep = plugin->discover_glob != NULL;
    Lookup lookup = {call, deep ? plugin->discover_glob : plugin->discover_file_name,
                     deep ? GLOB_DOUBLESTAR : GLOB_FILEPATH};
    if (call->archive) {
        json_auto_t *order = plugin_probe_order(plugin, call, NULL), *report = NULL;
        doc_set_str(order, "pattern", lookup.pattern);
        doc_set_take(order, "deep", json_boolean(deep));
        TRY(probe(runner, &runner->discovery, call, order, &report, NULL));
        lookup.found = doc_bool(report, "found");
    } else {
        TRY(pool_run(look_in_dir, &lookup));
    }
    *matched = lookup.found;
    return NULL;
}

Error *plugin_runner_match(PluginRunner *runner, const PluginCall *call, bool *matched)
{
    const Plugin *plugin = runner->plugin;
    if (plugin->discover_file_name || plugin->discover_glob)
        return match_pattern(runner, call, matched);
    AUTO(buf_drop) Buf output = {0};
    if (plugin->discover_command) {
        json_auto_t *order = plugin_probe_order(plugin, call, plugin->discover_command), *report = NULL;
        TRY(error_wrap(probe(runner, &runner->discovery, call, order, &report, &output), "error running find command"));
    }
    *matched = output.len > 0 && !str_is(buf_view(&output), "\n");
    return NULL;
}

static Error *announce_dynamic(PluginRunner *runner, const PluginCall *call, json_t *announcements)
{
    json_auto_t *order = plugin_probe_order(runner->plugin, call, runner->plugin->dynamic_parameters);
    json_auto_t *report = NULL, *printed = NULL;
    AUTO(buf_drop) Buf output = {0};
    TRY(probe(runner, &runner->announcement, call, order, &report, &output));
    TRY(error_wrap(doc_parse(buf_view(&output), &printed), "its output is not JSON"));
    if (!json_is_array(printed) && !json_is_null(printed))
        return error_new(ERR_INVALID, "its output is not a JSON array");
    DOC_EACH(entry, printed) {
        json_t *announcement = NULL;
        TRY(error_wrap(plugin_announcement_parse(entry, &announcement), "item %zu of its output", entry_index));
        json_array_append_new(announcements, announcement);
    }
    return NULL;
}

Error *plugin_runner_parameters(PluginRunner *runner, const PluginCall *call, json_t **announcements)
{
    json_auto_t *all = json_array();
    if (runner->plugin->dynamic_parameters)
        TRY(error_wrap(announce_dynamic(runner, call, all), "spec.parameters.dynamic"));
    plugin_announce(runner->plugin, all);
    *announcements = MOVE(all);
    return NULL;
}
