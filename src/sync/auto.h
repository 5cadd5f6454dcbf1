/* Whether an Application should sync by itself now. Pure. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The wait between one self-heal and the next. With initial_ms 0 it is always fixed_ms. */
typedef struct {
    int64_t initial_ms;
    int64_t factor;
    int64_t cap_ms;
    int64_t fixed_ms;
} SelfHealBackoff;
#define SELF_HEAL_BACKOFF_DEFAULT                         \
    {                                                     \
        .initial_ms = 2000, .factor = 3, .cap_ms = 300000 \
    }

typedef struct {
    const json_t *app;         /* for its spec, .operation, deletionTimestamp and status.operationState */
    const json_t *project;     /* effective; NULL skips the sync windows */
    const json_t *sync;        /* status.sync as just compared: status, and revision or revisions */
    const json_t *resources;   /* status.resources as just compared */
    bool revision_unchanged;   /* manifest-generate-paths found nothing relevant in the new revision */
    bool manifests_unchanged;  /* since the cluster last had them, whatever the revision is now */
    const json_t *owed_prunes; /* those of `resources` that an earlier sync had to leave, and that may go now */
    bool failed_before;        /* the last whole sync was of this revision, and failed or was terminated */
    bool has_dependencies;
    SelfHealBackoff backoff;
    int64_t now_ms; /* Unix time */
} AutoSyncInput;

typedef enum {
    AUTO_SYNC_NOTHING, /* clear SyncError */
    AUTO_SYNC_BLOCKED, /* by a sync window: leave SyncError as it is; decide again after wait_ms, unless 0 */
    AUTO_SYNC_ERROR,   /* set SyncError to `reason` */
    AUTO_SYNC_WAIT,    /* self-heal backoff: clear SyncError, and decide again after wait_ms */
    AUTO_SYNC_START,   /* clear SyncError, set .operation, and emit OperationStarted with `reason` */
} AutoSyncVerdict;

typedef struct {
    AutoSyncVerdict verdict;
    char *reason; /* one sentence for people; never NULL */
    int64_t wait_ms;
    json_t *operation; /* for AUTO_SYNC_START */
    bool is_self_heal; /* for that and AUTO_SYNC_WAIT */
    bool is_repeat;    /* a whole sync of this revision has run already */
} AutoSync;

AutoSync auto_sync_decide(const AutoSyncInput *in);
void auto_sync_drop(AutoSync *decision);
