#include "controller/operation_context.h"

#include "controller/status.h"
#include "sync/result.h"

Error *operation_store(Operation *op)
{
    Error *err = op->must_store ? status_store(op->pass) : NULL;
    op->must_store = err != NULL;
    return error_wrap(err, "recording the operation");
}
#include "live/outline.h"

static LiveKey key_of(const Operation *op, const SyncTask *task)
{
    const KubeResource *known =
        kube_resource_known(live_client(op->pass->live), task->group, task->version, task->kind);
    return (LiveKey){task->group, task->kind, known && !known->namespaced ? "" : task->ns, task->name};
}

Error *operation_reload(Operation *op, SyncTask *task, unsigned flags)
{
    AUTO(buf_drop) Buf text = {0};
    json_t *live = NULL;
    TRY(live_get_text(op->pass->live, key_of(op, task), task->version, flags, &text));
    if (text.len > 0)
        TRY(outline_of_live(buf_view(&text), &live));
    task->live = arena_json_take(&op->pass->arena, live);
    return NULL;
}

Error *operation_read_for_health(Operation *op, const SyncTask *task, json_t **out)
{
    if (!outline_is_partial(task->live, NULL)) {
        *out = json_incref(task->live);
        return NULL;
    }
    AUTO(buf_drop) Buf text = {0};
    TRY(live_get_text(op->pass->live, key_of(op, task), task->version, 0, &text));
    return text.len > 0 ? outline_for_health(op->pass->settings, buf_view(&text), out) : NULL;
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
