/* Typed, read-only views of the parts of an Application. Pure. Pointers are borrowed from the JSON, and texts are never
 * NULL. */
#pragma once

#include "model/app.h"
#include "model/operation.h"

typedef enum { SYNC_UNKNOWN, SYNC_SYNCED, SYNC_OUT_OF_SYNC } SyncStatus;
const char *sync_status_name(SyncStatus status);
/* Of status.sync, or of an entry of status.resources. */
SyncStatus sync_status_of(const json_t *holder);
SyncStatus app_sync_status(const json_t *app);

typedef enum { REFRESH_NONE, REFRESH_NORMAL, REFRESH_HARD } RefreshRequest;
RefreshRequest app_refresh_request(const json_t *app);

typedef struct {
    bool automated; /* the next three are false without it */
    bool prune, self_heal, allow_empty;
    const json_t *options, *retry;
    const json_t *namespace_metadata; /* managedNamespaceMetadata */
} SyncPolicy;
SyncPolicy app_sync_policy(const json_t *app);

typedef struct {
    const char *url, *target, *path, *chart, *ref;
    bool is_git;
    bool names_its_type; /* by a helm, kustomize, directory or plugin block */
} SourceView;
SourceView source_view(const json_t *source);

const char *app_name(const json_t *app);
const char *app_namespace(const json_t *app);
const char *app_destination_namespace(const json_t *app);
/* The operation that is asked for or under way, or NULL. */
json_t *app_operation(const json_t *app);
/* The state of that operation, or else of the last; NULL if there was none. */
json_t *app_operation_state(const json_t *app);
/* status.resources, or NULL. */
json_t *app_resources(const json_t *app);
/* The message of the first condition of that type, or NULL. */
const char *app_condition(const json_t *app, const char *type);
/* The message of the condition that keeps the Application from being compared at all, or NULL. */
const char *app_spec_error(const json_t *app);
/* That, or else the message of a comparison that failed, or NULL. */
const char *app_comparison_error(const json_t *app);

/* New arrays, with one item for each source, from status.sync, a syncResult or an entry of the history. */
json_t *revisions_of(const json_t *holder);
json_t *sources_of(const json_t *holder);
/* Whether the last operation is of the sources and revisions that the status was compared with. */
bool app_operation_is_current(const json_t *app);
/* The last entry of status.history, which is the last whole sync that succeeded; or NULL. */
const json_t *app_last_deployment(const json_t *app);

/* A hash that differs after any edit of the Application but a request for a normal refresh. Never 0. */
uint64_t app_edit_mark(const json_t *app);
