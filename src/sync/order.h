/* The order of a plan's tasks. Private to src/sync. */
#pragma once

#include "sync/plan.h"

/* Settles each task's wave, and sorts by phase, wave, kind and name, with a Namespace or CRD before its first user. */
void sync_order(SyncPlan *plan);
