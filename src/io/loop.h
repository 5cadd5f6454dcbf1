/* The process's one event loop, and its timers. Everything here belongs to the I/O thread, which is the main thread. */
#pragma once

#include "base/error.h"

struct event_base;
/* Created at first use. */
struct event_base *loop_base(void);

/* Runs body as a task, and the loop until body returns. Commands and tests start here. */
MUST_USE Error *loop_main(Error *(*body)(void *user), void *user);

/* Waits for SIGINT or SIGTERM, which until the first call keep their default action. A second one ends the process. */
void loop_wait_for_stop(void);
/* Takes over those signals now, so that one that arrives before the wait is remembered. */
void loop_catch_stop(void);
/* Ends that wait as a signal would. */
void loop_request_stop(void);

/* A one-shot timer. Its callback is outside any task, so it must not wait; it may restart or drop the timer. */
typedef struct Timer Timer;
Timer *timer_new(void (*fire)(void *user), void *user);
/* Replaces any earlier time. A delay of 0 fires on the loop's next turn. */
void timer_start(Timer *timer, int64_t delay_ms);
/* As timer_start, but never postpones a pending timer. */
void timer_start_by(Timer *timer, int64_t delay_ms);
void timer_stop(Timer *timer);
bool timer_is_pending(const Timer *timer);
void timer_drop(Timer **timer);
