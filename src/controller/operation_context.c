#include "controller/operation_context.h"

#include "controller/status.h"
#include "sync/result.h"

Error *operation_store(Operation *op)
{
    Error *err = op->must_store ? status_store(op->pass) : NULL;
    op->must_store = err != NULL;
    return error_wrap(err, "recording the operation");
}

static LiveKey key_of(const Operation *op, const SyncTask *task)
{
    const KubeResource *known =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    return (LiveKey){task->group, task->kind, known && !known->namespaced ? "" : task->ns, task->name};
}

Error *operation_reload(Operation *op, SyncTask *task, unsigned flags)
{
    json_t *live = NULL;
    TRY(live_get(op->pass->live, key_of(op, task), task->version, flags, &live));
    task->live = arena_json_take(&op->pass->arena, live);
    return NULL;
}

Error *operation_absorb(Operation *op, SyncTask *task, const char *prefix, Error *err)
{
    if (!err || write_was_interrupted(err))
        return err;
    sync_record(op->plan, task, task->code, OPERATION_ERROR,
                arena_printf(&op->pass->arena, "%s: %s", prefix, err->message));
    error_drop(&err);
    return NULL;
}

bool operation_has_option(const Operation *op, const SyncTask *task, const char *option)
{
    return doc_array_has(op->plan->request.options.list, option) || sync_object_has_option(task->target, option);
}
