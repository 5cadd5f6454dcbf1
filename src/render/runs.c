/* A Run is queued, then running in a task of its own, then finished. Callers only ever wait for it, so their
 * cancellation cannot reach it. A success is left in the cache; a failure stays here for a while.
 *
 * A plugin's run starts at once, since it is queued by the plugin's provider. */
#include "render/runs.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/metrics.h"
#include "budget/container.h"
#include "budget/parse_cost.h"
#include "io/shared_work.h"

enum {
    DIRECTORIES_AT_ONCE = 2,
    DISCOVERIES_AT_ONCE = 8,
    FAILURE_KEPT_MS = 10 * 1000,
    UNCLAIMED_KEPT_MS = 15 * 60 * 1000,
    FRESH_KEPT_MS = 2 * 60 * 1000,
    MAX_OWNERS = 50000,
};

typedef struct {
    SharedWork shared;
    Runs *runs;
    Plan *plan; /* NULL once finished */
    Digest owner;
    Claim claim;
    int64_t queued_ms;
    bool has_started, fresh, outcome_taken;
    Buf payload; /* {commands, files} as one line of JSON, then the output */
    char *reason, *remark;
    bool reused;
} Run;

struct Runs {
    const RendererOptions *options;
    RenderCache *cache;
    WorkTable table;
    AdmissionGroup groups[WORK_KIND_COUNT];
    Map directories; /* by owner: a hash of its own directory, when it last had manifests */
};

static Metric renders_metric = {"flotilla_renders_total", "Renders that were run.", METRIC_COUNTER, {"type", "result"}};
static Metric hits_metric = {
    "flotilla_render_cache_hits_total", "Requests answered from the cache.", METRIC_COUNTER, {"type"}};
static Metric discoveries_metric = {
    "flotilla_render_discoveries_total", "Plugin discoveries that were run.", METRIC_COUNTER, {"result"}};
static Metric duration_metric = {"flotilla_render_duration_seconds",
                                 "Time that a render ran.",
                                 METRIC_HISTOGRAM,
                                 {"type"},
                                 {0.01, 0.05, 0.25, 1, 5, 20, 60, 300}};
static Metric wait_metric = {"argocd_repo_parallelism_wait_duration_seconds", "Time that a render waited for its turn.",
                             METRIC_HISTOGRAM, .bounds = {0.1, 0.25, 0.5, 1, 2, 4, 10, 20, 60, 120}};
static Metric queued_metric = {"flotilla_renders_queued", "Renders that wait for their turn.", METRIC_GAUGE, {"lane"}};
static Metric running_metric = {"flotilla_renders_running", "Renders under way.", METRIC_GAUGE, {"lane"}};

void run_output_drop(RunOutput *output)
{
    buf_drop(&output->lines);
    json_decref(MOVE(output->commands));
    free(MOVE(output->files));
    free(MOVE(output->reason));
    free(MOVE(output->remark));
}

void run_output_explain(const RunOutput *output, char **reason)
{
    AUTO_FREE char *plain = MOVE(*reason);
    *reason = text_printf("%s%s%s", output->reason ? output->reason : plain, output->remark ? "; " : "",
                          output->remark ? output->remark : "");
}

static void run_free(SharedWork *work)
{
    Run *run = (Run *)work;
    buf_drop(&run->payload);
    free(run->reason);
    free(run->remark);
    free(run);
}

static void count(const Run *run, int queued, int running)
{
    metric_add(&queued_metric, queued, LABELS(work_kind_name(run->claim.kind)));
    metric_add(&running_metric, running, LABELS(work_kind_name(run->claim.kind)));
}

/* Ends a run that has not started. */
static void abandon(SharedWork *work)
{
    Run *run = (Run *)work;
    if (run->has_started)
        return;
    count(run, -1, 0);
    budget_withdraw(&run->claim);
    plan_drop(&run->plan);
    shared_work_end(work, error_new(ERR_CANCELLED, "cancelled"), 0);
}

Runs *runs_new(const RendererOptions *options, RenderCache *cache)
{
    Runs *runs = NEW(Runs);
    *runs = (Runs){options, cache, {run_free}};
    int64_t tools = options->parallelism > 0 ? options->parallelism : MIN(MAX(container_cores(), 2), 16);
    runs->groups[WORK_PARSE].limit = DIRECTORIES_AT_ONCE;
    runs->groups[WORK_TOOL].limit = (int)MIN(tools, INT32_MAX);
    runs->groups[WORK_DISCOVERY].limit = DISCOVERIES_AT_ONCE;
    return runs;
}

void runs_drop(Runs **runs)
{
    if (!*runs)
        return;
    work_table_close(&(*runs)->table, abandon);
    map_drop(&(*runs)->directories);
    mem_drop((void *)runs);
}

