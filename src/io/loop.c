#include "io/loop.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/task.h"

static struct event_base *base;

static struct {
    struct event *watchers[2];
    bool requested;
    Signal arrived;
} stop;

struct event_base *loop_base(void)
{
    if (!base) {
        signal(SIGPIPE, SIG_IGN);
        struct event_config *config = event_config_new();
        /* The default clock is coarse and cached, so timers would fire before clock_ms() says that they are due. */
        event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
        base = event_base_new_with_config(config);
        event_config_free(config);
        if (!base)
            abort();
    }
    return base;
}

typedef struct {
    Error *(*body)(void *user);
    void *user;
    Error *result;
} MainTask;

static void run_main(void *user)
{
    MainTask *call = user;
    call->result = call->body(call->user);
    event_base_loopbreak(base);
}

Error *loop_main(Error *(*body)(void *user), void *user)
{
    MainTask call = {.body = body, .user = user};
    AUTO(task_drop) Task *task = task_start(run_main, &call);
    while (!task_is_finished(task))
        event_base_loop(loop_base(), EVLOOP_NO_EXIT_ON_EMPTY);
    return call.result;
}

static void on_stop_signal(evutil_socket_t number, short what, void *user)
{
    (void)what, (void)user;
    static bool signalled;
    if (signalled)
        _exit(128 + number);
    signalled = true;
    loop_request_stop();
}

void loop_catch_stop(void)
{
    static const int numbers[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (!stop.watchers[i]) {
            stop.watchers[i] = evsignal_new(loop_base(), numbers[i], on_stop_signal, NULL);
            event_add(stop.watchers[i], NULL);
        }
}

void loop_request_stop(void)
{
    stop.requested = true;
    signal_wake_all(&stop.arrived);
}

void loop_wait_for_stop(void)
{
    loop_catch_stop();
    while (!stop.requested && !error_discard(signal_wait(&stop.arrived, NO_TIMEOUT)))
        continue;
}

struct Timer {
    struct event *event;
    void (*fire)(void *user);
    void *user;
    int64_t due_ms; /* 0: not pending */
};

static void on_timer(evutil_socket_t fd, short what, void *user)
{
    (void)fd, (void)what;
    Timer *timer = user;
    timer->due_ms = 0;
    timer->fire(timer->user);
}

Timer *timer_new(void (*fire)(void *user), void *user)
{
    Timer *timer = NEW(Timer);
    *timer = (Timer){.event = evtimer_new(loop_base(), on_timer, timer), .fire = fire, .user = user};
    return timer;
}

void timer_start(Timer *timer, int64_t delay_ms)
{
    delay_ms = MIN(MAX(delay_ms, 0), HOUR_MS * 24 * 3650);
    timer->due_ms = clock_ms() + delay_ms;
    event_add(timer->event, &(struct timeval){.tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000});
}

void timer_start_by(Timer *timer, int64_t delay_ms)
{
    if (!timer_is_pending(timer) || delay_ms < timer->due_ms - clock_ms())
        timer_start(timer, delay_ms);
}

void timer_stop(Timer *timer)
{
    timer->due_ms = 0;
    event_del(timer->event);
}

bool timer_is_pending(const Timer *timer)
{
    return timer->due_ms != 0;
}

void timer_drop(Timer **timer)
{
    if (*timer)
        event_free((*timer)->event);
    mem_drop(timer);
}
