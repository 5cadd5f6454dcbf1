/* A Run is queued, then running in a task of its own, then finished. Callers only ever wait for it, so their
 * cancellation cannot reach it. A success is left in the cache; a failure stays here for a while.
 *
 * Each kind of work has its own lane, so a slow plugin holds up no tool, and a slow tool no plain directory. */
#include "render/runs.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/log.h"
#include "base/metrics.h"
#include "io/loop.h"
#include "io/task.h"

enum { DISCOVERIES_AT_ONCE = 8, FAILURE_KEPT_MS = 10 * 1000, UNCLAIMED_KEPT_MS = 15 * 60 * 1000 };

typedef struct {
    Runs *runs;
    Plan *plan; /* NULL once finished */
    Digest key, owner;
    int priority;
    bool started, fresh;
    size_t waiters;
    bool listed; /* in runs->by_key, which like each waiter keeps it alive */
    Signal finished;
    int64_t expires_ms;
    Error *error;
    Buf payload; /* the commands as one line of JSON, then the output */
} Run;

typedef struct {
    size_t limit, running; /* a limit of 0 admits all */
    VEC(Run *) queue;
} RunLane;

struct Runs {
    const RendererOptions *options;
    RenderCache *cache;
    Map by_key;
    RunLane lanes[LANE_COUNT];
    TaskGroup tasks;
    Timer *expiry;
    bool closing;
};

static const char *const lane_names[LANE_COUNT] = {"parse", "tool", "plugin", "discovery"};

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
static Metric queued_metric = {"flotilla_renders_queued", "Renders that wait for a slot.", METRIC_GAUGE, {"lane"}};
static Metric running_metric = {"flotilla_renders_running", "Renders that hold a slot.", METRIC_GAUGE, {"lane"}};

void run_output_drop(RunOutput *output)
{
    buf_drop(&output->lines);
    json_decref(MOVE(output->commands));
}

static void free_if_unused(Run *run)
{
    if (run->listed || run->waiters > 0)
        return;
    plan_drop(&run->plan);
    error_drop(&run->error);
    buf_drop(&run->payload);
    free(run);
}

static void unlist(Run *run)
{
    if (run->listed)
        map_remove(&run->runs->by_key, run->key.hex);
    run->listed = false;
    free_if_unused(run);
}

static void forget_expired(void *user)
{
    Runs *runs = user;
    int64_t now = clock_ms();
    for (MapIter it = map_iter(&runs->by_key); map_next(&it);) {
        Run *run = it.value;
        if (!run->plan && run->expires_ms <= now)
            unlist(run);
        else if (!run->plan)
            timer_start_by(runs->expiry, MAX(run->expires_ms - now, SECOND_MS));
    }
}

static void keep_for(Run *run, int64_t ms)
{
    run->expires_ms = run->expires_ms ? MIN(run->expires_ms, clock_ms() + ms) : clock_ms() + ms;
    timer_start_by(run->runs->expiry, ms);
}

