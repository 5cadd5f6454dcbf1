/* Brings an Application's status up to date, and starts an automated sync if one is due. Both only stage. */
#pragma once

#include "controller/pass.h"

/* With poll, reconciledAt moves even if nothing else does. Waits. */
MUST_USE PassResult refresh_app(Pass *pass, bool poll);
/* For an Application that is known to be synced, and whose manifests are the same at these revisions. */
void refresh_confirm(Pass *pass, const json_t *revisions);
