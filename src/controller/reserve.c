#include "controller/reserve.h"

/* Long enough for an answer from a cache. */
enum { SLOW_MS = 10000 };

typedef struct {
    Timer *timer;
    Reservation *reservation;
} Stopwatch;

static void on_slow(void *user)
{
    Stopwatch *stopwatch = user;
    timer_start(stopwatch->timer, SLOW_MS);
    reservation_note_slow(stopwatch->reservation);
}

static void release_stopwatch(void *stopwatch)
{
    timer_drop(&((Stopwatch *)stopwatch)->timer);
}

static size_t in_mib(size_t bytes)
{
    return (bytes + MIB - 1) / MIB;
}

PassResult reserve_outcome(Pass *pass)
{
    size_t wanted = pass->owned->reservation.wanted;
    if (wanted == 0)
        return pass_result(NULL);
    return pass_wait(WAIT_MEMORY, arena_printf(&pass->arena, "it needs %zuMi, and the controller's limit is %zuMi",
                                               in_mib(wanted), in_mib((size_t)pass->options->memory_limit)));
}

PassResult reserve_for_application(Pass *pass)
{
    Stopwatch *stopwatch = ARENA_NEW(&pass->arena, Stopwatch, 1);
    *stopwatch = (Stopwatch){timer_new(on_slow, stopwatch), &pass->owned->reservation};
    arena_defer(&pass->arena, release_stopwatch, stopwatch);
    timer_start(stopwatch->timer, SLOW_MS);
    reservation_grow(&pass->owned->reservation, cost_of_application(str_of(apps_kept_text(pass->owned->app)).len));
    return reserve_outcome(pass);
}

static Error *refusal(void)
{
    return error_new(ERR_UNAVAILABLE, "the controller has no memory to spare now");
}

bool reserve_can_fit(const Pass *pass, size_t cost)
{
    return cost <= pass_budget_state(pass->services->pass_budget)->one_pass;
}

Error *reserve_for_manifests(Pass *pass, size_t cost)
{
    if (!reserve_can_fit(pass, cost))
        return error_new(ERR_TOO_LARGE,
                         "the manifests are too large for the controller's memory limit of %zuMi: split the "
                         "Application, or raise the container's memory limit, and --memory-limit if it is set, so that "
                         "the controller has at least %zuMi",
                         in_mib((size_t)pass->options->memory_limit), in_mib(limit_for_pass(cost)));
    return reservation_grow(&pass->owned->reservation, cost) ? NULL : refusal();
}

Error *reserve_ahead(Pass *pass, size_t cost)
{
    return reservation_expect(&pass->owned->reservation, cost) ? NULL : refusal();
}
