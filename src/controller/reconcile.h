/* The order of work in one pass. */
#pragma once

#include "controller/state.h"

/* Does what the owned Application's `wanted` asks for. What is left undone stays wanted. Waits. */
MUST_USE Error *reconcile(AppEntry *entry);

/* The error with which a pass ends early because it needs something that is on its way. Whoever brings that wakes the
 * Application. The text completes "waiting for". */
ERROR_RESULT Error *reconcile_postpone(Pass *pass, const char *format, ...) PRINTF_LIKE(2, 3);
