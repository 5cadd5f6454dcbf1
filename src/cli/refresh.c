/* flotilla refresh: compare with the repository now. */
#include "cli/requests.h"

typedef struct {
    ActionOptions action;
    bool hard;
} Options;

static Error *refresh(Target *target, const void *user)
{
    const Options *options = user;
    TRY(request_refresh(target, options->hard ? REFRESH_HARD : REFRESH_NORMAL));
    target_record(target, "RefreshRequested", "requested a %srefresh", options->hard ? "hard " : "");
    if (!options->action.wait)
        return target_done(target, "refresh requested");
    AUTO_FREE char *state = refresh_report(target);
    if (app_comparison_error(target->app))
        return error_new(ERR_FAILED, "it cannot be compared: %s", app_comparison_error(target->app));
    return target_done(target, "%s", state);
}

static Error *run(void *user, const StrList *operands)
{
    return action_perform(user, operands, refresh);
}

static const Flag flags[] = {
    {"hard", FLAG_BOOL, offsetof(Options, hard), "false", "Render again, even if nothing has changed"},
    {0},
};

const Command refresh_command = {
    .name = "refresh",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "Compare Applications with their repositories now",
    .examples = "flotilla refresh guestbook -n argocd\nflotilla refresh -l team=shop --hard\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_WAITING, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run,
};
