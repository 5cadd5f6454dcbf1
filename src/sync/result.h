/* The entries of operationState.syncResult.resources. Pure.
 *
 * An entry with neither a status nor a hookPhase is an intent: the task is about to act, and that was stored first.
 * Argo CD reads such an entry as a pending task, so either engine can resume the other's operation. */
#pragma once

#include "sync/plan.h"

/* Ties each task to the entry it already has. */
void sync_load_results(SyncPlan *plan);
/* Sets the task's entry, adding it if need be. An empty message keeps the last one. */
void sync_record(SyncPlan *plan, SyncTask *task, ResultCode code, OperationPhase progress, const char *message);
void sync_record_intent(SyncPlan *plan, SyncTask *task);
bool sync_has_intent(const SyncTask *task);
bool sync_result_is_intent(const json_t *result);
const char *sync_task_message(const SyncTask *task);
/* Whether the attempt has any entry yet. */
bool sync_has_started(const SyncPlan *plan);
