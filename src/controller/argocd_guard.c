#include "controller/argocd_guard.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "io/loop.h"

#define DEFAULT_POLL_MS (2 * MINUTE_MS)

struct ArgoCdGuard {
    int64_t quiet_ms;
    void (*on_resume)(void *user);
    void *user;
    Timer *timer;
    char *problem;
};

static void on_quiet(void *user)
{
    ArgoCdGuard *guard = user;
    free(MOVE(guard->problem));
    log_warn("resuming: Argo CD's application controller has stopped writing");
    guard->on_resume(guard->user);
}

ArgoCdGuard *argocd_guard_new(int64_t poll_ms, void (*on_resume)(void *user), void *user)
{
    ArgoCdGuard *guard = NEW(ArgoCdGuard);
    *guard = (ArgoCdGuard){2 * (poll_ms > 0 ? poll_ms : DEFAULT_POLL_MS), on_resume, user, timer_new(on_quiet, guard)};
    return guard;
}

void argocd_guard_drop(ArgoCdGuard **handle)
{
    if (!*handle)
        return;
    timer_drop(&(*handle)->timer);
    free((*handle)->problem);
    mem_drop(handle);
}

void argocd_guard_note_write(ArgoCdGuard *guard, const char *app_key)
{
    timer_start(guard->timer, guard->quiet_ms);
    if (guard->problem)
        return;
    guard->problem =
        text_printf("standing still because Argo CD's application controller wrote the status of %s: "
                    "stop that controller, or run Flotilla with --shadow; work resumes %s after its last write",
                    app_key, duration_format(guard->quiet_ms).text);
    log_error("%s", guard->problem);
}

const char *argocd_guard_problem(const ArgoCdGuard *guard)
{
    return guard->problem;
}
