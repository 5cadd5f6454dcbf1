/* The resource tree and the diffs: status.summary, the orphan warning, and the Redis entries behind Argo CD's UI. */
#pragma once

#include "compare/compare.h"
#include "controller/pass.h"

/* The tree. resources is status.resources. Does nothing if the comparison is as it was. Waits. */
MUST_USE Error *publish_comparison(Pass *pass, const Comparison *comparison, const json_t *resources);
/* After that, the diffs, unless they are large and can be left to a later pass. Waits. */
MUST_USE Error *publish_diffs(Pass *pass, const Comparison *comparison, bool sync_starts);
/* Waits. */
MUST_USE Error *publish_tree(Pass *pass, const json_t *resources);
/* For an Application whose spec is invalid. */
void publish_nothing(Pass *pass);
/* argocd-server asks for a refresh when it misses an entry in Redis. If one is gone, the next comparison puts it, and
 * the Application is no longer known to be synced. Waits. */
MUST_USE Error *publish_check(Pass *pass);
/* Redis has lost the Application's entries. */
void publish_forget(Owned *owned);
