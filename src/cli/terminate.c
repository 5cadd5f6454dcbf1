/* flotilla terminate: end the operation that is under way. */
#include "base/clock.h"
#include "cli/requests.h"
#include "sync/state.h"

/* user is the Application as it was selected. */
static Error *set_terminating(Target *target, json_t *app, const void *user)
{
    (void)target;
    const json_t *was = app_operation_state(user);
    bool is_another = operation_is_under_way(was)
                          ? !operation_is_same(app_operation_state(app), was)
                          : !doc_equal_ignoring_empty(doc_get(app, "operation.sync"), doc_get(user, "operation.sync"));
    if (!app_operation(app) || is_another)
        return error_new(ERR_FAILED, "the operation ended before it could be terminated");
    /* One that no controller has started yet must not run when one does. */
    if (!operation_is_under_way(app_operation_state(app)))
        doc_set_take(app, "status.operationState", operation_state_new(app_operation(app), clock_wall_s()));
    doc_set_str(app, "status.operationState.phase", operation_phase_name(OPERATION_TERMINATING));
    return NULL;
}

static Error *terminate(Target *target, const void *user)
{
    const ActionOptions *options = user;
    if (!app_operation(target->app))
        return target->action->named ? error_new(ERR_FAILED, "no operation is under way")
                                     : target_done(target, "no operation is under way");
    AUTO_FREE char *label = operation_label(app_operation(target->app));
    if (options->dry_run)
        return target_done(target, "would terminate %s (dry run)", label);
    json_auto_t *selected = json_incref(target->app);
    TRY(target_edit(target, set_terminating, selected));
    target_record(target, "ResourceUpdated", "terminated running operation");
    if (!options->wait)
        return target_done(target, "terminating %s", label);
    TRY(operation_follow(target));
    const json_t *state = app_operation_state(target->app);
    if (operation_phase(state) != OPERATION_FAILED)
        return error_new(ERR_FAILED, "the operation ended as %s: %s", doc_str(state, "phase"),
                         doc_str(state, "message"));
    return target_done(target, "terminated %s", label);
}

static Error *run(void *user, const StrList *operands)
{
    return action_perform(user, operands, terminate);
}

static const Flag flags[] = {
    {"dry-run", FLAG_BOOL, offsetof(ActionOptions, dry_run), "false", "Only say what would be terminated"},
    {0},
};

const Command terminate_command = {
    .name = "terminate",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "End a sync that is under way, and delete its running hooks",
    .examples = "flotilla terminate guestbook -n argocd\nflotilla terminate -l team=shop --dry-run\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_WAITING, ACTION_OUTPUT),
    .options_size = sizeof(ActionOptions),
    .run = run,
};
