#include "model/operation.h"

#include "base/clock.h"

static const char *const phase_names[] = {"", "Running", "Terminating", "Succeeded", "Failed", "Error"};

const char *operation_phase_name(OperationPhase phase)
{
    return phase_names[phase];
}

OperationPhase operation_phase_parse(const char *name)
{
    for (size_t i = 0; i < COUNT(phase_names); i++)
        if (text_is(name, phase_names[i]))
            return (OperationPhase)i;
    return OPERATION_PENDING;
}

OperationPhase operation_phase(const json_t *state)
{
    return operation_phase_parse(doc_str(state, "phase"));
}

bool operation_is_under_way(const json_t *state)
{
    OperationPhase phase = operation_phase(state);
    return phase == OPERATION_RUNNING || phase == OPERATION_TERMINATING;
}

bool operation_awaits_retry(const json_t *state)
{
    return operation_phase(state) == OPERATION_RUNNING && doc_get(state, "finishedAt");
}

int64_t operation_started_s(const json_t *state)
{
    int64_t started_s;
    return time_parse(doc_str(state, "startedAt"), &started_s) ? started_s : 0;
}

SyncOptions sync_options_parse(const json_t *list)
{
    return (SyncOptions){
        .list = list,
        .create_namespace = doc_array_has(list, "CreateNamespace=true"),
        .apply_out_of_sync_only = doc_array_has(list, "ApplyOutOfSyncOnly=true"),
        .respect_ignore_differences = doc_array_has(list, "RespectIgnoreDifferences=true"),
        .fail_on_shared_resource = doc_array_has(list, "FailOnSharedResource=true"),
        .prune_last = doc_array_has(list, "PruneLast=true"),
        .migrate_from_client_side = !doc_array_has(list, "ClientSideApplyMigration=false"),
        .prune_propagation = doc_array_has(list, "PrunePropagationPolicy=background") ? "Background"
                             : doc_array_has(list, "PrunePropagationPolicy=orphan")   ? "Orphan"
                                                                                      : "Foreground",
    };
}

static const json_t *unless_empty(const json_t *array)
{
    return json_array_size(array) > 0 ? array : NULL;
}

SyncRequest sync_request_of(const json_t *operation)
{
    const json_t *sync = doc_get(operation, "sync");
    return (SyncRequest){
        .is_sync = sync != NULL,
        .automated = doc_bool(operation, "initiatedBy.automated"),
        .prune = doc_bool(sync, "prune"),
        .dry_run = doc_bool(sync, "dryRun"),
        .force = doc_bool(sync, "syncStrategy.apply.force") || doc_bool(sync, "syncStrategy.hook.force"),
        .skips_hooks = doc_get(sync, "syncStrategy.apply") != NULL,
        .retries_at_latest = doc_bool(operation, "retry.refresh"),
        .heal_count = MIN(MAX(doc_int(sync, "autoHealAttemptsCount"), 0), INT32_MAX),
        .selection = unless_empty(doc_get(sync, "resources")),
        .local_manifests = unless_empty(doc_get(sync, "manifests")),
        .options = sync_options_parse(doc_get(sync, "syncOptions")),
    };
}

SyncRequest operation_request(const json_t *state)
{
    return sync_request_of(doc_get(state, "operation"));
}
