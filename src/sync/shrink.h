/* Makes room in status.operationState, for an Application that etcd refuses as too large. Pure. */
#pragma once

#include "base/doc.h"

/* Takes out the least useful part that is left, and tells whether there was one. An operation under way keeps all that
 * it needs to resume, so a plan's pointers into it stay good. state may be NULL. */
bool operation_shrink(json_t *state);
