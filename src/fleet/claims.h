/* Which Applications want an object: an index from the hash of an object to its claimants.
 * A collision of hashes can only keep an object from being deleted. */
#pragma once

#include "live/live.h"

typedef struct Claims Claims;
/* All that one claimant wants. */
typedef struct ClaimSet ClaimSet;

/* on_shared is told of each other claimant of an object that a set gains or loses. It must not use the index. */
Claims *claims_new(void (*on_shared)(void *user, const void *claimant), void *user);
/* After every set has been emptied. */
void claims_drop(Claims **handle);

/* Makes *set, which starts as NULL, hold the objects of `resources` (a status.resources, or NULL) that are wanted. */
void claims_replace(Claims *claims, ClaimSet **set, const void *claimant, uint64_t cluster, const json_t *resources);

/* A claimant other than `except`, or NULL: of that object; and of any object in that container, which is
 * a namespace or the "group/Kind" of a CRD. */
const void *claims_find(const Claims *claims, uint64_t cluster, LiveKey key, const void *except);
const void *claims_find_in(const Claims *claims, uint64_t cluster, const char *container, const void *except);

/* Whether an entry of status.resources is an object that its Application wants. */
bool resource_is_wanted(const json_t *resource);
