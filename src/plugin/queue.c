/* The life of a run: queued, running, ended.
 *
 * A run belongs to the host, not to a caller, so callers may come and go. A result is kept until one caller has had it
 * and no longer: caching is the repo-server's job, and whoever asks again wants a new run. A failure is kept for a
 * pause that grows, and answers every call meanwhile. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "io/pool.h"
#include "plugin/order.h"
#include "plugin/source.h"
#include "plugin/state.h"

#define OUTCOME_KEPT_MS (2 * HOUR_MS)
#define FRESH_KEPT_MS (10 * MINUTE_MS)
#define FIRST_PAUSE_MS (5 * SECOND_MS)
#define LONGEST_PAUSE_MS MINUTE_MS

static void admit(PluginHost *host);

static void free_if_unused(Run *run)
{
    if (run->listed || run->callers > 0 || run->state != RUN_ENDED)
        return;
    temp_dir_drop(&run->dir);
    plugin_request_drop(&run->request);
    error_drop(&run->error);
    free(run->order);
    free(run);
}

static void unlist(Run *run)
{
    if (run->listed)
        map_remove(&run->runner->host->runs, run->request.key.hex);
    run->listed = false;
}

static void forget(Run *run)
{
    unlist(run);
    free_if_unused(run);
}

static void expire(void *user)
{
    PluginHost *host = user;
    for (MapIter it = map_iter(&host->runs); map_next(&it);) {
        Run *run = it.value;
        if (run->state == RUN_ENDED && clock_ms() - run->since > OUTCOME_KEPT_MS)
            forget(run);
    }
    if (map_count(&host->runs) > 0)
        timer_start(host->expiry, MINUTE_MS);
}

static void end(Run *run, Error *err)
{
    run->state = RUN_ENDED;
    run->since = clock_ms();
    run->error = err;
    mem_drop(&run->order);
    if (err)
        temp_dir_drop(&run->dir);
    signal_wake_all(&run->ended);
}

static int64_t memory_to_admit(const Run *run)
{
    const PluginRunner *runner = run->runner;
    int64_t limit = run->request.limits.of[PLUGIN_MEMORY];
    if (runner->plugin->job)
        return 0;
    return limit ? limit : peaks_estimate(&runner->peaks, run->request.instance.hex, runner->host->admission.budget);
}

static void learn_from(const Run *run, bool succeeded)
{
    /* A run that failed early says nothing about what the work takes. */
    if (run->runner->plugin->job || (!succeeded && !text_is(run->execution.killed_for, "memory")))
        return;
    peaks_record(&run->runner->peaks, run->request.instance.hex, run->execution.peak_memory);
    const Admission *admission = &run->runner->host->admission;
    for (size_t i = 0; i < admission->tickets.len; i++) {
        Ticket *ticket = admission->tickets.items[i];
        if (!ticket->running)
            ticket->memory = memory_to_admit(ticket->user);
    }
}

static char *memory_advice(const Run *run)
{
    int64_t limit = run->request.limits.of[PLUGIN_MEMORY], most = run->runner->plugin->bounds.max.of[PLUGIN_MEMORY];
    if (limit == 0)
        return text_dup("that is all the memory there is for plugins, so raise the container's memory limit");
    return text_printf("raise the Application's plugin parameter memory_limit%s",
                       limit == most ? ", and the plugin's max_memory_limit" : "");
}

static Error *execute(Run *run)
{
    PluginHost *host = run->runner->host;
    const PluginLimits *limits = &run->request.limits;
    json_auto_t *order = doc_load(str_of(run->order));
    AUTO_FREE char *advice = memory_advice(run);
    if (!run->runner->plugin->job)
        host_complete_order(host, order, limits->of[PLUGIN_MEMORY], limits->of[PLUGIN_CPU]);
    else if (!host->cluster)
        return error_new(ERR_INVALID, "spec.job: this process has no connection to Kubernetes");
    Execution *execution = &run->execution;
    *execution = (Execution){run->runner->plugin, &run->request, order, run->dir, workdir_path(host->workdir), advice};
    Error *err = host->cluster ? host->cluster->execute(host->cluster, execution) : execution_run_here(execution);
    execution_wait_for(execution, NULL);
    return err;
}

