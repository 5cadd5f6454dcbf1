/* flotilla diff: what a sync would change, as the Application's shard sees it. */
#include "cli/app_owner.h"
#include "cli/kube_flags.h"
#include "cli/terminal.h"
#include "io/task.h"
#include "model/app.h"
#include "model/app_view.h"
#include "shard/contact.h"

enum { ASK_TIMEOUT_MS = 30000, ASK_AGAIN_MS = 100 };

typedef struct {
    const char *output;
    bool exit_code;
    int64_t timeout_ms;
    KubeOverrides kube;
} Options;

/* *out stays NULL while the Application is between shards, or its comparison is under way. */
static Error *ask_once(KubeClient *client, const char *operand, json_t **out)
{
    AUTO(app_owner_drop) AppOwner lookup = {0};
    TRY(app_owner_open(client, operand, &lookup));
    TRY(error_copy(lookup.roster_error));
    if (annotations_skip_reconcile(doc_get(lookup.app, "metadata.annotations")))
        return error_new(ERR_FAILED, "%s is not compared: remove its annotation " SKIP_RECONCILE_ANNOTATION,
                         lookup.key);
    json_auto_t *answer = NULL;
    AUTO(error_drop) Error *err = NULL;
    if (lookup.owner && !lookup.owner_is_silent)
        err = app_owner_ask(&lookup, CONTACT_DIFF_PATH, ASK_TIMEOUT_MS, &answer);
    if (!lookup.owner || lookup.owner_is_silent)
        return lookup.other_live_shards > 0
                   ? NULL
                   : error_new(ERR_FAILED,
                               "no shard is running in namespace %s to compare %s: start Flotilla, or select "
                               "its namespace with -n",
                               kube_client_namespace(client), lookup.key);
    TRY(MOVE(err));
    const char *failure = doc_bool(answer, "pending") ? app_spec_error(lookup.app) : doc_str(answer, "error");
    if (!text_empty(failure)) {
        AUTO(buf_drop) Buf line = {0};
        terminal_add(&line, INK_PLAIN, str_of(failure));
        return error_new(ERR_FAILED, "%s cannot be compared: %s", lookup.key, buf_text(&line));
    }
    if (!doc_bool(answer, "pending")) {
        doc_set_str(answer, "application", lookup.key);
        *out = MOVE(answer);
    }
    return NULL;
}

static Error *obtain(const Options *options, const char *operand, json_t **out)
{
    AUTO(kube_client_drop) KubeClient *client = NULL;
    TRY(kube_flags_client(&options->kube, NULL, &client));
    AUTO(progress_drop) Progress *progress = progress_start("Waiting for %s to be compared", operand);
    for (int64_t deadline = clock_ms() + options->timeout_ms;;) {
        TRY(ask_once(client, operand, out));
        if (*out)
            return NULL;
        if (clock_ms() >= deadline)
            return error_new(ERR_TIMEOUT,
                             "%s was not compared within %s: `flotilla explain %s` says why, and --timeout "
                             "waits longer",
                             operand, duration_format(options->timeout_ms).text, operand);
        TRY(task_sleep(ASK_AGAIN_MS));
    }
}

static void write_change(Buf *out, const json_t *change)
{
    const char *group = doc_str(change, "group"), *ns = doc_str(change, "namespace");
    AUTO_FREE char *name = text_printf("%s%s%s/%s%s%s", doc_str(change, "kind"), *group ? "." : "", group, ns,
                                       *ns ? "/" : "", doc_str(change, "name"));
    terminal_line(out, INK_BOLD, "--- live/%s%s", name, doc_is(change, "action", "create") ? " (absent)" : "");
    terminal_line(out, INK_BOLD, "+++ desired/%s%s", name, doc_is(change, "action", "prune") ? " (to be pruned)" : "");
    Str hunks = str_of(doc_str(change, "diff"));
    for (Str line; str_next(&hunks, '\n', &line);) {
        Ink ink = str_starts(line, "+") ? INK_GREEN : str_starts(line, "-") ? INK_RED : INK_PLAIN;
        terminal_line(out, str_starts(line, "@") ? INK_CYAN : ink, STR_FMT, STR_ARG(line));
    }
}

static Error *run(void *user, const StrList *operands)
{
    const Options *options = user;
    json_auto_t *preview = NULL;
    TRY(obtain(options, operands->items[0], &preview));
    const json_t *changes = doc_get(preview, "resources");
    AUTO(buf_drop) Buf out = {0};
    if (text_is(options->output, "json"))
        terminal_json(&out, preview);
    else
        DOC_EACH(change, changes)
            write_change(&out, change);
    TRY(terminal_print(&out));
    return options->exit_code && json_array_size(changes) > 0 ? error_new(ERR_FAILED, "%s", "") : NULL;
}

static const Flag flags[] = {
    {"output", FLAG_TEXT, offsetof(Options, output), "text", "A unified diff, or JSON", .letter = 'o',
     .choices = "text|json"},
    {"exit-code", FLAG_BOOL, offsetof(Options, exit_code), "false", "Exit with status 1 if there are differences"},
    {"timeout", FLAG_DURATION, offsetof(Options, timeout_ms), "2m", "How long to wait for a render or a handover"},
    {0},
};

const Command diff_command = {
    .name = "diff",
    .operands = "APP",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show what a sync would change, with Secret data hidden",
    .examples = "flotilla diff guestbook -n argocd\nflotilla diff team-a/checkout --exit-code\n",
    .groups = (const FlagGroup[]){{"Options", flags}, {"Kubernetes", kube_flags, offsetof(Options, kube)}, {0}},
    .options_size = sizeof(Options),
    .run = run,
};
