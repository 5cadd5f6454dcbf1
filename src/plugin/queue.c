/* The life of a run: queued, running, ended.
 *
 * A run belongs to the host, not to a caller, so callers may come and go. A result is kept until one caller has had it
 * and no longer: caching is the repo-server's job, and whoever asks again wants a new run. A failure is kept for a
 * pause that grows, and answers every call meanwhile. What a traced plugin may reuse is in plugin/last_runs.h. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "plugin/order.h"
#include "plugin/output.h"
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
    json_decref(run->execution.trace);
    free(run->outcome.reason);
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
    remove_from_run(run, ORDER_HISTORY);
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

/* A run of the same instance may have ended while this one waited. */
static Error *reuse_after_all(Run *run)
{
    PluginOutcome outcome = {0};
    TRY(last_runs_reuse(run->runner->host->last_runs, &run->request, run->dir, &outcome));
    if (outcome.reused) {
        free(run->outcome.reason);
        run->outcome = outcome;
    } else {
        free(outcome.reason);
    }
    return NULL;
}

/* One try. */
static Error *execute(void *user)
{
    Run *run = user;
    PluginHost *host = run->runner->host;
    const PluginLimits *limits = &run->request.limits;
    if (run->runner->plugin->is_traced)
        TRY(reuse_after_all(run));
    if (run->outcome.reused)
        return NULL;
    report_start(run, clock_ms() - run->since);
    run->since = clock_ms();
    json_auto_t *order = doc_load(str_of(run->order));
    AUTO_FREE char *advice = memory_advice(run);
    if (!run->runner->plugin->job)
        host_complete_order(host, order, limits->of[PLUGIN_MEMORY], limits->of[PLUGIN_CPU]);
    else if (!host->cluster)
        return error_new(ERR_INVALID, "spec.job: this process has no connection to Kubernetes");
    Execution *execution = &run->execution;
    json_decref(execution->trace);
    *execution = (Execution){run->runner->plugin,         &run->request, order,      run->dir,
                             workdir_path(host->workdir), advice,        &run->claim};
    Error *err = host->cluster ? host->cluster->execute(host->cluster, execution) : execution_run_here(execution);
    execution_wait_for(execution, NULL);
    TRY(err);
    /* Nothing is kept of a run that was stopped. It is kept before the turn passes on, as the next may reuse it. */
    TRY(claim_hold(&run->claim, 0));
    FinishedRun finished = {run->runner->plugin, &run->request, run->dir, execution->trace, run->since};
    last_runs_record(host->last_runs, &finished, &run->outcome);
    return NULL;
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
    if (run->outcome.reused)
        report_reused(run->runner, &run->request);
    else if (!task_is_cancelled())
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
        if (!run->has_started && run->request.is_trial == request->is_trial &&
            text_is(run->request.instance.hex, request->instance.hex) &&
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

static void take_into_account(Run *run, const PluginCall *call, int priority)
{
    /* The newest caller's credentials are the likeliest to be good when it starts. */
    json_auto_t *order = plugin_render_order(run->runner->plugin, call, &run->request.limits);
    free(run->order);
    run->order = doc_dump(order);
    run->request.fresh |= call->fresh;
    budget_raise_priority(&run->claim, priority);
}

/* Takes what it needs of the intake and of the outcome so far. */
static Run *join_or_enqueue(PluginRunner *runner, const PluginCall *call, Intake *intake, PluginOutcome *outcome)
{
    bool is_changed = last_runs_directory_changed(runner->host->last_runs, &intake->request);
    int priority = MAX(call->priority, is_changed ? PRIORITY_DIRECTORY_CHANGED : 0);
    Run *run = find_answer(runner->host, &intake->request);
    if (run) {
        report_shared(run);
    } else {
        run = enqueue(runner, &intake->request, MOVE(intake->dir), priority);
        run->outcome.reason = MOVE(outcome->reason);
    }
    if (!run->shared.has_ended && (!run->order || run->claim.state == CLAIM_WAITING))
        take_into_account(run, call, priority);
    return run;
}

static Error *read_manifests(const char *dir, const PluginRequest *request, Buf *out)
{
    AUTO_FREE char *path = path_join(dir, ORDER_MANIFESTS);
    return plugin_output_read(path, request, out);
}

static Error *take_outcome(Run *run, Buf *out, PluginOutcome *outcome)
{
    AUTO(shared_work_leave) SharedWork *joined = shared_work_join(&run->shared);
    TRY(shared_work_wait(joined));
    if (joined->error) {
        run->error_seen = true;
        return error_copy(joined->error);
    }
    free(outcome->reason);
    *outcome = run->outcome;
    outcome->reason = outcome->reason ? text_dup(outcome->reason) : NULL;
    Error *err = read_manifests(run->dir, &run->request, out);
    if (!error_is(err, ERR_CANCELLED))
        shared_work_forget(joined);
    return err;
}

static Error *generate(PluginRunner *runner, const PluginCall *call, Buf *out, PluginOutcome *outcome)
{
    PluginHost *host = runner->host;
    AUTO(intake_drop) Intake intake = {0};
    TRY(intake_read(runner, call, &intake));
    if (runner->plugin->is_traced && !find_answer(host, &intake.request))
        TRY(last_runs_reuse(host->last_runs, &intake.request, intake.dir, outcome));
    if (outcome->reused) {
        report_reused(runner, &intake.request);
        Run *outdated = find_outdated(&intake.request);
        if (outdated)
            supersede(outdated, &intake.request);
        return read_manifests(intake.dir, &intake.request, out);
    }
    if (!find_answer(host, &intake.request))
        TRY(intake_stage(runner, call, &intake));
    Run *run = join_or_enqueue(runner, call, &intake, outcome);
    intake_drop(&intake);
    return take_outcome(run, out, outcome);
}

Error *plugin_runner_generate(PluginRunner *runner, const PluginCall *call, Buf *out)
{
    PluginOutcome outcome = {0};
    Error *err = generate(runner, call, out, &outcome);
    if (!err && call->outcome)
        *call->outcome = outcome;
    else
        free(outcome.reason);
    return err;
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
