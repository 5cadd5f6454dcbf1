/* flotilla confirm: list the deletions that wait for a person, ask, and confirm those and no others. */
#include <stdio.h>

#include "base/clock.h"
#include "cli/requests.h"
#include "cli/unconfirmed.h"
#include "sync/deletion_marks.h"

enum { LONGEST_DELAY_MS = 3000 };

typedef struct {
    ActionOptions action;
    bool yes;
} Options;

/* The status of a failed comparison does not show what has left Git. A cascade needs no comparison. */
static Error *unless_listable(const json_t *app, const Unconfirmed *found)
{
    const char *trouble = app_is_deleted(app) ? NULL : app_comparison_error(app);
    if (trouble || json_array_size(found->objects) == 0)
        return error_new(ERR_FAILED, "what would be deleted cannot be listed: %s",
                         trouble ? trouble : "its status has no such object");
    return NULL;
}

/* The Applications' versions do not move between the listing and the start of the procedures. */
static size_t print_listing(const Action *action, FILE *stream)
{
    AUTO(buf_drop) Buf out = {0};
    size_t total = 0;
    for (size_t i = 0; i < action->targets.len; i++) {
        const Target *target = &action->targets.items[i];
        AUTO(unconfirmed_drop) Unconfirmed found = unconfirmed_find(target->app);
        if (error_discard(unless_listable(target->app, &found)))
            continue;
        total += json_array_size(found.objects);
        terminal_line(&out, INK_PLAIN, "%s: %s. %s:", target->name, found.reason,
                      found.upper_bound ? "It deletes those of these that its revision does not have"
                                        : "To be deleted");
        DOC_EACH(object, found.objects) {
            const char *group = doc_str(object, "group"), *ns = doc_str(object, "namespace");
            terminal_line(&out, INK_PLAIN, "  %s%s%s %s%s%s", doc_str(object, "kind"), *group ? "." : "", group, ns,
                          *ns ? "/" : "", doc_str(object, "name"));
        }
    }
    fputs(buf_text(&out), stream);
    fflush(stream);
    return total;
}

static Error *ask(size_t count)
{
    fprintf(stderr, "Confirm the deletion of %zu object%s? [y/N] ", count, count == 1 ? "" : "s");
    char line[16];
    if (!fgets(line, sizeof line, stdin)) {
        fputs("\n", stderr);
        return error_new(ERR_FAILED, "nothing was confirmed, as there was no answer: --yes answers for a script");
    }
    AUTO_FREE char *answer = str_dup(str_trim(str_of(line)));
    return text_list_has("y,Y,yes,Yes,YES", answer) ? NULL : error_new(ERR_FAILED, "nothing was confirmed");
}

static Error *approve(Target *target, json_t *app, const void *user)
{
    const Unconfirmed *listed = user;
    AUTO(unconfirmed_drop) Unconfirmed now = unconfirmed_find(app);
    if (now.approval_s == 0)
        return error_new(ERR_FAILED, "its deletions no longer wait for a confirmation");
    TRY(unless_listable(app, &now));
    if (now.approval_s != listed->approval_s || !unconfirmed_is_within(&now, listed))
        return error_new(ERR_FAILED, "nothing was confirmed, as the list has changed: run `flotilla confirm %s` again",
                         target->name);
    json_object_set_new(doc_ensure(app, "metadata.annotations"), DELETION_APPROVED_ANNOTATION,
                        json_string(time_format(now.approval_s).text));
    return NULL;
}

static Error *await_prunes(Target *target)
{
    while (app_operation(target->app) || confirmation_is_unanswered(target->app)) {
        if (app_operation(target->app) && operation_is_under_way(app_operation_state(target->app))) {
            TRY(operation_follow(target));
            TRY(operation_failure(app_operation_state(target->app)));
            if (!app_operation(target->app))
                continue;
        }
        TRY(target_next(target, "a controller to take up the confirmation"));
    }
    return NULL;
}

static Error *confirm(Target *target, const void *user)
{
    const ActionOptions *options = user;
    AUTO(unconfirmed_drop) Unconfirmed listed = unconfirmed_find(target->app);
    if (listed.approval_s == 0)
        return target->action->named ? error_new(ERR_FAILED, "no deletion waits for a confirmation")
                                     : target_done(target, "no deletion waits for a confirmation");
    TRY(unless_listable(target->app, &listed));
    doc_set_copy(target->result, "objects", listed.objects);
    size_t count = json_array_size(listed.objects);
    const char *plural = count == 1 ? "" : "s";
    if (options->dry_run)
        return target_done(target, "would confirm the deletion of %zu object%s (dry run)", count, plural);
    /* Times are whole seconds, so until that second is over it would also confirm an operation that has yet to begin.
     */
    TRY(task_sleep(MIN(MAX((listed.approval_s + 1) * SECOND_MS - clock_wall_ms(), 0), LONGEST_DELAY_MS)));
    TRY(target_edit(target, approve, &listed));
    target_record(target, "DeletionConfirmed", "confirmed the deletion of %zu object%s", count, plural);
    if (options->wait && app_is_deleted(target->app))
        return target_await_deletion(target);
    if (options->wait)
        TRY(await_prunes(target));
    return target_done(target, "confirmed the deletion of %zu object%s", count, plural);
}

static Error *run(void *user, const StrList *operands)
{
    const Options *options = user;
    AUTO(action_drop) Action action = {user};
    TRY(action_select(&action, operands));
    bool asks = !options->yes && !options->action.dry_run;
    /* The list goes where the question does, whatever has become of standard output. */
    size_t count = print_listing(&action, asks || text_is(options->action.output, "json") ? stderr : stdout);
    if (count > 0 && asks)
        TRY(ask(count));
    return action_run(&action, confirm, user);
}

static const Flag flags[] = {
    {"yes", FLAG_BOOL, offsetof(Options, yes), "false", "List the objects, and confirm without asking", .letter = 'y'},
    {"dry-run", FLAG_BOOL, offsetof(Options, action.dry_run), "false", "Only list the objects"},
    {0},
};

const Command confirm_command = {
    .name = "confirm",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "List the deletions that wait for a person, and confirm them",
    .examples = "flotilla confirm guestbook -n argocd\nflotilla confirm --all --dry-run\n",
    .groups = ACTION_GROUPS({"Options", flags}, ACTION_WAITING, ACTION_OUTPUT),
    .options_size = sizeof(Options),
    .run = run,
};
