/* flotilla sync: set the operation that `argocd app sync` would, and follow it. */
#include "cli/pause.h"
#include "cli/requests.h"
#include "cli/sync_scope.h"

typedef struct {
    ActionOptions action;
    bool prune, force;
    const char *strategy;
    StrList revisions, resources;
} Options;

/* Automated sync would undo it at once. */
static Error *unless_revisions_will_last(Target *target, const json_t *revisions)
{
    json_auto_t *usual = NULL;
    TRY(sync_scope_revisions(target->app, &(StrList){0}, &usual));
    if (json_equal(revisions, usual) || !app_sync_policy(target->app).automated || target->action->options->dry_run)
        return NULL;
    AUTO(stored_hold_drop) StoredHold stored = {0};
    TRY(target_read_hold(target, &stored));
    if (hold_kind(stored.hold) == HOLD_PAUSE)
        return NULL;
    return error_new(ERR_FAILED, "automated sync would undo a sync to another revision: run `flotilla pause %s` first",
                     target->name);
}

static Error *write_sync(Target *target, json_t *operation, const void *user)
{
    const Options *options = user;
    const json_t *app = target->app;
    json_auto_t *revisions = NULL, *resources = NULL;
    TRY(sync_scope_revisions(app, &options->revisions, &revisions));
    TRY(sync_scope_resources(app, &options->resources, &resources));
    TRY(unless_revisions_will_last(target, revisions));
    json_t *sync = doc_get(operation, "sync");
    if (app_has_multiple_sources(app)) {
        doc_set_copy(sync, "sources", doc_get(app, "spec.sources"));
        doc_set_copy(sync, "revisions", revisions);
    } else {
        doc_set_copy(sync, "source", doc_get(app, "spec.source"));
        doc_set_nonempty(sync, "revision", doc_str(json_array_get(revisions, 0), ""));
    }
    doc_set_copy(sync, "resources", resources);
    doc_set_take(sync, "prune", options->prune ? json_true() : NULL);
    doc_set_take(sync, "syncStrategy",
                 json_pack("{s:{s:o*}}", options->strategy, "force", options->force ? json_true() : NULL));
    if (app_sync_policy(app).retry)
        doc_set_copy(operation, "retry", app_sync_policy(app).retry);
    /* With it, a retry would sync the head of the branch instead. */
    if (options->revisions.len > 0)
        doc_remove(operation, "retry.refresh");
    return NULL;
}

/* As with Argo CD, a whole sync has failed if what it did not prune keeps the Application OutOfSync. */
static Error *unless_pruned(Target *target, const Options *options)
{
    size_t left = operation_unpruned(app_operation_state(target->app));
    if (left == 0 || options->action.dry_run || options->resources.len > 0)
        return NULL;
    TRY(request_refresh(target, REFRESH_NORMAL));
    if (app_sync_status(target->app) == SYNC_SYNCED)
        return NULL;
    return error_new(ERR_FAILED, "it stays OutOfSync, as %zu object%s not pruned%s", left,
                     left == 1 ? " was" : "s were", options->prune ? "" : ": add --prune");
}

/* Somebody else's operation, such as the automated sync of the same push, is no reason for a pipeline to fail. */
static Error *request_in_turn(Target *target, const Options *options)
{
    for (;;) {
        AUTO(error_drop) Error *err = operation_refusal(target);
        if (!err)
            err = request_operation(target, write_sync, options);
        if (!err || err->code != OPERATION_IN_THE_WAY || !options->action.wait)
            return MOVE(err);
        AUTO_FREE char *label = operation_label(app_operation(target->app));
        target_progress(target, "waiting for %s to end first; `flotilla terminate %s` ends it", label, target->name);
        while (app_operation(target->app))
            TRY(target_next(target, "an earlier operation to end"));
    }
}

static Error *sync_one(Target *target, const void *user)
{
    const Options *options = user;
    TRY(request_in_turn(target, options));
    AUTO_FREE char *asked = terminal_revisions(doc_get(target->app, "operation.sync"));
    const char *partial = options->resources.len > 0 ? "partial " : "",
               *dry = options->action.dry_run ? " (dry run)" : "";
    target_record(target, "OperationStarted", "initiated %ssync to %s%s", partial, *asked ? asked : "HEAD", dry);
    if (!options->action.wait)
        return target_done(target, "%ssync requested%s", partial, dry);
    TRY(operation_await(target));
    AUTO_FREE char *synced = terminal_revisions(doc_get(app_operation_state(target->app), "syncResult"));
    TRY(unless_pruned(target, options));
    return target_done(target, "%ssync to %s succeeded%s", partial, synced, dry);
}

static Error *run(void *user, const StrList *operands)
{
    return action_perform(user, operands, sync_one);
}

static const Flag flags[] = {
    {"prune", FLAG_BOOL, offsetof(Options, prune), "false", "Delete objects that have left Git"},
    {"dry-run", FLAG_BOOL, offsetof(Options, action.dry_run), "false",
     "Have the controller check the sync and list its steps, and change no object"},
    {"revision", FLAG_LIST, offsetof(Options, revisions), NULL,
     "Sync to this revision; with several sources, SOURCE=REVISION by name or position; repeatable", .separator = '\n'},
    {"resource", FLAG_LIST, offsetof(Options, resources), NULL,
     "Sync only KIND/NAME, or GROUP:KIND:[NAMESPACE/]NAME; repeatable", .separator = '\n'},
    {"strategy", FLAG_TEXT, offsetof(Options, strategy), "hook", "With apply, no hooks are run",
     .choices = "hook|apply"},
    {"force", FLAG_BOOL, offsetof(Options, force), "false", "Delete and create an object that cannot be patched"},
    {0},
};

const Command sync_command = {
    .name = "sync",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "Sync Applications, and follow each sync to its end",
    .examples = "flotilla sync guestbook -n argocd --prune\nflotilla sync -l team=shop --dry-run\n"
                "flotilla sync guestbook --resource deployment/web\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_WAITING, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run,
};