static size_t count_cores(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

Runs *runs_new(const RendererOptions *options, RenderCache *cache)
{
    Runs *runs = NEW(Runs);
    *runs = (Runs){.options = options, .cache = cache, .expiry = timer_new(forget_expired, runs)};
    size_t limit = (size_t)options->parallelism;
    runs->lanes[LANE_PARSE].limit = 2;
    runs->lanes[LANE_TOOL].limit = limit > 0 ? limit : MIN(MAX(count_cores(), 2), 16);
    runs->lanes[LANE_PLUGIN].limit = options->plugins && options->plugins->has_queue ? 0 : limit;
    runs->lanes[LANE_DISCOVERY].limit = DISCOVERIES_AT_ONCE;
    return runs;
}

void runs_drop(Runs **runs)
{
    Runs *self = *runs;
    if (!self)
        return;
    self->closing = true;
    task_group_drop(&self->tasks);
    for (MapIter it = map_iter(&self->by_key); map_next(&it);)
        unlist(it.value);
    for (size_t i = 0; i < LANE_COUNT; i++)
        vec_drop(&self->lanes[i].queue);
    timer_drop(&self->expiry);
    mem_drop((void *)runs);
}

static Run *dequeue(RunLane *lane, size_t index)
{
    Run *run = lane->queue.items[index];
    lane->queue.len--;
    memmove((void *)&lane->queue.items[index], (void *)&lane->queue.items[index + 1],
            (lane->queue.len - index) * sizeof(Run *));
    return run;
}

static void perform(void *user);

static void admit(Runs *runs, Lane which)
{
    RunLane *lane = &runs->lanes[which];
    while (!runs->closing && lane->queue.len > 0 && (lane->limit == 0 || lane->running < lane->limit)) {
        size_t best = 0;
        for (size_t i = 1; i < lane->queue.len; i++)
            if (lane->queue.items[i]->priority > lane->queue.items[best]->priority)
                best = i;
        Run *run = dequeue(lane, best);
        run->started = true;
        lane->running++;
        task_spawn(&runs->tasks, perform, run);
    }
    metric_set(&queued_metric, (double)lane->queue.len, LABELS(lane_names[which]));
    metric_set(&running_metric, (double)lane->running, LABELS(lane_names[which]));
}

static Error *produce(Plan *plan, Buf *payload)
{
    int64_t start_ms = clock_ms();
    json_auto_t *commands = json_array();
    Manifests manifests = {.stamp = doc_get(plan->recipe, "stamp")};
    Error *err = plan->run(plan, &manifests, commands);
    if (!err) {
        doc_write(payload, commands);
        buf_add_char(payload, '\n');
        buf_append(payload, buf_view(&manifests.text));
    }
    buf_drop(&manifests.text);

    const char *type = source_type_name(plan->type), *result = err ? "error" : "success";
    if (plan->lane == LANE_DISCOVERY) {
        metric_add(&discoveries_metric, 1, LABELS(result));
    } else if (!error_is(err, ERR_CONFLICT)) {
        metric_add(&renders_metric, 1, LABELS(type, result));
        metric_observe(&duration_metric, (double)(clock_ms() - start_ms) / SECOND_MS, LABELS(type));
    }
    return err;
}

static void perform(void *user)
{
    Run *run = user;
    Runs *runs = run->runs;
    Lane lane = run->plan->lane;
    bool cacheable = !plan_is_local(run->plan);
    run->plan->fresh = run->fresh;
    run->error = produce(run->plan, &run->payload);
    runs->lanes[lane].running--;
    admit(runs, lane);
    bool stored = !run->error && cacheable && render_cache_put(runs->cache, &run->key, buf_view(&run->payload));
    plan_drop(&run->plan);
    signal_wake_all(&run->finished);

    /* An outcome that is not on disk waits here for a caller that gave up and will ask again. */
    bool says_nothing = error_is(run->error, ERR_CANCELLED) || error_is(run->error, ERR_CONFLICT);
    if (stored || says_nothing || !cacheable)
        unlist(run);
    else
        keep_for(run, UNCLAIMED_KEPT_MS);
}

/* A run that nobody waits for, and that its owner no longer wants, is not worth starting. */
static void drop_outdated(Runs *runs, Lane which, const Digest *owner)
{
    RunLane *lane = &runs->lanes[which];
    for (size_t i = lane->queue.len; i-- > 0;)
        if (lane->queue.items[i]->waiters == 0 && text_is(lane->queue.items[i]->owner.hex, owner->hex))
            unlist(dequeue(lane, i));
    metric_set(&queued_metric, (double)lane->queue.len, LABELS(lane_names[which]));
}

static Run *enqueue_take(Runs *runs, Plan *plan, const Digest *owner)
{
    Run *run = NEW(Run);
    *run = (Run){.runs = runs, .plan = plan, .key = plan->key, .owner = *owner, .listed = true, .priority = INT32_MIN};
    map_put(&runs->by_key, run->key.hex, run);
    drop_outdated(runs, plan->lane, owner);
    vec_push(&runs->lanes[plan->lane].queue, run);
    return run;
}

static void unpack(Buf *payload, OutputOrigin origin, RunOutput *out)
{
    Str commands, lines;
    str_cut(buf_view(payload), '\n', &commands, &lines);
    *out = (RunOutput){.commands = doc_load(commands), .origin = origin};
    buf_consume(payload, payload->len - lines.len);
    out->lines = *payload;
    *payload = (Buf){0};
}

/* With out NULL it only waits for the end. */
static Error *await(Run *run, const RenderRequest *request, OutputOrigin origin, RunOutput *out)
{
    run->waiters++;
    if (run->plan) {
        Lane lane = run->plan->lane;
        run->priority = MAX(run->priority, request->priority);
        admit(run->runs, lane);
        if (request->on_wait && lane != LANE_PARSE)
            request->on_wait(request->user, lane == LANE_TOOL ? RENDER_WAIT_TOOL : RENDER_WAIT_PLUGIN);
    }
    Error *err = NULL;
    while (!err && run->plan)
        err = signal_wait(&run->finished, NO_TIMEOUT);
    if (!err && out && run->error) {
        err = error_copy(run->error);
        keep_for(run, FAILURE_KEPT_MS);
    } else if (!err && out) {
        Buf payload = {0};
        buf_append(&payload, buf_view(&run->payload));
        unpack(&payload, origin, out);
        if (run->listed)
            map_remove(&run->runs->by_key, run->key.hex);
        run->listed = false;
    }
    run->waiters--;
    free_if_unused(run);
    return err;
}

/* The run that may answer this plan, if any. A hard refresh takes nothing that began without it. */
static Error *find_run(Runs *runs, const Plan *plan, const RenderRequest *request, Run **out)
{
    for (Run *run; (run = map_get(&runs->by_key, plan->key.hex));) {
        if (!run->plan && (plan->fresh || run->expires_ms <= clock_ms())) {
            unlist(run);
        } else if (plan->fresh && run->started && !run->fresh) {
            TRY(await(run, request, OUTPUT_JOINED, NULL));
        } else {
            *out = run;
            break;
        }
    }
    return NULL;
}

Error *runs_execute_take(Runs *runs, Plan *plan, const Digest *owner, const RenderRequest *request, RunOutput *out)
{
    AUTO(plan_drop) Plan *owned = plan;
    bool fresh = plan->fresh;
    AUTO(buf_drop) Buf payload = {0};
    int64_t max_age_ms = plan->reads_outside ? runs->options->cache_expiration_ms : 0;
    if (!fresh && !plan_is_local(plan) && render_cache_get(runs->cache, &plan->key, max_age_ms, &payload)) {
        if (plan->lane != LANE_DISCOVERY)
            metric_add(&hits_metric, 1, LABELS(source_type_name(plan->type)));
        drop_outdated(runs, plan->lane, owner);
        unpack(&payload, OUTPUT_CACHED, out);
        return NULL;
    }
    if (task_is_cancelled())
        return error_new(ERR_CANCELLED, "cancelled");
    Run *run = NULL;
    TRY(find_run(runs, plan, request, &run));
    OutputOrigin origin = run ? OUTPUT_JOINED : OUTPUT_RENDERED;
    if (!run)
        run = enqueue_take(runs, MOVE(owned), owner);
    if (fresh) {
        run->fresh = true;
        render_cache_remove(runs->cache, &run->key);
    }
    plan_drop(&owned);
    return await(run, request, origin, out);
}