/* One try. */
static Error *produce(void *user)
{
    Run *run = user;
    Plan *plan = run->plan;
    json_auto_t *commands = json_array();
    Manifests manifests = {.stamp = doc_get(plan->recipe, "stamp")};
    buf_drop(&run->payload);
    Error *err = plan->run(plan, &manifests, commands);
    AUTO(buf_drop) Buf text = manifests.text;
    TRY(err);
    claim_note_peak(&run->claim, copy_cost(text.len));
    const Digest *files = plan->outcome.files.hex[0] ? &plan->outcome.files : &plan->files;
    json_auto_t *head = json_pack("{s:O, s:o}", "commands", commands, "files", doc_string(str_of(files->hex)));
    doc_write(&run->payload, head);
    buf_add_char(&run->payload, '\n');
    buf_append(&run->payload, buf_view(&text));
    return NULL;
}

static void report(const Plan *plan, const Error *err, int64_t took_ms)
{
    const char *type = source_type_name(plan->type), *result = err ? "error" : "success";
    if (plan->work == WORK_DISCOVERY) {
        metric_add(&discoveries_metric, 1, LABELS(result));
    } else if (!err && plan->outcome.reused) {
        metric_add(&hits_metric, 1, LABELS(type));
    } else if (!error_is(err, ERR_CONFLICT)) {
        metric_add(&renders_metric, 1, LABELS(type, result));
        metric_observe(&duration_metric, (double)took_ms / SECOND_MS, LABELS(type));
    }
}

static void perform(void *user)
{
    Run *run = user;
    Plan *plan = run->plan;
    int64_t start_ms = clock_ms();
    plan->fresh = run->fresh;
    plan->claim = &run->claim;
    Error *err = plan->work == WORK_PLUGIN ? produce(run) : budget_run(&run->claim, produce, run);
    /* It is the source that takes too long, and asking again will not help. */
    if (error_is(err, ERR_TIMEOUT) && plan->type != SOURCE_PLUGIN)
        err->kind = ERR_FAILED;
    report(plan, err, clock_ms() - start_ms);
    count(run, 0, -1);
    if (run->claim.stops > 0 || run->claim.waited_for_memory)
        run->remark = text_printf("it %s the memory budget",
                                  run->claim.stops ? "was stopped and run again to keep within" : "waited for room in");

    bool cacheable = !plan_is_local(plan);
    bool stored = !err && cacheable && !plan->is_trial &&
                  render_cache_put(run->runs->cache, &plan->key, buf_view(&run->payload), plan->outcome.age_ms);
    run->reason = MOVE(plan->outcome.reason);
    run->reused = plan->outcome.reused;
    plan_drop(&run->plan);
    /* For a caller that gave up and will ask again, an outcome waits here unless the cache can answer it. */
    bool says_nothing = error_is(err, ERR_CANCELLED) || error_is(err, ERR_CONFLICT);
    int64_t keep_ms = run->fresh ? FRESH_KEPT_MS : stored ? 0 : UNCLAIMED_KEPT_MS;
    shared_work_end(&run->shared, err, says_nothing || !cacheable ? 0 : keep_ms);
}

static void start(void *user)
{
    Run *run = user;
    run->has_started = true;
    count(run, -1, 1);
    if (!run->claim.is_elsewhere)
        metric_observe(&wait_metric, (double)(clock_ms() - run->queued_ms) / SECOND_MS, NULL);
    task_spawn(&run->runs->table.tasks, perform, run);
}

/* A run that nobody waits for, and that its owner no longer wants, is not worth starting. */
static void drop_outdated(Runs *runs, WorkKind kind, const Digest *owner)
{
    const Admission *line = budget_line(kind);
    for (size_t i = 0; i < line->tickets.len; i++) {
        const Ticket *ticket = line->tickets.items[i];
        Run *run = ticket->group == &runs->groups[kind] ? ((Claim *)ticket->user)->user : NULL;
        if (run && !run->has_started && run->shared.callers == 0 && text_is(run->owner.hex, owner->hex)) {
            abandon(&run->shared);
            return;
        }
    }
}

static Run *enqueue_take(Runs *runs, Plan *plan, const Digest *owner, const RenderRequest *request, int priority)
{
    drop_outdated(runs, plan->work, owner);
    Run *run = NEW(Run);
    *run = (Run){.runs = runs, .plan = plan, .owner = *owner, .queued_ms = clock_ms()};
    AUTO_FREE char *family = text_printf("%d\n%s\n%s\n%s", plan->type, doc_str(plan->repo, "repo"),
                                         doc_str(request->source, "chart"), plan->dir);
    run->claim = (Claim){plan->work,
                         &runs->groups[plan->work],
                         arena_text(&plan->arena, request->app_name),
                         arena_text(&plan->arena, request->project_name),
                         priority,
                         .is_elsewhere = plan->type == SOURCE_PLUGIN,
                         .on_start = start,
                         .user = run};
    run->claim.key = peak_key(owner->hex, family);
    shared_work_add(&runs->table, &run->shared, &plan->key);
    count(run, 1, 0);
    if (plan->work == WORK_PLUGIN)
        start(run);
    else
        budget_enqueue(&run->claim, NULL);
    return run;
}

