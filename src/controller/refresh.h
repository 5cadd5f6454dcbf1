/* Brings an Application's status up to date, and starts an automated sync if one is due. Both only stage. */
#pragma once

#include "controller/state.h"

/* With poll, reconciledAt moves even if nothing else does. Waits. */
MUST_USE Error *refresh_app(Pass *pass, bool poll);
/* Only the tree and what follows from it. Waits. */
MUST_USE Error *refresh_tree(Pass *pass);
/* argocd-server asks for a refresh when it misses an entry in Redis. If one is gone, the next comparison puts it.
 * Waits. */
MUST_USE Error *refresh_check_published(Pass *pass);
