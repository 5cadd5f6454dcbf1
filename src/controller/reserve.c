#include "controller/reserve.h"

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

Error *reserve_refusal(void)
{
    return error_new(ERR_UNAVAILABLE, "the controller has no memory to spare now");
}

Error *reserve_for_manifests(Pass *pass, size_t cost)
{
    const PassBudgetState *state = pass_budget_state(pass->services->pass_budget);
    if (cost > state->one_pass)
        return error_new(ERR_TOO_LARGE,
                         "the manifests are too large for the controller's memory limit of %zuMi: split the "
                         "Application, or raise the container's memory limit, and --memory-limit if it is set, so that "
                         "the controller has at least %zuMi",
                         in_mib(state->limit), in_mib(limit_for_pass(cost)));
    return reservation_grow(&pass->owned->reservation, cost) ? NULL : reserve_refusal();
}
