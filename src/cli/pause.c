#include "cli/pause.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/app_list.h"
#include "model/app_view.h"

typedef struct {
    ActionOptions action;
    const char *reason;
} Options;

void holds_warn_if_unheeded(const Action *action)
{
    AUTO(strlist_drop) StrList homes = {0};
    for (size_t i = 0; i < action->targets.len; i++)
        if (doc_get(action->targets.items[i].result, "hold"))
            strlist_add(&homes, target_home(&action->targets.items[i]));
    strlist_sort_unique(&homes);
    for (size_t i = 0; i < homes.len; i++) {
        Roster roster = {0};
        if (error_discard(roster_read(action->client, homes.items[i], &roster)))
            continue;
        bool any = false;
        for (size_t shard = 0; shard < roster.table.shards.len; shard++)
            any |= roster.is_live[shard];
        table_drop(&roster.table);
        if (!any)
            log_warn("no shard of Flotilla is running in namespace %s, and Argo CD's controller ignores a hold",
                     homes.items[i]);
    }
}

Error *target_read_hold(const Target *target, StoredHold *out)
{
    KubeClient *client = target->action->client;
    return kube_flags_explain(client, holds_read(client, target_home(target), target->app, out));
}

Error *target_replace_hold(const Target *target, StoredHold *stored, const json_t *hold)
{
    KubeClient *client = target->action->client;
    return kube_flags_explain(client,
                              holds_replace(client, target_home(target), target->app, stored, hold, NULL, NULL));
}

static Error *pause_one(Target *target, const void *user)
{
    const Options *options = user;
    AUTO(stored_hold_drop) StoredHold stored = {0};
    TRY(target_read_hold(target, &stored));
    if (hold_kind(stored.hold) == HOLD_PAUSE && !*options->reason) {
        AUTO_FREE char *standing = hold_describe(stored.hold);
        doc_set_take(target->result, "hold", hold_for_output(stored.hold));
        return target_done(target, "already %s", standing);
    }
    if (options->action.dry_run)
        return target_done(target, "would be paused (dry run)");
    json_auto_t *hold = hold_new(HOLD_PAUSE, target->app, target->action->user, options->reason, clock_wall_s());
    TRY(target_replace_hold(target, &stored, hold));
    doc_set_take(target->result, "hold", hold_for_output(hold));
    target_record(target, "Paused", "paused automated sync%s%s", *options->reason ? ": " : "", doc_str(hold, "reason"));
    TRY(target_reload(target));
    if (app_operation(target->app))
        return target_done(target, "paused; the sync that is under way goes on unless you run `flotilla terminate %s`",
                           target->name);
    return target_done(target, "paused");
}

static Error *resume_one(Target *target, const void *user)
{
    const ActionOptions *options = user;
    AUTO(stored_hold_drop) StoredHold stored = {0};
    TRY(target_read_hold(target, &stored));
    if (!stored.hold)
        return target_done(target, "was not paused");
    AUTO_FREE char *was = hold_describe(stored.hold);
    if (options->dry_run)
        return target_done(target, "would be resumed (dry run); it was %s", was);
    TRY(target_replace_hold(target, &stored, NULL));
    target_record(target, "Resumed", "resumed automated sync");
    return target_done(target, "resumed; it was %s", was);
}

static Error *run_pause(void *user, const StrList *operands)
{
    AUTO(action_drop) Action action = {user};
    TRY(action_select(&action, operands));
    Error *err = action_run(&action, pause_one, user);
    holds_warn_if_unheeded(&action);
    return err;
}

static Error *run_resume(void *user, const StrList *operands)
{
    return action_perform(user, operands, resume_one);
}

static const Flag reason_flags[] = {
    {"reason", FLAG_TEXT, offsetof(Options, reason), NULL, "Why, for whoever finds it paused"},
    {0},
};
static const Flag flags[] = {
    {"dry-run", FLAG_BOOL, offsetof(ActionOptions, dry_run), "false", "Only say what would be done"},
    {0},
};

const Command pause_command = {
    .name = "pause",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "Stop automated sync and self-heal until `flotilla resume`",
    .examples = "flotilla pause guestbook -n argocd --reason 'database migration'\nflotilla pause --all\n",
    .groups = ACTION_GROUPS({"Options", reason_flags}, {"Options", flags}, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run_pause,
};

const Command resume_command = {
    .name = "resume",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "Let automated sync go on after a pause or a rollback",
    .examples = "flotilla resume guestbook -n argocd\nflotilla resume -l team=shop\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_OUTPUT),
    .options_size = sizeof(ActionOptions),
    .run = run_resume,
};