static void unpack(Buf *payload, OutputOrigin origin, RunOutput *out)
{
    Str first, lines;
    str_cut(buf_view(payload), '\n', &first, &lines);
    json_auto_t *head = doc_load(first);
    *out = (RunOutput){.commands = json_incref(doc_get(head, "commands")),
                       .origin = origin,
                       .files = text_dup(doc_str(head, "files"))};
    buf_consume(payload, payload->len - lines.len);
    out->lines = *payload;
    *payload = (Buf){0};
}

static Error *await(Run *run, const RenderRequest *request, int priority)
{
    WorkKind kind = run->claim.kind;
    budget_raise_priority(&run->claim, priority);
    if (run->plan && request->on_wait && (kind != WORK_PARSE || run->claim.waited_for_memory))
        request->on_wait(request->user,
                         kind == WORK_TOOL || kind == WORK_PARSE ? RENDER_WAIT_TOOL : RENDER_WAIT_PLUGIN);
    return shared_work_wait(&run->shared);
}

static Error *take_outcome(Run *run, OutputOrigin origin, RunOutput *out)
{
    run->outcome_taken = true;
    if (run->shared.error) {
        shared_work_keep_at_most(&run->shared, FAILURE_KEPT_MS);
        return error_copy(run->shared.error);
    }
    shared_work_forget(&run->shared);
    Buf copy = {0};
    if (run->shared.callers > 1)
        buf_append(&copy, buf_view(&run->payload));
    unpack(run->shared.callers > 1 ? &copy : &run->payload, run->reused ? OUTPUT_CACHED : origin, out);
    text_set(&out->reason, run->reason);
    text_set(&out->remark, run->remark);
    return NULL;
}

/* The run that may answer this plan, if any. A hard refresh takes nothing that began without it. */
static Error *find_run(Runs *runs, const Plan *plan, const RenderRequest *request, Run **out)
{
    for (Run *run; (run = shared_work_find(&runs->table, &plan->key));) {
        if (plan->fresh && run->shared.has_ended && (!run->fresh || run->outcome_taken)) {
            shared_work_forget(&run->shared);
        } else if (plan->fresh && run->has_started && !run->fresh) {
            AUTO(shared_work_leave) SharedWork *joined = shared_work_join(&run->shared);
            TRY(await(run, request, request->priority));
        } else {
            *out = run;
            break;
        }
    }
    return NULL;
}

static Error *execute_take(Runs *runs, Plan *plan, const Digest *owner, const RenderRequest *request, int priority,
                           RunOutput *out)
{
    AUTO(plan_drop) Plan *owned = plan;
    bool fresh = plan->fresh;
    AUTO(buf_drop) Buf payload = {0};
    int64_t max_age_ms = plan->reads_outside ? runs->options->cache_expiration_ms : 0;
    if (!fresh && !plan_is_local(plan) && render_cache_get(runs->cache, &plan->key, max_age_ms, &payload)) {
        if (plan->work != WORK_DISCOVERY)
            metric_add(&hits_metric, 1, LABELS(source_type_name(plan->type)));
        drop_outdated(runs, plan->work, owner);
        unpack(&payload, OUTPUT_CACHED, out);
        return NULL;
    }
    if (task_is_cancelled())
        return error_new(ERR_CANCELLED, "cancelled");
    Run *run = NULL;
    TRY(find_run(runs, plan, request, &run));
    OutputOrigin origin = run ? OUTPUT_JOINED : OUTPUT_RENDERED;
    if (!run)
        run = enqueue_take(runs, MOVE(owned), owner, request, priority);
    AUTO(shared_work_leave) SharedWork *joined = shared_work_join(&run->shared);
    if (fresh && !run->fresh) {
        run->fresh = true;
        render_cache_remove(runs->cache, &run->shared.key);
    }
    plan_drop(&owned);
    TRY(await(run, request, priority));
    return take_outcome(run, origin, out);
}

/* Never NULL, as it is a value in a Map. */
static void *hash_of_directory(const Plan *plan)
{
    ContentId id = {0};
    if (!plan_is_local(plan))
        error_discard(snapshot_content_id(plan->snapshot, plan->dir, &id));
    return (void *)(uintptr_t)(hash_fast(str_of(id.text), 0) | 1);
}

Error *runs_execute_take(Runs *runs, Plan *plan, const Digest *owner, const RenderRequest *request, RunOutput *out)
{
    bool is_deployed = plan->work != WORK_DISCOVERY && !plan->is_trial;
    void *directory = hash_of_directory(plan), *before = map_get(&runs->directories, owner->hex);
    int priority = before && before != directory ? PRIORITY_DIRECTORY_CHANGED : request->priority;
    TRY(execute_take(runs, plan, owner, request, priority, out));
    if (map_count(&runs->directories) >= MAX_OWNERS)
        map_drop(&runs->directories);
    if (is_deployed)
        map_put(&runs->directories, owner->hex, directory);
    return NULL;
}
