/* What an instance may choose of its plugin's limits, and how it is told so. */
#include "base/doc.h"
#include "model/plugin.h"

static const json_t *find_named(const json_t *array, const char *name)
{
    const json_t *last = NULL;
    DOC_EACH(item, array) {
        if (doc_is(item, "name", name))
            last = item;
    }
    return last;
}

static Error *read_override(const Plugin *plugin, PluginResource resource, const json_t *parameter, int64_t *amount)
{
    if (!doc_is_empty(doc_get(parameter, "array")) || !doc_is_empty(doc_get(parameter, "map")))
        return error_new(ERR_INVALID, "an array or a map is not an amount: give it as `string`");
    /* Argo CD's UI leaves an empty string behind when its field is cleared. */
    if (doc_is_empty(doc_get(parameter, "string")))
        return NULL;
    TRY(plugin_amount_parse(resource, doc_get(parameter, "string"), amount));
    return plugin_amount_check(&plugin->bounds, resource, *amount);
}

Error *plugin_limits_resolve(const Plugin *plugin, const json_t *parameters, PluginLimits *out)
{
    PluginLimits limits = plugin->bounds.fallback;
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        const char *key = plugin_resource_key(resource);
        if (plugin_offers(plugin, resource))
            TRY(error_wrap(read_override(plugin, resource, find_named(parameters, key), &limits.of[resource]),
                           "parameter %s", key));
    }
    *out = limits;
    return NULL;
}

static json_t *announce_limit(const PluginBounds *bounds, PluginResource resource)
{
    AUTO(buf_drop) Buf tooltip = {0};
    buf_add(&tooltip, "For each run, as a Kubernetes quantity.");
    if (bounds->min.of[resource])
        buf_printf(&tooltip, " At least %s.", plugin_amount_text(resource, bounds->min.of[resource]).text);
    if (bounds->max.of[resource])
        buf_printf(&tooltip, " At most %s.", plugin_amount_text(resource, bounds->max.of[resource]).text);
    json_t *announcement = json_pack("{s:s, s:s, s:s}", "name", plugin_resource_key(resource), "title",
                                     plugin_resource_title(resource), "tooltip", buf_text(&tooltip));
    if (bounds->fallback.of[resource])
        doc_set_str(announcement, "string", plugin_amount_text(resource, bounds->fallback.of[resource]).text);
    return announcement;
}

void plugin_announce(const Plugin *plugin, json_t *announcements)
{
    DOC_EACH(announcement, plugin->static_parameters)
        json_array_append_new(announcements, json_deep_copy(announcement));
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        if (plugin_offers(plugin, resource) && !find_named(announcements, plugin_resource_key(resource)))
            json_array_append_new(announcements, announce_limit(&plugin->bounds, resource));
    }
}
