/* Stages the operation, or the SyncError, that the automated sync policy calls for. */
#pragma once

#include "compare/verdict.h"
#include "controller/pass.h"

/* Waits, for the deletion policy and if manifest-generate-paths must be consulted. */
MUST_USE Error *autosync_stage(Pass *pass, const Comparison *comparison, const Verdict *verdict);