static void run_task(void *user)
{
    Run *run = user;
    PluginHost *host = run->runner->host;
    int64_t started = run->since;
    /* Git credentials are good only while the call that brought them lasts. */
    bool credentials_lapsed = run->request.has_credentials && run->callers == 0;
    end(run, task_is_cancelled() ? error_new(ERR_CANCELLED, "cancelled") : execute(run));
    admission_remove(&host->admission, &run->ticket);
    if (!host->closing) {
        report_end(run, run->since - started);
        learn_from(run, !run->error);
    }
    if (run->error)
        run->retry_at = run->since + MIN(FIRST_PAUSE_MS << MIN(run->failures, 10), LONGEST_PAUSE_MS);
    run->failures++;
    if (run->error && credentials_lapsed)
        unlist(run);
    free_if_unused(run);
    admit(host);
}

static void admit(PluginHost *host)
{
    Ticket *ticket;
    while (!host->closing && (ticket = admission_next(&host->admission))) {
        Run *run = ticket->user;
        int64_t now = clock_ms();
        report_start(run, now - run->since);
        run->state = RUN_RUNNING;
        run->since = now;
        task_spawn(&host->running, run_task, run);
    }
}

/* The listed run that can answer this request, if any. */
static Run *find_answer(const PluginHost *host, const PluginRequest *request)
{
    Run *run = map_get(&host->runs, request->key.hex);
    if (!run || run->state == RUN_QUEUED)
        return run;
    /* A hard refresh shares only with itself, which comes again after a timeout. */
    bool old = run->state == RUN_ENDED && (run->error_seen || clock_ms() - run->since > FRESH_KEPT_MS);
    if (request->fresh && (!run->request.fresh || old))
        return NULL;
    return run->error_seen && clock_ms() >= run->retry_at ? NULL : run;
}

static Run *find_outdated(const PluginHost *host, const PluginRequest *request)
{
    for (size_t i = 0; i < host->admission.tickets.len && !text_empty(request->application); i++) {
        Run *run = host->admission.tickets.items[i]->user;
        if (run->state == RUN_QUEUED && text_is(run->request.instance.hex, request->instance.hex) &&
            (run->callers == 0 || !text_is(run->request.revision, request->revision)))
            return run;
    }
    return NULL;
}

static Run *enqueue(PluginRunner *runner, PluginRequest *request, char *dir)
{
    PluginHost *host = runner->host;
    Run *run = NEW(Run), *outdated = find_outdated(host, request), *earlier = map_get(&host->runs, request->key.hex);
    *run = (Run){runner, *request, RUN_QUEUED, clock_ms(), .dir = dir, .listed = true};
    *request = (PluginRequest){0};
    run->ticket = (Ticket){&runner->group, run->request.project, memory_to_admit(run), run};
    if (earlier) {
        run->failures = earlier->error ? earlier->failures : 0;
        forget(earlier);
    }
    map_put(&host->runs, run->request.key.hex, run);
    if (outdated) {
        admission_replace(&host->admission, &outdated->ticket, &run->ticket);
        report_superseded(outdated);
        end(outdated, error_new(ERR_CONFLICT, "the run for revision %s left the queue: %s has asked for %s since",
                                outdated->request.revision, run->request.application, run->request.revision));
        forget(outdated);
    } else {
        admission_add(&host->admission, &run->ticket);
    }
    if (!host->expiry)
        host->expiry = timer_new(expire, host);
    timer_start_by(host->expiry, MINUTE_MS);
    return run;
}

typedef struct {
    char *path;
    Digest digest;
    Buf *text;
} FileWork;

