#include "plugin/request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"

#define PROBE_TIMEOUT_MS MINUTE_MS

/* These change with every call, and say nothing about what is rendered. */
static bool is_credential(const char *name)
{
    static const char *const prefixes[] = {"GIT_", "ARGOCD_GIT_", "ARGOCD_ASK_PASS_", "ARGOCD_BINARY_NAME", "SOCKS5_"};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        if (text_starts(name, prefixes[i]))
            return true;
    }
    return false;
}

static char *sorted_list(const char *list)
{
    AUTO(strlist_drop) StrList items = strlist_split(str_of(list), ',');
    strlist_sort_unique(&items);
    return strlist_join(&items, ",");
}

/* Without content, the revision does not count either. */
static Digest digest_call(const Plugin *plugin, const PluginCall *call, const char *content, bool with_cluster)
{
    json_auto_t *inputs = json_object();
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)call->env, name, value) {
        if (is_credential(name) || (!content && text_starts(name, "ARGOCD_APP_REVISION")) ||
            (!with_cluster && text_starts(name, "KUBE_")))
            continue;
        AUTO_FREE char *sorted = text_is(name, "KUBE_API_VERSIONS") ? sorted_list(json_string_value(value)) : NULL;
        json_object_set_new(inputs, name, sorted ? json_string(sorted) : json_incref(value));
    }
    AUTO_FREE char *text = doc_dump(inputs), *app_path = path_join(".", call->app_path);
    const char *fields[] = {plugin->name, app_path, content, text, content && call->is_trial ? "trial" : ""};
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    for (size_t i = 0; i < COUNT(fields); i++)
        sha256_add_field(hash, str_of(fields[i]));
    return sha256_finish(hash);
}

Digest plugin_call_owner(const Plugin *plugin, const PluginCall *call)
{
    AUTO_FREE char *text =
        text_printf("%s\n%s\n%s\n" STR_FMT, plugin->name, doc_key_str(call->env, "ARGOCD_APP_NAME"),
                    doc_key_str(call->env, "ARGOCD_APP_SOURCE_REPO_URL"), STR_ARG(str_of(call->app_path)));
    return sha256_of(str_of(text));
}

Error *plugin_call_limits(const Plugin *plugin, const PluginCall *call, PluginLimits *out)
{
    const char *text = doc_key_str(call->env, "ARGOCD_APP_PARAMETERS");
    json_auto_t *parameters = NULL;
    if (plugin->has_resources && !text_empty(text))
        TRY(error_wrap(doc_parse(str_of(text), &parameters), "ARGOCD_APP_PARAMETERS"));
    return plugin_limits_resolve(plugin, parameters, out);
}

Error *plugin_request_read(const Plugin *plugin, const PluginCall *call, const char *content, PluginRequest *out)
{
    PluginLimits limits;
    TRY(plugin_call_limits(plugin, call, &limits));
    *out = (PluginRequest){
        .key = digest_call(plugin, call, content, true),
        .settings = digest_call(plugin, call, NULL, true),
        .instance = digest_call(plugin, call, NULL, false),
        .owner = plugin_call_owner(plugin, call),
        .application = text_dup(doc_key_str(call->env, "ARGOCD_APP_NAME")),
        .project = text_dup(doc_key_str(call->env, "ARGOCD_APP_PROJECT_NAME")),
        .revision = text_dup(doc_key_str(call->env, "ARGOCD_APP_REVISION")),
        .fresh = call->fresh,
        .is_trial = call->is_trial,
        .is_from_stock = call->max_age_ms == 0,
        .max_age_ms = call->max_age_ms,
        .has_credentials = plugin->provide_git_creds,
        .limits = limits,
    };
    return NULL;
}

void plugin_request_drop(PluginRequest *request)
{
    free(request->application);
    free(request->project);
    free(request->revision);
    *request = (PluginRequest){0};
}

static json_t *order_new(const Plugin *plugin, const PluginCall *call, int64_t timeout_ms)
{
    json_t *order =
        json_pack("{s:b, s:I}", "keepModes", plugin->preserve_file_mode, "timeoutMs", (json_int_t)timeout_ms);
    doc_set_str(order, "appPath", text_empty(call->app_path) ? "." : call->app_path);
    json_t *env = doc_ensure(order, "env"), *value;
    const char *name;
    json_object_foreach((json_t *)call->env, name, value) {
        if (!text_empty(name))
            json_object_set(env, name, value);
    }
    return order;
}

json_t *plugin_probe_order(const Plugin *plugin, const PluginCall *call, const json_t *command)
{
    json_t *order = order_new(plugin, call, MIN(plugin->timeout_ms, PROBE_TIMEOUT_MS));
    if (command)
        doc_set_take(order, "commands", json_pack("[O]", command));
    return order;
}

static void set_number(json_t *env, const char *name, int64_t number)
{
    json_object_set_new(env, name, json_sprintf("%" PRId64, number));
}

json_t *plugin_render_order(const Plugin *plugin, const PluginCall *call, const PluginLimits *limits)
{
    json_t *order = order_new(plugin, call, plugin->timeout_ms), *env = doc_get(order, "env");
    doc_set_take(order, "isRender", json_true());
    doc_set_take(order, "isTraced", json_boolean(plugin->is_traced));
    doc_set_take(order, "commands", json_pack("[O*O]", plugin->init, plugin->generate));
    if (plugin->provide_git_creds && call->git_env)
        json_object_update(env, (json_t *)call->git_env);
    int64_t memory = limits->of[PLUGIN_MEMORY], cpu = limits->of[PLUGIN_CPU];
    if (memory) {
        set_number(env, "FLOTILLA_MEMORY_LIMIT", memory);
        set_number(env, "GOMEMLIMIT", memory * 9 / 10);
    }
    if (cpu)
        set_number(env, "GOMAXPROCS", (cpu + 999) / 1000);
    return order;
}
