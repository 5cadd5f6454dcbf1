/* Which objects each Application wants, read from every Application's status.resources, whichever shard wrote it.
 * This is how shards agree, without talking, that an object is shared or is moving between Applications. */
#pragma once

#include "controller/state.h"

/* Takes in a new version of an Application, and wakes the others that want the same objects. */
void claims_note(AppEntry *entry, const json_t *app);
void claims_forget(AppEntry *entry);
/* The Application renders the same at these revisions, so its claims hold there too. */
void claims_extend(AppEntry *entry, const json_t *revisions);
/* An Application other than the entry that wants this object of the entry's cluster, or NULL. */
const AppEntry *claims_other(const AppEntry *entry, LiveKey key);
void claims_drop(ClaimIndex *index);