static Error *digest_source(void *user)
{
    FileWork *work = user;
    return plugin_source_digest(work->path, &work->digest);
}

static Error *read_manifests(void *user)
{
    const FileWork *work = user;
    return fs_read(work->path, PLUGIN_MAX_OUTPUT, work->text);
}

/* May leave the source staged in *dir. */
static Error *read_request(PluginRunner *runner, const PluginCall *call, char **dir, PluginRequest *request)
{
    if (!text_empty(call->source_id))
        return plugin_request_read(runner->plugin, call, call->source_id, request);
    TRY(workdir_stage(runner->host->workdir, call, dir));
    AUTO_FREE char *path = path_join(*dir, ORDER_SOURCE);
    FileWork work = {path};
    TRY(pool_run(digest_source, &work));
    return plugin_request_read(runner->plugin, call, work.digest.hex, request);
}

static Error *check_call(const PluginRunner *runner, const PluginCall *call)
{
    PluginLimits limits;
    TRY(plugin_call_limits(runner->plugin, call, &limits));
    int64_t memory = limits.of[PLUGIN_MEMORY], budget = runner->host->admission.budget;
    if (!runner->plugin->job && memory > budget)
        return error_new(ERR_INVALID,
                         "parameter memory_limit: %s is more than the whole memory budget: use %s or less, or raise "
                         "--memory-budget and the container's memory",
                         plugin_amount_text(PLUGIN_MEMORY, memory).text,
                         plugin_amount_text(PLUGIN_MEMORY, budget).text);
    AUTO_FREE char *app_path = path_join(".", call->app_path);
    return path_escapes(app_path) ? error_new(ERR_INVALID, "illegal appPath: out of workDir bound") : NULL;
}

/* On success the caller is counted in (*out)->callers. */
static Error *join_or_enqueue(PluginRunner *runner, const PluginCall *call, Run **out)
{
    PluginHost *host = runner->host;
    AUTO(temp_dir_drop) char *dir = NULL;
    AUTO(plugin_request_drop) PluginRequest request = {0};
    TRY(read_request(runner, call, &dir, &request));
    if (!dir && !find_answer(host, &request))
        TRY(workdir_stage(host->workdir, call, &dir));
    Run *run = find_answer(host, &request);
    if (run)
        report_shared(run);
    else
        run = enqueue(runner, &request, MOVE(dir));
    if (run->state == RUN_QUEUED) {
        /* The newest caller's credentials are the likeliest to be good when it starts. */
        json_auto_t *order = plugin_render_order(runner->plugin, call, &run->request.limits);
        free(run->order);
        run->order = doc_dump(order);
        run->request.fresh |= request.fresh;
    }
    run->callers++;
    admit(host);
    *out = run;
    return NULL;
}

static Error *take_outcome(Run *run, Buf *out)
{
    while (run->state != RUN_ENDED)
        TRY(signal_wait(&run->ended, NO_TIMEOUT));
    if (run->error) {
        run->error_seen = true;
        return error_copy(run->error);
    }
    AUTO_FREE char *path = path_join(run->dir, ORDER_MANIFESTS);
    Error *err = pool_run(read_manifests, &(FileWork){path, .text = out});
    if (!error_is(err, ERR_CANCELLED))
        unlist(run);
    return err;
}

Error *plugin_runner_generate(PluginRunner *runner, const PluginCall *call, Buf *out)
{
    TRY(check_call(runner, call));
    Run *run = NULL;
    TRY(join_or_enqueue(runner, call, &run));
    Error *err = take_outcome(run, out);
    run->callers--;
    free_if_unused(run);
    return err;
}

void queue_close(PluginHost *host)
{
    host->closing = true;
    task_group_drop(&host->running);
    for (MapIter it = map_iter(&host->runs); map_next(&it);) {
        Run *run = it.value;
        run->state = RUN_ENDED;
        forget(run);
    }
    admission_drop(&host->admission);
    timer_drop(&host->expiry);
}
