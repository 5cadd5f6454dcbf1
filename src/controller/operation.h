/* The frame around a sync step: starting and resuming, the comparison that it works from, retries and the end. */
#pragma once

#include "controller/pass.h"

/* Takes the next step of pass->app's .operation, starting it if need be. When it has ended, .operation is gone and
 * pass->ended_operation is set. Waits. */
MUST_USE PassResult operation_step(Pass *pass);
