/* The failure of an Application's last whole sync. Pure; state is a status.operationState, and may be NULL.
 *
 * A new operation replaces the state of the last. A dry run or a person's sync of some objects mends nothing, so it
 * carries that failure along in its `info`. */
#pragma once

#include "base/doc.h"

/* A new object, or NULL if no failure stands. A terminated or paused sync has failed, and an overtaken one has not.
 *   revisions  what it was to sync
 *   sources    a hash, as sources may hold secrets: see failure_is_of
 *   message    its beginning
 *   began      whether it got as far as its first task
 *   applied    whether it wrote objects and none was refused, so that the Application may be Synced all the same */
json_t *failure_standing(const json_t *state);
/* holder has the "source" or "sources": a spec, or an entry of the history. */
bool failure_is_of(const json_t *failure, const json_t *holder);
/* The same for an Application's last sync, but only if that is about the manifests of its present status. Where it
 * cannot tell whether a later commit has changed them, the failure stands. */
json_t *failure_of_present(const json_t *app);
/* For a new operation, whose state replaces the one that had this failure. failure may be NULL. */
void failure_pass_on(const json_t *failure, json_t *operation);
