/* A timer is set again and again, and its lateness is the delay. */
#include "io/loop_delay.h"

#include <signal.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "io/loop.h"

enum { PERIOD_MS = 100 };

struct LoopDelay {
    Timer *timer;
    int64_t due_ms, worst_ms;
};

static Metric delays = {"flotilla_loop_delay_seconds", "How late the event loop ran a timer that is due every 100 ms.",
                        METRIC_HISTOGRAM, .bounds = {0.01, 0.05, 0.25, 1, 5}};
static Metric worst = {"flotilla_loop_max_delay_seconds", "The longest such delay since the process started.",
                       METRIC_GAUGE};

/* Time for which the process was stopped is not the loop's doing. */
static volatile sig_atomic_t was_stopped;

static void on_continued(int number)
{
    (void)number;
    was_stopped = 1;
}

static void measure(void *user)
{
    LoopDelay *delay = user;
    int64_t now = clock_ms(), late_ms = was_stopped ? 0 : MAX(now - delay->due_ms, 0);
    was_stopped = 0;
    delay->worst_ms = MAX(delay->worst_ms, late_ms);
    metric_observe(&delays, (double)late_ms / SECOND_MS, NULL);
    metric_set(&worst, (double)delay->worst_ms / SECOND_MS, NULL);
    delay->due_ms = now + PERIOD_MS;
    timer_start(delay->timer, PERIOD_MS);
}

LoopDelay *loop_delay_start(void)
{
    sigaction(SIGCONT, &(struct sigaction){.sa_handler = on_continued, .sa_flags = SA_RESTART}, NULL);
    LoopDelay *delay = NEW(LoopDelay);
    *delay = (LoopDelay){timer_new(measure, delay), clock_ms()};
    measure(delay);
    return delay;
}

void loop_delay_drop(LoopDelay **delay)
{
    if (*delay)
        timer_drop(&(*delay)->timer);
    mem_drop(delay);
}
