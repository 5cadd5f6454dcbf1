/* Stages the operation, or the SyncError, that the automated sync policy calls for, unless a hold or a dependency is
 * in the way. */
#pragma once

#include "compare/verdict.h"
#include "controller/pass.h"

/* Waits, for the deletion policy, for holds, and for the manifests of other revisions. */
MUST_USE PassResult autosync_stage(Pass *pass, const Comparison *comparison, const Verdict *verdict);
