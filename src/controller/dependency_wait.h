/* Makes a sync or a deletion wait for other Applications, as fleet/dependencies.h orders them. The Application is woken
 * when the answer may have changed. Nothing here waits. */
#pragma once

#include "compare/comparison.h"
#include "controller/pass.h"

/* Lives in the pass's arena. */
typedef struct {
    Wait wait;         /* WAIT_NONE if a sync may start, or if none wants to */
    const char *fault; /* for a condition; or NULL */
} DependencyAnswer;

/* For each refresh. With wants_sync, the manifests of the comparison are about to be synced for the first time. */
DependencyAnswer dependency_wait_for_sync(Pass *pass, const Comparison *comparison, bool wants_sync);
/* WAIT_NONE if the deletion may go on. */
Wait dependency_wait_for_deletion(Pass *pass);
