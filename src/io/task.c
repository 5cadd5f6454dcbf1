/* Each task has one timer, which serves both to time a wait out and to schedule the task: a woken task runs after the
 * loop has next polled, so tasks that keep waking each other cannot starve the sockets. Cancelling resumes the task on
 * the spot, nested inside the canceller, and it cannot suspend again. */
#include "io/task.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "io/fiber.h"
#include "io/loop.h"

struct Task {
    TaskBody *body;
    void *user;
    Fiber *fiber;
    Timer *wakeup;
    TaskGroup *group;
    Task *previous, *next; /* in the group */
    bool running;          /* on the chain of resumed tasks */
    bool finished, cancelled, unowned, stack_is_lent;
    uint64_t family;
    int64_t resumed_ms;
};

typedef struct Waiter {
    Task *task;
    struct Waiter *previous, *next;
    bool woken;
} Waiter;

static Task *current;

static Error *cancelled(void)
{
    return error_new(ERR_CANCELLED, "cancelled");
}

static void group_unlink(Task *task)
{
    if (!task->group)
        return;
    *(task->previous ? &task->previous->next : &task->group->first) = task->next;
    if (task->next)
        task->next->previous = task->previous;
    task->group->count--;
    task->group = NULL;
}

static void task_finish(Task *task)
{
    task->finished = true;
    group_unlink(task);
    fiber_drop(&task->fiber);
    timer_drop(&task->wakeup);
    if (task->unowned)
        free(task);
}

static void task_main(void *user)
{
    Task *task = user;
    task->body(task->user);
    task->finished = true;
}

static void task_resume(void *user)
{
    Task *task = user, *outer = current;
    timer_stop(task->wakeup);
    if (!task->fiber)
        task->fiber = fiber_new(task_main, task);
    current = task;
    task->running = true;
    task->resumed_ms = clock_ms();
    fiber_resume(task->fiber);
    task->running = false;
    current = outer;
    if (task->finished)
        task_finish(task);
}

Task *task_start(TaskBody *body, void *user)
{
    static uint64_t started;
    Task *task = NEW(Task);
    *task = (Task){.body = body, .user = user, .wakeup = timer_new(task_resume, task), .family = ++started};
    timer_start(task->wakeup, 0);
    return task;
}

void task_drop(Task **handle)
{
    Task *task = MOVE(*handle);
    if (!task)
        return;
    task->cancelled = task->unowned = true;
    if (task->running)
        return;
    if (task->fiber)
        task_resume(task);
    else
        task_finish(task);
}

bool task_try_drop(Task **handle)
{
    if (*handle && (*handle)->stack_is_lent) {
        (*handle)->cancelled = true;
        return false;
    }
    task_drop(handle);
    return true;
}

bool task_is_finished(const Task *task)
{
    return task->finished;
}

void task_spawn(TaskGroup *group, TaskBody *body, void *user)
{
    Task *task = task_start(body, user);
    task->unowned = true;
    task->group = group;
    task->next = group->first;
    if (task->next)
        task->next->previous = task;
    group->first = task;
    group->count++;
}

void task_group_drop(TaskGroup *group)
{
    while (group->first) {
        Task *task = group->first;
        group_unlink(task);
        task->cancelled = true;
        if (!task->running)
            task_resume(task);
    }
}

bool task_is_cancelled(void)
{
    return current && current->cancelled;
}

bool task_is_current(void)
{
    return current != NULL;
}

uint64_t task_family(void)
{
    return current ? current->family : 0;
}

void task_lend_stack(bool lent)
{
    current->stack_is_lent = lent;
}

/* Suspends the running task until its timer fires or it is cancelled. */
static void task_suspend(int64_t timeout_ms)
{
    if (!current) {
        fputs("flotilla: a wait outside any task\n", stderr);
        abort();
    }
    if (current->cancelled)
        return;
    if (timeout_ms != NO_TIMEOUT)
        timer_start(current->wakeup, timeout_ms);
    fiber_yield(current->fiber);
}

Error *task_sleep(int64_t ms)
{
    task_suspend(MAX(ms, 0));
    return task_is_cancelled() ? cancelled() : NULL;
}

