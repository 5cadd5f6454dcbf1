/* A few threads for blocking and CPU-heavy work. */
#pragma once

#include "base/error.h"

/* Runs work(user) on a pool thread, waits, and returns its result. work may borrow the caller's stack, but must touch
 * nothing that the I/O thread may use meanwhile: no task, timer, metric or shared jansson value. Cancelling the task
 * withdraws work that has not started; work that has is finished first, with the loop blocked, so keep it bounded. */
MUST_USE Error *pool_run(Error *(*work)(void *user), void *user);

/* Ends the threads. The next pool_run starts new ones. */
void pool_stop(void);
