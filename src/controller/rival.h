/* The guard against acting at the same time as Argo CD's own controller. */
#pragma once

#include "controller/state.h"

/* Looks at an Application's managedFields. A write by Argo CD's controller since the version that we `knew` makes the
 * shard stand still, until two poll periods have passed without another. */
void rival_note(AppEntry *entry, Str text, bool knew);
/* The callback of controller->rival_timer. */
void rival_on_quiet(void *user);
