/* Flotilla does not expand ApplicationSets. This warns, once for each, of those that nothing else expands either.
 * One shard lists them now and then. It says nothing if there is no CRD for them, or it may not list them. */
#pragma once

#include "controller/ownership.h"

/* Returns when its task is cancelled. Not in shadow mode. */
void unexpanded_sets_look_out(const Services *services, const Ownership *ownership);