Error *task_share_loop(void)
{
    enum { TURN_MS = 10 };
    if (current && task_is_cancelled())
        return cancelled();
    return current && clock_ms() - current->resumed_ms >= TURN_MS ? task_sleep(0) : NULL;
}

static void waiter_unlink(Signal *signal, Waiter *waiter)
{
    *(waiter->previous ? &waiter->previous->next : &signal->first) = waiter->next;
    *(waiter->next ? &waiter->next->previous : &signal->last) = waiter->previous;
}

/* Tells whether the signal woke us, which may be so although we were then cancelled. */
static bool wait_in_line(Signal *signal, int64_t timeout_ms)
{
    Waiter waiter = {.task = current, .previous = signal->last};
    *(signal->last ? &signal->last->next : &signal->first) = &waiter;
    signal->last = &waiter;
    task_suspend(timeout_ms);
    if (!waiter.woken)
        waiter_unlink(signal, &waiter);
    return waiter.woken; // NOLINT(clang-analyzer-core.StackAddressEscape): waking unlinked it
}

Error *signal_wait(Signal *signal, int64_t timeout_ms)
{
    bool woken = wait_in_line(signal, timeout_ms);
    if (task_is_cancelled())
        return cancelled();
    return woken ? NULL : error_new(ERR_TIMEOUT, "timed out after %s", duration_format(timeout_ms).text);
}

static bool signal_wake_one(Signal *signal)
{
    Waiter *waiter = signal->first;
    if (!waiter)
        return false;
    waiter_unlink(signal, waiter);
    waiter->woken = true;
    timer_start(waiter->task->wakeup, 0);
    return true;
}

void signal_wake_all(Signal *signal)
{
    while (signal_wake_one(signal))
        continue;
}

static void on_fd_ready(evutil_socket_t fd, short what, void *user)
{
    (void)fd, (void)what;
    signal_wake_all(user);
}

Error *task_wait_fd(int fd, bool for_writing, int64_t timeout_ms)
{
    Signal ready = {0};
    struct event *event = event_new(loop_base(), fd, for_writing ? EV_WRITE : EV_READ, on_fd_ready, &ready);
    Error *err = event_add(event, NULL) == 0 ? signal_wait(&ready, timeout_ms) : error_errno("watching a descriptor");
    event_free(event);
    return err;
}

typedef struct {
    size_t next, count, active;
    void (*each)(void *user, size_t index);
    void *user;
    Signal idle;
} Each;

static void each_worker(void *user)
{
    Each *work = user;
    while (work->next < work->count && !task_is_cancelled())
        work->each(work->user, work->next++);
    if (--work->active == 0)
        signal_wake_all(&work->idle);
}

Error *task_each(size_t count, size_t limit, void (*each)(void *user, size_t index), void *user)
{
    Each work = {.count = count, .active = 1, .each = each, .user = user};
    AUTO(task_group_drop) TaskGroup helpers = {0};
    for (; work.active < MIN(count, limit); work.active++) {
        task_spawn(&helpers, each_worker, &work);
        helpers.first->family = task_family();
    }
    each_worker(&work);
    while (work.active > 0)
        TRY(signal_wait(&work.idle, NO_TIMEOUT));
    return task_is_cancelled() ? cancelled() : NULL;
}

static bool gate_has_room(const Gate *gate)
{
    return gate->limit == 0 || gate->inside < gate->limit;
}

/* A place is handed to the waiter as it is woken, so that nobody can overtake it before it runs. */
static void gate_admit(Gate *gate)
{
    while (gate_has_room(gate) && signal_wake_one(&gate->queue)) {
        gate->waiting--;
        gate->inside++;
    }
}

Error *gate_enter(Gate *gate)
{
    if (task_is_cancelled())
        return cancelled();
    if (!gate->queue.first && gate_has_room(gate)) {
        gate->inside++;
        return NULL;
    }
    gate->waiting++;
    if (!wait_in_line(&gate->queue, NO_TIMEOUT))
        gate->waiting--;
    else if (task_is_cancelled())
        gate_leave(gate);
    return task_is_cancelled() ? cancelled() : NULL;
}

void gate_leave(Gate *gate)
{
    gate->inside--;
    gate_admit(gate);
}

void gate_release(Gate **gate)
{
    if (*gate)
        gate_leave(MOVE(*gate));
}
