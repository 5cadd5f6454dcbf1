/* What the files that delete an Application share. The entry point, deletion_step, is in pass.h. Everything waits. */
#pragma once

#include "apply/writer.h"
#include "compare/compare.h"
#include "controller/pass.h"
#include "sync/hook.h"

/* Does what can be done now, and sets *done once nothing is left. */
typedef Error *DeletionStage(const Writer *writer, HookType type, bool *done);

/* Creates the hooks of that type, and is done when all have ended well. One that failed is deleted, to be tried again.
 */
DeletionStage deletion_run_hooks;
/* Deletes the hooks of that type whose policy says so. */
DeletionStage deletion_clear_hooks;

/* A comparison that is complete, or an error. */
MUST_USE Error *deletion_compare(Pass *pass, CompareMode mode, Comparison **out);
