/* Typed, read-only views of a sync operation and of sync options. Pure. Pointers are borrowed from the JSON. */
#pragma once

#include "base/doc.h"

/* Of an operation, and of each of its tasks. */
typedef enum {
    OPERATION_PENDING,
    OPERATION_RUNNING,
    OPERATION_TERMINATING,
    OPERATION_SUCCEEDED,
    OPERATION_FAILED,
    OPERATION_ERROR,
} OperationPhase;

const char *operation_phase_name(OperationPhase phase);
OperationPhase operation_phase_parse(const char *name);
static inline bool operation_phase_is_final(OperationPhase phase)
{
    return phase >= OPERATION_SUCCEEDED;
}

/* state is a status.operationState, and may be NULL. */
OperationPhase operation_phase(const json_t *state);
bool operation_is_under_way(const json_t *state);
/* Between a failed attempt and its retry. */
bool operation_awaits_retry(const json_t *state);
int64_t operation_started_s(const json_t *state);

/* The options of a syncOptions array that hold for the whole operation. sync/hook.h reads those of one object. */
typedef struct {
    const json_t *list;
    bool create_namespace, apply_out_of_sync_only, respect_ignore_differences, fail_on_shared_resource, prune_last;
    bool migrate_from_client_side;
    const char *prune_propagation; /* Foreground, Background or Orphan */
} SyncOptions;
SyncOptions sync_options_parse(const json_t *list);

/* What an operation asks for. */
typedef struct {
    bool is_sync; /* there is no other kind of operation, but the field is optional */
    bool automated, prune, dry_run, force;
    bool skips_hooks;              /* by its strategy */
    bool retries_at_latest;        /* a retry moves on to the latest revision */
    int64_t heal_count;            /* above 0 for a self-heal */
    const json_t *selection;       /* the only objects to sync, or NULL */
    const json_t *local_manifests; /* array of strings to sync in place of a render, or NULL */
    SyncOptions options;
} SyncRequest;
/* operation is an Application's .operation, or the copy in its state. */
SyncRequest sync_request_of(const json_t *operation);
SyncRequest operation_request(const json_t *state);
/* Neither a dry run nor a person's sync of some objects. An automated sync is partial only after a whole one. */
static inline bool request_is_whole(SyncRequest request)
{
    return !request.dry_run && (request.automated || !request.selection);
}
