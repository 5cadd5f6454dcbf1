#include "render/input_key.h"

#include "render/pipeline.h"

Error *renderer_input_key(Renderer *renderer, const RenderRequest *request, Digest *key, StrList *paths)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(plan_drop) Plan *plan = NULL;
    TRY(pipeline_open(renderer, request, &snapshot));
    TRY(plan_new(&renderer->options, renderer->workspace, request, snapshot, snapshot_revision(snapshot), &plan));
    TRY(pipeline_plan_source(renderer, plan));
    TRY(plan_seal(plan));
    *key = plan->key;
    strlist_extend(paths, &plan->trees.items[0].paths);
    return NULL;
}
