/* A few threads for blocking and CPU-heavy work. */
#pragma once

#include "base/error.h"

/* Runs work(user) on a pool thread, waits, and returns its result. work may borrow the caller's stack, but must touch
 * nothing that the I/O thread may use meanwhile: no task, timer, metric or shared jansson value. Cancelling the task
 * withdraws work that has not started. Work that has is finished first, and task_drop blocks the loop until then: so
 * drop such a task with task_try_drop, or use pool_run_owned. */
MUST_USE Error *pool_run(Error *(*work)(void *user), void *user);

/* The same for work that borrows nothing, so that cancelling never waits for it. With ERR_CANCELLED, the pool has taken
 * user over, and calls release(user) on the I/O thread once no thread needs it. Otherwise user is still the caller's.
 */
MUST_USE Error *pool_run_owned(Error *(*work)(void *user), void *user, void (*release)(void *user));

/* Ends the threads. The next pool_run starts new ones. */
void pool_stop(void);
