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
#include "plugin/output.h"
#include "plugin/source.h"
#include "plugin/state.h"

#define OUTCOME_KEPT_MS (2 * HOUR_MS)
#define FRESH_KEPT_MS (10 * MINUTE_MS)
#define FIRST_PAUSE_MS (5 * SECOND_MS)
#define LONGEST_PAUSE_MS MINUTE_MS

static void run_free(SharedWork *work)
{
    Run *run = (Run *)work;
    temp_dir_drop(&run->dir);
    plugin_request_drop(&run->request);
    free(run->order);
    free(run);
}

static void remove_from_run(const Run *run, const char *name)
{
    AUTO_FREE char *path = path_join(run->dir, name);
    error_discard(fs_remove_tree(path));
}

/* May free the run. */
static void end(Run *run, Error *err, int64_t keep_ms)
{
    run->since = clock_ms();
    mem_drop(&run->order);
    remove_from_run(run, ORDER_SOURCE);
    remove_from_run(run, ORDER_OUTPUT);
    if (err)
        temp_dir_drop(&run->dir);
    shared_work_end(&run->shared, err, keep_ms);
}

static char *memory_advice(const Run *run)
{
    int64_t limit = run->request.limits.of[PLUGIN_MEMORY], most = run->runner->plugin->bounds.max.of[PLUGIN_MEMORY];
    return text_printf("raise the Application's plugin parameter memory_limit%s",
                       limit == most ? ", and the plugin's max_memory_limit" : "");
}

/* One try. */
static Error *execute(void *user)
{
    Run *run = user;
    PluginHost *host = run->runner->host;
    const PluginLimits *limits = &run->request.limits;
    report_start(run, clock_ms() - run->since);
    run->since = clock_ms();
    json_auto_t *order = doc_load(str_of(run->order));
    AUTO_FREE char *advice = memory_advice(run);
    if (!run->runner->plugin->job)
        host_complete_order(host, order, limits->of[PLUGIN_MEMORY], limits->of[PLUGIN_CPU]);
    else if (!host->cluster)
        return error_new(ERR_INVALID, "spec.job: this process has no connection to Kubernetes");
    Execution *execution = &run->execution;
    *execution = (Execution){run->runner->plugin,         &run->request, order,      run->dir,
                             workdir_path(host->workdir), advice,        &run->claim};
    Error *err = host->cluster ? host->cluster->execute(host->cluster, execution) : execution_run_here(execution);
    execution_wait_for(execution, NULL);
    return err;
}

static void run_task(void *user)
{
    Run *run = user;
    /* Git credentials are good only while the call that brought them lasts. */
    bool credentials_lapsed = run->request.has_credentials && run->shared.callers == 0;
    Error *err = budget_run(&run->claim, execute, run);
    if (run->claim.is_too_large) {
        run->execution.killed_for = "memory";
        run->execution.peak_memory = run->claim.peak;
    }
    if (!task_is_cancelled())
        report_end(run, err, clock_ms() - run->since);
    credentials_lapsed |= run->request.has_credentials && run->claim.stops > 0;
    run->retry_at = clock_ms() + MIN(FIRST_PAUSE_MS << MIN(run->failures, 10), LONGEST_PAUSE_MS);
    run->failures++;
    end(run, err, err && credentials_lapsed ? 0 : OUTCOME_KEPT_MS);
}

static void start(void *user)
{
    Run *run = user;
    run->has_started = true;
    task_spawn(&run->shared.table->tasks, run_task, run);
}

/* The listed run that can answer this request, if any. */
static Run *find_answer(PluginHost *host, const PluginRequest *request)
{
    Run *run = shared_work_find(&host->runs, &request->key);
    if (!run || !run->has_started)
        return run;
    /* A hard refresh shares only with itself, which comes again after a timeout. */
    bool old = run->shared.has_ended && (run->error_seen || clock_ms() - run->since > FRESH_KEPT_MS);
    if (request->fresh && (!run->request.fresh || old))
        return NULL;
    return run->error_seen && clock_ms() >= run->retry_at ? NULL : run;
}

static Run *find_outdated(const PluginRequest *request)
{
    const Admission *line = budget_line(WORK_PLUGIN);
    for (size_t i = 0; i < line->tickets.len && !text_empty(request->application); i++) {
        Run *run = ((Claim *)line->tickets.items[i]->user)->user;
        if (!run->has_started && text_is(run->request.instance.hex, request->instance.hex) &&
            (run->shared.callers == 0 || !text_is(run->request.revision, request->revision)))
            return run;
    }
    return NULL;
}

