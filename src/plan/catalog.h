/* Finds Argo CD's own objects: in the two commits, in --applications and in the cluster. */
#pragma once

#include "plan/context.h"

/* Sets both sides' snapshot, files, given and settings, and the context's secrets and clusters. A file that says which
 * Applications there are has "listed": true. Waits. */
MUST_USE Error *catalog_load(PlanContext *context);
