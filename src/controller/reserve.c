#include "controller/reserve.h"

/* Long enough for an answer from a cache. */
enum { LAPSE_MS = 10000 };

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

static void trim(void *reservation)
{
    reservation_trim(reservation);
}

Timer *reserve_lapse_timer(Pass *pass)
{
    Timer *timer = timer_new(trim, &pass->owned->reservation);
    timer_start(timer, LAPSE_MS);
    return timer;
}
