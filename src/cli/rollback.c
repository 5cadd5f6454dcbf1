/* flotilla rollback: sync to an entry of the history, and keep automated sync from undoing that. */
#include "base/clock.h"
#include "cli/app_list.h"
#include "cli/pause.h"
#include "cli/requests.h"
#include "sync/failure.h"

enum { PREVIOUS = -1 };

typedef struct {
    ActionOptions action;
    bool prune;
    int64_t id;
} Options;

typedef struct {
    const Options *options;
    const json_t *entry;
    int64_t latest_id; /* of the history, when the entry was chosen */
} Rollback;

/* The history has only syncs that succeeded. After one that did not, its last entry is no longer what is deployed. */
static bool failed_beyond_history(const json_t *app)
{
    json_auto_t *failure = failure_standing(app_operation_state(app));
    DOC_EACH(entry, doc_get(app, "status.history")) {
        json_auto_t *revisions = revisions_of(entry);
        if (failure_is_of(failure, entry) && json_equal(doc_get(failure, "revisions"), revisions))
            return false;
    }
    return doc_bool(failure, "began");
}

static Error *choose_entry(const Target *target, int64_t id, const json_t **out)
{
    const json_t *history = doc_get(target->app, "status.history"), *chosen = NULL;
    size_t count = json_array_size(history);
    if (id == PREVIOUS && count > 0 && failed_beyond_history(target->app))
        return error_new(ERR_FAILED,
                         "its last sync failed, and so is not in the history: `flotilla rollback %s %lld` goes to the "
                         "last one that succeeded",
                         target->name, (long long)doc_int(app_last_deployment(target->app), "id"));
    DOC_EACH(entry, history)
        if (id == PREVIOUS ? entry_index + 2 == count : doc_int(entry, "id") == id)
            chosen = entry;
    if (!chosen && id == PREVIOUS)
        return error_new(ERR_NOT_FOUND, "its history has no earlier entry");
    if (!chosen)
        return error_new(ERR_NOT_FOUND, "its history has no entry %lld: `flotilla history %s` lists them",
                         (long long)id, target->name);
    /* Without either, the controller would sync the latest commit and call that a rollback. */
    json_auto_t *sources = sources_of(chosen), *revisions = revisions_of(chosen);
    if (!*source_view(json_array_get(sources, 0)).url || !*doc_str(json_array_get(revisions, 0), ""))
        return error_new(ERR_INVALID, "entry %lld of its history names no source and revision",
                         (long long)doc_int(chosen, "id"));
    *out = chosen;
    return NULL;
}

static Error *write_rollback(Target *target, json_t *operation, const void *user)
{
    const Rollback *rollback = user;
    if (doc_int(app_last_deployment(target->app), "id") != rollback->latest_id)
        return error_new(ERR_FAILED, "it was synced meanwhile: look at `flotilla history %s` again", target->name);
    json_t *sync = doc_get(operation, "sync");
    bool many = json_array_size(doc_get(rollback->entry, "sources")) > 0;
    const char *source = many ? "sources" : "source", *revision = many ? "revisions" : "revision";
    doc_set_copy(sync, source, doc_get(rollback->entry, source));
    doc_set_copy(sync, revision, doc_get(rollback->entry, revision));
    doc_set_take(sync, "prune", rollback->options->prune ? json_true() : NULL);
    doc_ensure(sync, "syncStrategy.apply");
    return NULL;
}

static Error *request_with_hold(Target *target, const Rollback *rollback)
{
    AUTO(stored_hold_drop) StoredHold stored = {0};
    TRY(target_read_hold(target, &stored));
    json_auto_t *before = json_incref(stored.hold);
    if (hold_kind(before) != HOLD_PAUSE) {
        json_auto_t *hold = hold_new(HOLD_ROLLBACK, target->app, target->action->user, NULL, clock_wall_s());
        TRY(target_replace_hold(target, &stored, hold));
    }
    Error *err = request_operation(target, write_rollback, rollback);
    bool may_be_written = !err || err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT;
    if (may_be_written || hold_kind(before) == HOLD_PAUSE ||
        error_discard(target_replace_hold(target, &stored, before)))
        doc_set_take(target->result, "hold", hold_for_output(stored.hold));
    return err;
}

static Error *go_back(Target *target, const Options *options)
{
    TRY(operation_refusal(target));
    json_auto_t *selected = json_incref(target->app);
    Rollback rollback = {options, .latest_id = doc_int(app_last_deployment(selected), "id")};
    TRY(choose_entry(target, options->id, &rollback.entry));
    long long id = doc_int(rollback.entry, "id");
    doc_set_take(target->result, "id", json_integer(id));
    bool needs_hold = app_sync_policy(selected).automated && !options->action.dry_run;
    TRY(needs_hold ? request_with_hold(target, &rollback) : request_operation(target, write_rollback, &rollback));
    const char *dry = options->action.dry_run ? " (dry run)" : "";
    target_record(target, "OperationStarted", "initiated rollback to %lld%s", id, dry);
    AUTO_FREE char *revisions = terminal_revisions(rollback.entry);
    if (!options->action.wait)
        return target_done(target, "rollback to %lld (%s) requested%s", id, revisions, dry);
    TRY(operation_await(target));
    size_t left = operation_unpruned(app_operation_state(target->app));
    if (left > 0 && !options->prune)
        target_progress(target, "%zu later object%s left, which --prune would delete", left,
                        left == 1 ? " is" : "s are");
    return target_done(target, "rollback to %lld (%s) succeeded%s", id, revisions, dry);
}

static Error *roll_back(Target *target, const void *user)
{
    Error *err = go_back(target, user);
    const json_t *hold = doc_get(target->result, "hold");
    if (hold)
        target_progress(target, "automated sync is held until %syou run `flotilla resume %s`",
                        hold_kind(hold) == HOLD_ROLLBACK ? "its manifests change or " : "", target->name);
    return err;
}

static Error *run(void *user, const StrList *operands)
{
    Options *options = user;
    options->id = PREVIOUS;
    if (operands->len == 2 && (!str_to_int(str_of(operands->items[1]), &options->id) || options->id < 0))
        return error_new(ERR_USAGE, "\"%s\" is not the ID of an entry: `flotilla history %s` lists them",
                         operands->items[1], operands->items[0]);
    AUTO(action_drop) Action action = {user};
    TRY(action_select(&action, &(StrList){operands->items, MIN(operands->len, 1)}));
    Error *err = action_run(&action, roll_back, options);
    holds_warn_if_unheeded(&action);
    return err;
}

static const Flag flags[] = {
    {"prune", FLAG_BOOL, offsetof(Options, prune), "false", "Delete objects that the entry does not have"},
    {"dry-run", FLAG_BOOL, offsetof(Options, action.dry_run), "false",
     "Have the controller check the rollback and list its steps, and change no object"},
    {0},
};

const Command rollback_command = {
    .name = "rollback",
    .operands = "APP [ID]",
    .max_operands = 2,
    .summary = "Go back to the previous entry of the history, or to entry ID",
    .examples = "flotilla rollback guestbook -n argocd\nflotilla rollback guestbook 4 --prune\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_WAITING, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run,
};
