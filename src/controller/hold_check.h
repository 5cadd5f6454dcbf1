/* What a hold (model/hold.h) means for a pass. */
#pragma once

#include "compare/comparison.h"
#include "controller/pass.h"

/* Sets *out to what keeps the Application from syncing by itself, or to WAIT_NONE. It lifts the hold of a rollback
 * whose manifests have changed. With about_to_sync it asks the API server where the watch may be behind. A hold that
 * cannot be read counts as there. Waits. */
MUST_USE PassResult hold_check(Pass *pass, const Comparison *comparison, bool about_to_sync, Wait *out);
/* Before each step of an operation. A pause ends an automated sync that waits for its retry. When a rollback begins,
 * its hold learns what Git has at that moment. Waits. */
MUST_USE PassResult hold_check_operation(Pass *pass);
