#include "sync/failure.h"

#include "model/app_view.h"
#include "model/hold.h"
#include "sync/overtake.h"

#define FAILURE_INFO "Flotilla earlier failure"
enum { LONGEST_MESSAGE = 500 };

static char *sources_hash(const json_t *holder)
{
    json_auto_t *app = json_pack("{s:{}}", "spec");
    doc_set_copy(app, "spec.source", doc_get(holder, "source"));
    doc_set_copy(app, "spec.sources", doc_get(holder, "sources"));
    return hold_sources_hash(app);
}

static json_t *carried_by(const json_t *operation)
{
    DOC_EACH(item, doc_get(operation, "info")) {
        json_auto_t *failure = doc_is(item, "name", FAILURE_INFO) ? doc_load(str_of(doc_str(item, "value"))) : NULL;
        if (json_is_object(failure))
            return MOVE(failure);
    }
    return NULL;
}

static bool has_applied(const json_t *result)
{
    bool any = false;
    DOC_EACH(task, doc_get(result, "resources")) {
        if (doc_get(task, "hookType"))
            continue;
        if (doc_is(task, "status", "SyncFailed"))
            return false;
        any |= doc_is(task, "status", "Synced") || doc_is(task, "status", "Pruned");
    }
    return any;
}

json_t *failure_standing(const json_t *state)
{
    if (!request_is_whole(operation_request(state)))
        return carried_by(doc_get(state, "operation"));
    OperationPhase phase = operation_phase(state);
    if ((phase != OPERATION_FAILED && phase != OPERATION_ERROR) || overtake_is_by_commit(state))
        return NULL;
    const json_t *result = doc_get(state, "syncResult"), *holder = result ? result : doc_get(state, "operation.sync");
    const char *message = doc_str(state, "message");
    AUTO_FREE char *sources = sources_hash(holder);
    return json_pack("{s:o,s:s,s:o,s:b,s:b}", "revisions", revisions_of(holder), "sources", sources, "message",
                     doc_string((Str){message, strnlen(message, LONGEST_MESSAGE)}), "began",
                     json_array_size(doc_get(result, "resources")) > 0, "applied", has_applied(result));
}

bool failure_is_of(const json_t *failure, const json_t *holder)
{
    AUTO_FREE char *sources = sources_hash(holder);
    return failure && doc_is(failure, "sources", sources);
}

json_t *failure_of_present(const json_t *app)
{
    json_auto_t *failure = failure_standing(app_operation_state(app));
    json_auto_t *revisions = revisions_of(doc_get(app, "status.sync"));
    bool same = failure_is_of(failure, doc_get(app, "spec")) && json_equal(doc_get(failure, "revisions"), revisions);
    /* Synced after a sync that applied nothing means that the commit was taken back. After one that applied its objects
     * it means that they are still the ones in Git, as when the later commit was for another Application. */
    bool unchanged = doc_bool(failure, "applied") && app_sync_status(app) == SYNC_SYNCED;
    return same || unchanged ? MOVE(failure) : NULL;
}

void failure_pass_on(const json_t *failure, json_t *operation)
{
    json_auto_t *carried = carried_by(operation);
    if (!failure || carried || request_is_whole(sync_request_of(operation)))
        return;
    AUTO_FREE char *text = doc_dump(failure);
    json_t *info = json_array();
    json_array_extend(info, doc_get(operation, "info"));
    json_array_append_new(info, json_pack("{s:s,s:s}", "name", FAILURE_INFO, "value", text));
    doc_set_take(operation, "info", info);
}
