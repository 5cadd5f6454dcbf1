/* flotilla explain: what an Application waits for, and why it was last rendered. */
#include <stdlib.h>

#include "base/yaml.h"
#include "cli/app_owner.h"
#include "cli/kube_flags.h"
#include "cli/terminal.h"
#include "cli/waiting.h"
#include "model/app.h"
#include "report/cause.h"
#include "shard/contact.h"

enum { ASK_TIMEOUT_MS = 5000 };

typedef struct {
    const char *output;
    bool watch;
    KubeOverrides kube;
} Options;

typedef struct {
    const Options *options;
    KubeClient *client;
    const char *operand;
} Report;

/* NULL if it cannot be read. */
static json_t *get_project(KubeClient *client, const json_t *app)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, APP_API_VERSION, "appprojects", kube_client_namespace(client), app_project(app));
    json_t *project = NULL;
    error_discard(kube_get(client, buf_text(&path), &project));
    return project;
}

static Error *investigate(const Report *report, json_t **out)
{
    AUTO(progress_drop) Progress *progress = progress_start("Asking about %s", report->operand);
    AUTO(app_owner_drop) AppOwner lookup = {0};
    TRY(app_owner_open(report->client, report->operand, &lookup));
    json_auto_t *answer = NULL;
    AUTO(error_drop) Error *unasked = error_copy(lookup.roster_error);
    if (lookup.owner && !lookup.owner_is_silent)
        unasked = app_owner_ask(&lookup, CONTACT_EXPLAIN_PATH, ASK_TIMEOUT_MS, &answer);
    json_auto_t *project = answer ? json_object() : get_project(report->client, lookup.app);
    if (answer)
        doc_set_copy(project, "spec.syncWindows", doc_get(answer, "syncWindows"));

    Waiting waiting = waiting_find(&(WaitingFacts){
        .app = lookup.app,
        .project = project,
        .answer = answer,
        .hold = lookup.stored.hold,
        .shards_unknown = lookup.roster_error != NULL,
        .owner = lookup.owner ? lookup.owner->name.text : NULL,
        .target = lookup.target ? lookup.target->name.text : NULL,
        .owner_is_silent = lookup.owner_is_silent,
        .others_live = lookup.other_live_shards > 0,
        .now_ms = clock_wall_ms(),
    });
    json_t *result =
        json_pack("{s:s,s:o}", "waitingFor", waiting.kind, "explanation", doc_string(str_of(waiting.sentence)));
    free(waiting.sentence);
    doc_set_str(result, "application", lookup.key);
    doc_set_nonempty(result, "sync", doc_str(lookup.app, "status.sync.status"));
    doc_set_nonempty(result, "health", doc_str(lookup.app, "status.health.status"));
    doc_set_str(result, "shard", lookup.owner ? lookup.owner->name.text : NULL);
    doc_set_copy(result, "lastRender", doc_get(answer, "render"));
    doc_set_copy(result, "generatedFields", doc_get(answer, "generated"));
    doc_set_copy(result, "drift", doc_get(answer, "drift"));
    doc_set_take(result, "failedSync", cause_of_failed_sync(lookup.app));
    doc_set_str(result, "incomplete", unasked && !lookup.owner_is_silent ? unasked->message : NULL);
    *out = result;
    return NULL;
}

/* What the first sentence has said is not repeated. */
static void write_failed_sync(Buf *out, const json_t *failure, const char *said)
{
    const json_t *objects = doc_get(failure, "objects");
    const char *message = doc_str(failure, "message");
    bool is_news = json_array_size(objects) == 0 && !strstr(said, message);
    if (!failure || (json_array_size(objects) == 0 && !is_news))
        return;
    terminal_line(out, INK_RED, "Its last sync failed at %s:%s%s", doc_str(failure, "at"), is_news ? " " : "",
                  is_news ? message : "");
    DOC_EACH(object, objects) {
        const char *hook = doc_str(object, "hook"), *ns = doc_str(object, "namespace");
        terminal_line(out, INK_PLAIN, "  %s%s%s %s%s%s: %s", hook, *hook ? " hook " : "", doc_str(object, "kind"), ns,
                      *ns ? "/" : "", doc_str(object, "name"), doc_str(object, "message"));
    }
    if (doc_int(failure, "objectCount") > (int64_t)json_array_size(objects))
        terminal_line(out, INK_PLAIN, "  and %zu more",
                      (size_t)doc_int(failure, "objectCount") - json_array_size(objects));
}

