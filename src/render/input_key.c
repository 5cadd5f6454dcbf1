#include "render/input_key.h"

#include "render/pipeline.h"
#include "render/planners.h"

Error *renderer_input_key(Renderer *renderer, const RenderRequest *request, Digest *key, StrList *paths)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(plan_drop) Plan *plan = NULL;
    const char *plugin = NULL;
    TRY(pipeline_open(renderer, request, &snapshot));
    TRY(plan_new(&renderer->options, renderer->workspace, request, snapshot, snapshot_revision(snapshot), &plan));
    TRY(pipeline_choose_type(renderer, plan, &plugin));
    TRY(plan->type == SOURCE_HELM        ? helm_plan(plan)
        : plan->type == SOURCE_KUSTOMIZE ? kustomize_plan(plan)
        : plan->type == SOURCE_PLUGIN    ? plugin_source_plan(plan, plugin)
                                         : directory_plan(plan));
    TRY(plan_seal(plan));
    *key = plan->key;
    strlist_extend(paths, &plan->trees.items[0].paths);
    return NULL;
}
