/* PreDelete and PostDelete hooks. Both functions do what can be done now, set *done once nothing is left, and wait. */
#pragma once

#include "compare/compare.h"
#include "controller/pass.h"
#include "sync/hook.h"

/* Creates the hooks of that type, and is done when all have ended well. One that failed is deleted, to be tried again.
 * hooks is an array of manifests. */
MUST_USE Error *delete_hooks_run(Pass *pass, const Writer *writer, const json_t *hooks, HookType type, bool *done);
/* Deletes the live hooks of that type whose policy says so. */
MUST_USE Error *delete_hooks_clear(Pass *pass, const Writer *writer, const Comparison *tracked, HookType type,
                                   bool *done);