static void write_drift(Buf *out, const json_t *drifts)
{
    json_auto_t *rules = json_array();
    DOC_EACH(drift, drifts) {
        terminal_line(out, doc_bool(drift, "current") ? INK_YELLOW : INK_PLAIN, "%s", doc_str(drift, "explanation"));
        if (doc_get(drift, "ignoreDifferences"))
            json_array_append(rules, doc_get(drift, "ignoreDifferences"));
    }
    if (json_array_size(rules) == 0)
        return;
    terminal_line(out, INK_YELLOW,
                  "Something keeps changing this back. Stop it, or leave these fields to it by adding this to the "
                  "Application:");
    json_auto_t *patch = json_pack("{s:{s:O,s:{s:[s]}}}", "spec", "ignoreDifferences", rules, "syncPolicy",
                                   "syncOptions", "RespectIgnoreDifferences=true");
    AUTO(buf_drop) Buf text = {0};
    yamldoc_write(&text, patch);
    for (Str rest = buf_view(&text), line; str_next(&rest, '\n', &line);)
        terminal_line(out, INK_PLAIN, "  " STR_FMT, STR_ARG(line));
}

static void write_text(Buf *out, const json_t *result)
{
    terminal_line(out, INK_BOLD, "%s", doc_str(result, "explanation"));
    write_failed_sync(out, doc_get(result, "failedSync"), doc_str(result, "explanation"));
    write_drift(out, doc_get(result, "drift"));
    const json_t *render = doc_get(result, "lastRender");
    const char *shard = doc_str(result, "shard"), *at = doc_str(render, "at"), *reason = doc_str(render, "reason");
    int64_t took_ms = (int64_t)(json_number_value(doc_get(render, "seconds")) * SECOND_MS + 0.5);
    if (doc_bool(render, "cached"))
        terminal_line(out, INK_PLAIN, "Shard %s took its manifests from the cache at %s: %s.", shard, at, reason);
    else if (render)
        terminal_line(out, INK_PLAIN, "Shard %s last had it rendered at %s, in %s: %s.", shard, at,
                      duration_format(took_ms).text, reason);
    else if (*shard)
        terminal_line(out, INK_PLAIN, "It belongs to shard %s.", shard);
    if (doc_get(result, "generatedFields"))
        terminal_line(out, INK_YELLOW,
                      "Its render is not reproducible. These fields keep their values until its inputs change or it "
                      "gets a hard refresh:");
    DOC_EACH(field, doc_get(result, "generatedFields"))
        terminal_line(out, INK_PLAIN, "  %s", doc_str(field, ""));
    if (doc_get(result, "incomplete"))
        terminal_line(out, INK_YELLOW, "Queues, renders and drift are left out: %s.", doc_str(result, "incomplete"));
}

static Error *write_report(void *user, Buf *out)
{
    const Report *report = user;
    json_auto_t *result = NULL;
    TRY(investigate(report, &result));
    if (text_is(report->options->output, "json"))
        terminal_json(out, result);
    else
        write_text(out, result);
    return NULL;
}

static Error *run(void *user, const StrList *operands)
{
    const Options *options = user;
    AUTO(kube_client_drop) KubeClient *client = NULL;
    TRY(kube_flags_client(&options->kube, NULL, &client));
    Report report = {options, client, operands->items[0]};
    return terminal_report(write_report, &report, options->watch, text_is(options->output, "json"));
}

static const Flag flags[] = {
    {"output", FLAG_TEXT, offsetof(Options, output), "text", "Sentences, or JSON", .letter = 'o',
     .choices = "text|json"},
    {"watch", FLAG_BOOL, offsetof(Options, watch), "false", "Print again at each change", .letter = 'w'},
    {0},
};

const Command explain_command = {
    .name = "explain",
    .operands = "APP",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Say what an Application waits for, and why it was last rendered",
    .examples = "flotilla explain guestbook -n argocd\nflotilla explain team-a/checkout --watch\n",
    .groups = (const FlagGroup[]){{"Options", flags}, {"Kubernetes", kube_flags, offsetof(Options, kube)}, {0}},
    .options_size = sizeof(Options),
    .run = run,
};
