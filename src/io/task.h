/* Tasks: coroutines on the I/O thread, so that work of many steps reads as plain sequential code.
 *
 * A task runs alone until it calls a function that waits; then other tasks and callbacks run, so shared state may have
 * changed when the wait returns. Only a task may wait. A stack is 1 MiB of address space, of which only what is touched
 * costs memory. Once a task is cancelled, every wait in it returns ERR_CANCELLED at once, and it must unwind. */
#pragma once

#include "base/error.h"

#define NO_TIMEOUT INT64_C(-1)

/* Ownership: the caller owns the handle and drops it, finished or not.
 * Start:     body first runs on a later turn of the loop, never inside task_start.
 * Cancel:    task_drop makes body unwind before it returns, so user may be freed next. A body that has not started
 *            never runs. A task may drop its own handle, which cancels it: do that last, as `task_drop(&self->task)`.
 */
typedef struct Task Task;
typedef void TaskBody(void *user);
Task *task_start(TaskBody *body, void *user);
void task_drop(Task **handle);
/* As task_drop, unless that would hold the loop until a pool thread lets go of the task's stack (see pool_run). Then it
 * returns false and keeps the handle: the task unwinds by itself when that work ends, and a later call succeeds. */
bool task_try_drop(Task **handle);
bool task_is_finished(const Task *task);

/* Tasks that nobody holds a handle to, such as one for each request. Valid when zeroed; must not move while in use.
 * Each body runs exactly once, if need be already cancelled, so it can own and free user. */
typedef struct {
    Task *first;
    size_t count;
} TaskGroup;
void task_spawn(TaskGroup *group, TaskBody *body, void *user);
/* Cancels them all, and returns when they have unwound. Not from one of them. */
void task_group_drop(TaskGroup *group);

/* Calls each(user, i) for every i below count, in at most limit tasks at once, and waits for all. */
MUST_USE Error *task_each(size_t count, size_t limit, void (*each)(void *user, size_t index), void *user);

bool task_is_cancelled(void);
/* False in a callback of the loop, which must not wait. */
bool task_is_current(void);
/* Tells the running task apart from all others but the helpers of its task_each. */
uint64_t task_family(void);
/* For io/pool.c: another thread uses the running task's stack, or has ceased to. */
void task_lend_stack(bool lent);
/* For long computations: lets everything else run first if this task has had the loop for 10 ms. Waits. */
MUST_USE Error *task_share_loop(void);
/* Waits. A delay of 0 lets everything else that is ready run first. */
MUST_USE Error *task_sleep(int64_t ms);
/* Waits until fd is readable, or writable. ERR_TIMEOUT after timeout_ms. */
MUST_USE Error *task_wait_fd(int fd, bool for_writing, int64_t timeout_ms);

/* Where tasks wait for something to happen; the bridge from a callback to a task. Valid when zeroed; must not move
 * while it has waiters. It remembers nothing, so wait in a loop:  while (!x->done) TRY(signal_wait(&x->changed, ...));
 * Woken tasks run on a later turn, and signal_wait does not touch the Signal again, so it may be freed once woken. */
typedef struct {
    struct Waiter *first, *last;
} Signal;
/* Waits. ERR_TIMEOUT after timeout_ms, unless that is NO_TIMEOUT. */
MUST_USE Error *signal_wait(Signal *signal, int64_t timeout_ms);
void signal_wake_all(Signal *signal);

/* A first-come, first-served semaphore:  Gate gate = {.limit = 4};  A limit of 0 admits all. */
typedef struct {
    size_t limit, inside, waiting;
    Signal queue;
} Gate;
/* Waits. On success the caller must leave:  TRY(gate_enter(g));  AUTO(gate_release) Gate *held = g; */
MUST_USE Error *gate_enter(Gate *gate);
void gate_leave(Gate *gate);
/* Leaves, if *gate is not NULL, and clears it. */
void gate_release(Gate **gate);
