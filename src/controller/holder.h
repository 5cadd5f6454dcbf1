/* An operation names, in operation.info, the shard that runs it and the slot that it ran under.
 *
 * The placement table keeps two shards from acting on one slot. It cannot help when an Application's key changes, as
 * with its Project under --shard-by project: the new slot's owner may hear of that before the old one does. So the new
 * owner waits until the old one has removed its name, or is dead. */
#pragma once

#include "controller/state.h"

void holder_note(AppEntry *entry, const json_t *app);
/* Stages our name on the operation, and stores it if another shard had begun the work. Postpones the pass while that
 * shard may still be at it. Waits. */
MUST_USE Error *holder_acquire(Pass *pass);
/* For an Application that we do not own: removes our name in the background, if its new owner is waiting for that. */
void holder_release(AppEntry *entry);