static void supersede(Run *outdated, const PluginRequest *by)
{
    budget_withdraw(&outdated->claim);
    report_superseded(outdated);
    end(outdated,
        error_new(ERR_CONFLICT, "the run for revision %s left the queue: %s has asked for %s since",
                  outdated->request.revision, by->application, by->revision),
        0);
}

static Run *enqueue(PluginRunner *runner, PluginRequest *request, char *dir, int priority)
{
    PluginHost *host = runner->host;
    Run *run = NEW(Run), *outdated = find_outdated(request);
    const Run *earlier = shared_work_find(&host->runs, &request->key);
    *run = (Run){.runner = runner, .request = *request, .since = clock_ms(), .dir = dir};
    *request = (PluginRequest){0};
    run->failures = earlier && earlier->shared.error ? earlier->failures : 0;
    run->claim = (Claim){WORK_PLUGIN,
                         &runner->group,
                         run->request.application,
                         run->request.project,
                         priority,
                         peak_key(run->request.owner.hex, runner->plugin->name),
                         .limit = run->request.limits.of[PLUGIN_MEMORY],
                         .is_elsewhere = runner->plugin->job != NULL,
                         .on_start = start,
                         .user = run};
    shared_work_add(&host->runs, &run->shared, &run->request.key);
    budget_enqueue(&run->claim, outdated ? &outdated->claim : NULL);
    if (outdated)
        supersede(outdated, &run->request);
    return run;
}

typedef struct {
    char *path;
    Digest digest;
} FileWork;

static Error *digest_source(void *user)
{
    FileWork *work = user;
    return plugin_source_digest(work->path, &work->digest);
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
    int64_t memory = limits.of[PLUGIN_MEMORY], budget = budget_size();
    if (!runner->plugin->job && memory > budget)
        return error_new(ERR_INVALID,
                         "parameter memory_limit: %s is more than the whole memory budget: use %s or less, or raise "
                         "--memory-budget and the container's memory",
                         plugin_amount_text(PLUGIN_MEMORY, memory).text,
                         plugin_amount_text(PLUGIN_MEMORY, budget).text);
    AUTO_FREE char *app_path = path_join(".", call->app_path);
    return path_escapes(app_path) ? error_new(ERR_INVALID, "illegal appPath: out of workDir bound") : NULL;
}

static Error *join_or_enqueue(PluginRunner *runner, const PluginCall *call, SharedWork **out)
{
    PluginHost *host = runner->host;
    AUTO(temp_dir_drop) char *dir = NULL;
    AUTO(plugin_request_drop) PluginRequest request = {0};
    TRY(read_request(runner, call, &dir, &request));
    if (!dir && !find_answer(host, &request))
        TRY(workdir_stage(host->workdir, call, &dir));
    Run *run = find_answer(host, &request);
    bool is_new = !run;
    if (is_new)
        run = enqueue(runner, &request, MOVE(dir), call->priority);
    else
        report_shared(run);
    if (is_new || run->claim.state == CLAIM_WAITING) {
        /* The newest caller's credentials are the likeliest to be good when it starts. */
        json_auto_t *order = plugin_render_order(runner->plugin, call, &run->request.limits);
        free(run->order);
        run->order = doc_dump(order);
        run->request.fresh |= request.fresh;
        budget_raise_priority(&run->claim, call->priority);
    }
    *out = shared_work_join(&run->shared);
    return NULL;
}

static Error *take_outcome(Run *run, Buf *out)
{
    TRY(shared_work_wait(&run->shared));
    if (run->shared.error) {
        run->error_seen = true;
        return error_copy(run->shared.error);
    }
    AUTO_FREE char *path = path_join(run->dir, ORDER_MANIFESTS);
    Error *err = plugin_output_read(path, &run->request, out);
    if (!error_is(err, ERR_CANCELLED))
        shared_work_forget(&run->shared);
    return err;
}

Error *plugin_runner_generate(PluginRunner *runner, const PluginCall *call, Buf *out)
{
    TRY(check_call(runner, call));
    AUTO(shared_work_leave) SharedWork *joined = NULL;
    TRY(join_or_enqueue(runner, call, &joined));
    return take_outcome((Run *)joined, out);
}

void queue_open(PluginHost *host)
{
    host->runs = (WorkTable){run_free};
}

static void abandon(SharedWork *work)
{
    Run *run = (Run *)work;
    if (run->has_started)
        return;
    budget_withdraw(&run->claim);
    end(run, error_new(ERR_CANCELLED, "cancelled"), 0);
}

void queue_close(PluginHost *host)
{
    work_table_close(&host->runs, abandon);
}
