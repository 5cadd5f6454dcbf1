#include "plan/context.h"

#include "base/doc.h"
#include "model/cluster.h"
#include "model/repository.h"

void plan_not_covered(PlanContext *context, const char *name, const char *format, ...)
{
    DOC_EACH(entry, context->not_covered)
        if (doc_is(entry, "name", name))
            return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *reason = text_vprintf(format, args);
    va_end(args);
    json_array_append_new(context->not_covered, json_pack("{s:o,s:o}", "name", doc_string(str_of(name)), "reason",
                                                          doc_string(str_of(reason))));
}

void plan_warn(PlanContext *context, const char *type, const char *application, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);
    json_array_append_new(context->warnings, json_pack("{s:s,s:s,s:o}", "type", type, "application", application,
                                                       "message", doc_string(str_of(message))));
}

ProjectCluster plan_destination(PlanContext *context, const json_t *app)
{
    const json_t *destination = doc_get(app, "spec.destination");
    json_t *cluster = NULL;
    if (!error_discard(cluster_resolve(context->clusters, destination, true, &cluster)))
        destination = arena_json_take(context->arena, cluster);
    return (ProjectCluster){doc_str(destination, "server"), doc_str(destination, "name"), doc_str(cluster, "project")};
}

static json_t *find_project(void *projects, const char *name)
{
    return json_incref(json_object_get(projects, name));
}

const json_t *plan_project(PlanContext *context, const Side *side, const char *name)
{
    json_t *project = json_object_get(side->projects, name), *effective = NULL;
    if (!project)
        return NULL;
    AUTO(strlist_drop) StrList urls = repository_project_urls(context->secrets, name);
    json_auto_t *repositories = json_array();
    for (size_t i = 0; i < urls.len; i++)
        json_array_append_new(repositories,
                              json_pack("{s:o,s:s}", "url", doc_string(str_of(urls.items[i])), "project", name));
    ProjectScope scope = {repositories, context->clusters, side->settings->global_projects, find_project,
                          side->projects};
    AUTO(error_drop) Error *err = project_effective(project, &scope, &effective);
    if (err)
        plan_not_covered(context, arena_printf(context->arena, "AppProject %s", name), "%s", err->message);
    return arena_json_take(context->arena, effective);
}

void side_drop(Side *side)
{
    snapshot_drop(&side->snapshot);
    settings_drop(&side->settings);
    map_drop(&side->places);
    map_drop(&side->members);
    map_drop(&side->surveys);
    map_drop(&side->inputs);
}
