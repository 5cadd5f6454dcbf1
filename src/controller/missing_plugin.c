#include "controller/missing_plugin.h"

#include "controller/render_requests.h"

bool sources_are_in_one_place(const json_t *a, const json_t *b)
{
    return source_repo_hash(a) == source_repo_hash(b) && text_is(source_view(a).path, source_view(b).path);
}

static bool had_plugin(const json_t *app, const json_t *source, size_t index)
{
    json_auto_t *types = app_one_or_many(doc_get(app, "status"), "sourceType", "sourceTypes");
    json_auto_t *compared = sources_of(doc_get(app, "status.sync.comparedTo"));
    return source_type_parse(str_of(doc_str(json_array_get(types, index), ""))) == SOURCE_PLUGIN &&
           sources_are_in_one_place(source, json_array_get(compared, index));
}

/* An earlier render may have been kept, and then it would say the same for ever. */
static Error *render_anew(Pass *pass, const RenderRequest *request, RenderResult **result)
{
    RenderRequest anew = *request;
    anew.no_cache = true;
    render_result_drop(result);
    return render_request_send(pass, &anew, result);
}

/* The plugin is there if it still takes the source as it was at the revision of the holder. */
static Error *takes_earlier(Pass *pass, const RenderRequest *request, const json_t *holder, size_t index, bool *takes)
{
    json_auto_t *revisions = revisions_of(holder);
    const char *earlier = doc_str(json_array_get(revisions, index), "");
    if (*takes || !*earlier || text_is(earlier, request->revision))
        return NULL;
    AUTO(render_result_drop) RenderResult *result = NULL;
    AUTO(error_drop) Error *err = render_request_try(pass, request, earlier, &result);
    *takes = !err && result->source_type == SOURCE_PLUGIN;
    return error_is(err, ERR_CANCELLED) ? MOVE(err) : NULL;
}

Error *missing_plugin_check(Pass *pass, const RenderRequest *request, size_t index, RenderResult **result)
{
    if ((*result)->source_type == SOURCE_PLUGIN || source_view(request->source).names_its_type ||
        pass->options->shadow || !had_plugin(pass->app, request->source, index))
        return NULL;
    TRY(render_anew(pass, request, result));
    if ((*result)->source_type == SOURCE_PLUGIN)
        return NULL;
    bool is_there = false;
    TRY(takes_earlier(pass, request, doc_get(pass->app, "status.sync"), index, &is_there));
    TRY(takes_earlier(pass, request, app_last_deployment(pass->app), index, &is_there));
    /* It may have arrived since the last render. */
    if (is_there)
        return render_anew(pass, request, result);
    return error_new(
        ERR_UNAVAILABLE,
        "a plugin has rendered this source until now, and no plugin takes it any more: start its sidecar. To "
        "do without the plugin, give the source a helm, kustomize or directory block, such as "
        "`directory: {include: '*'}`");
}
