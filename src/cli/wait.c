/* flotilla wait: until Applications are as they should be. Only a status that answers our own refresh is believed. */
#include "cli/readiness.h"
#include "cli/requests.h"

typedef struct {
    ActionOptions action;
    StrList conditions;
    bool refresh;
    Awaited awaited;
} Options;

static void print_state(Target *target)
{
    AUTO_FREE char *state = refresh_report(target);
    const json_t *operation = app_operation_state(target->app);
    const char *trouble =
        app_comparison_error(target->app) ? app_comparison_error(target->app) : app_condition(target->app, "SyncError");
    const char *note =
        app_operation(target->app) && operation_is_under_way(operation) ? doc_str(operation, "message") : trouble;
    target_progress(target, "%s%s%s%s", state, app_operation(target->app) ? ", syncing" : "",
                    text_empty(note) ? "" : ": ", note ? note : "");
}

static Error *await(Target *target, const void *user)
{
    const Options *options = user;
    if (strlist_has(&options->conditions, "delete"))
        return target_await_deletion(target);
    for (;;) {
        if (options->refresh)
            TRY(request_refresh(target, REFRESH_NORMAL));
        bool fresh = true;
        for (const char *missing; (missing = readiness_missing(target->app, &options->awaited));) {
            print_state(target);
            TRY(target_next(target, missing));
            /* An operation's end may be stored before the comparison that follows it. */
            fresh = !options->refresh;
        }
        if (fresh)
            break;
    }
    AUTO_FREE char *state = refresh_report(target);
    TRY(readiness_failure(target->app, &options->awaited));
    return target_done(target, "%s", state);
}

static Error *run(void *user, const StrList *operands)
{
    Options *options = user;
    const StrList *conditions = &options->conditions;
    bool deletion = strlist_has(conditions, "delete");
    for (size_t i = 0; i < conditions->len; i++)
        if (!text_list_has("sync,health,operation,delete", conditions->items[i]))
            return error_new(ERR_USAGE, "--for: \"%s\" is not sync, health, operation or delete", conditions->items[i]);
    if (conditions->len == 0)
        return error_new(ERR_USAGE, "--for names no condition");
    if (deletion && (conditions->len > 1 || *options->awaited.revision))
        return error_new(ERR_USAGE, "--for delete goes with no other condition");
    options->awaited.sync = strlist_has(conditions, "sync");
    options->awaited.health = strlist_has(conditions, "health");
    options->awaited.operation = strlist_has(conditions, "operation");
    options->action.wait = true;
    AUTO(action_drop) Action action = {user, .may_be_absent = deletion, .anonymous = true};
    TRY(action_select(&action, operands));
    return action_run(&action, await, options);
}

static const Flag flags[] = {
    {"for", FLAG_LIST, offsetof(Options, conditions), "sync,health,operation",
     "What to wait for: any of sync, health and operation; or delete"},
    {"revision", FLAG_TEXT, offsetof(Options, awaited.revision), NULL,
     "Also wait for a source to be at this commit or chart version"},
    {"refresh", FLAG_BOOL, offsetof(Options, refresh), "true",
     "Ask for a refresh; --refresh=false writes nothing, and believes the stored status"},
    {0},
};

const Command wait_command = {
    .name = "wait",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "Wait until Applications are Synced and Healthy at their latest commit",
    .examples = "flotilla wait guestbook -n argocd\nflotilla wait -l team=shop --timeout 5m\n"
                "flotilla wait guestbook --for delete\n",
    .groups = ACTION_GROUPS({"Options", flags}, {"Options", action_timeout_flags}, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run,
};
