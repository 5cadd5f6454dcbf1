#include "rpc/sidecar_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "rpc/methods.h"
#include "rpc/upload.h"

#define UNCLAIMED_LIFETIME_MS (10 * MINUTE_MS)
/* A stock sidecar sends SIGKILL this long after its caller has gone. */
#define STOCK_KILL_DELAY_MS (5 * SECOND_MS)

typedef enum { RUN_WAITING, RUN_RUNNING, RUN_DONE } RunState;

typedef struct Run {
    SidecarQueue *queue;
    TAILQ_ENTRY(Run) siblings;
    Digest key;
    Sidecar *sidecar;
    Parcel *parcel;
    char *app_path;
    json_t *env, *git_env;
    bool fresh;

    RunState state;
    size_t callers;
    bool claimed; /* its result was handed out, or is of no use to later callers */
    Signal changed;
    Error *err;
    Buf output;
} Run;

struct SidecarQueue {
    size_t limit, running;
    int64_t timeout_ms;
    TAILQ_HEAD(, Run) runs; /* in order of arrival */
    json_t *last_turns;     /* by Project: the turn at which it last started a run */
    json_int_t turn;
    TaskGroup tasks;
};

static Metric run_count = {"flotilla_sidecar_runs", "Plugin runs that the repo-server holds, by state.", METRIC_GAUGE,
                           .labels = {"state"}};

SidecarQueue *sidecar_queue_new(size_t limit, int64_t timeout_ms)
{
    SidecarQueue *queue = NEW(SidecarQueue);
    *queue = (SidecarQueue){.limit = limit, .timeout_ms = timeout_ms, .last_turns = json_object()};
    TAILQ_INIT(&queue->runs);
    return queue;
}

void sidecar_queue_drop(SidecarQueue **slot)
{
    SidecarQueue *queue = MOVE(*slot);
    if (!queue)
        return;
    task_group_drop(&queue->tasks);
    json_decref(queue->last_turns);
    free(queue);
}

Digest sidecar_call_key(const Sidecar *sidecar, const char *content, const PluginCall *call)
{
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    AUTO_FREE char *env = doc_dump(call->env);
    const char *fields[] = {sidecar->path, sidecar->incarnation, content, call->app_path, env};
    for (size_t i = 0; i < COUNT(fields); i++)
        sha256_add_field(hash, str_of(fields[i]));
    return sha256_finish(hash);
}

static const char *run_project(const Run *run)
{
    return doc_key_str(run->env, "ARGOCD_APP_PROJECT_NAME");
}

static json_int_t last_turn(const Run *run)
{
    return json_integer_value(json_object_get(run->queue->last_turns, run_project(run)));
}

static void queue_advance(SidecarQueue *queue)
{
    for (;;) {
        Run *next = NULL;
        size_t waiting = 0;
        for (Run *run = TAILQ_FIRST(&queue->runs); run; run = TAILQ_NEXT(run, siblings)) {
            if (run->state != RUN_WAITING)
                continue;
            waiting++;
            if (!next || last_turn(run) < last_turn(next))
                next = run;
        }
        metric_set(&run_count, (double)waiting, LABELS("waiting"));
        metric_set(&run_count, (double)queue->running, LABELS("running"));
        if (!next && queue->running == 0)
            json_object_clear(queue->last_turns);
        if (!next || (queue->limit && queue->running >= queue->limit))
            return;
        json_object_set_new(queue->last_turns, run_project(next), json_integer(++queue->turn));
        queue->running++;
        next->state = RUN_RUNNING;
        signal_wake_all(&next->changed);
    }
}

static Error *run_call_sidecar(Run *run)
{
    PluginCall call = {.app_path = run->app_path, .env = run->env, .git_env = run->git_env, .fresh = run->fresh};
    int64_t timeout_ms = run->sidecar->is_flotilla ? NO_TIMEOUT : run->queue->timeout_ms, began = clock_ms();
    json_auto_t *reply = NULL;
    Error *err = sidecar_upload(run->sidecar, &RPC_CMP_GENERATE, run->parcel, &call, timeout_ms, &reply);
    if (!err)
        return manifests_to_lines(doc_get(reply, "manifests"), &run->output);
    /* The sidecar gives up a little before the deadline, with an error of no particular kind. */
    if (timeout_ms == NO_TIMEOUT || err->kind == ERR_CANCELLED || clock_ms() - began < timeout_ms - 200)
        return err;
    error_discard(task_sleep(STOCK_KILL_DELAY_MS));
    err->kind = ERR_FAILED;
    return error_wrap(err, "the plugin ran longer than --plugin-timeout, %s", duration_format(timeout_ms).text);
}

static void run_body(void *user)
{
    Run *run = user;
    SidecarQueue *queue = run->queue;
    while (run->state == RUN_WAITING && !error_discard(signal_wait(&run->changed, NO_TIMEOUT))) {
    }
    if (run->state == RUN_RUNNING) {
        run->err = run_call_sidecar(run);
        queue->running--;
    }
    run->state = RUN_DONE;
    parcel_drop(&run->parcel);
    signal_wake_all(&run->changed);
    queue_advance(queue);

    while (run->callers > 0 || !run->claimed)
        if (error_discard(signal_wait(&run->changed, UNCLAIMED_LIFETIME_MS)) && run->callers == 0)
            break;
    TAILQ_REMOVE(&queue->runs, run, siblings);
    free(run->app_path);
    json_decref(run->env);
    json_decref(run->git_env);
    error_drop(&run->err);
    buf_drop(&run->output);
    free(run);
}

/* A hard refresh takes a run that has not started, or one that an earlier hard refresh started and then left. */
static bool run_answers(const Run *run, const Digest *key, bool fresh)
{
    if (run->claimed || !text_is(run->key.hex, key->hex))
        return false;
    return !fresh || run->state == RUN_WAITING || (run->fresh && run->callers == 0);
}

static bool run_is_outdated_by(const Run *old, const Run *run)
{
    static const char *const same[] = {"ARGOCD_APP_NAME", "ARGOCD_APP_SOURCE_REPO_URL", "ARGOCD_APP_SOURCE_PATH",
                                       "ARGOCD_APP_SOURCE_TARGET_REVISION", "ARGOCD_APP_PARAMETERS"};
    if (old->state != RUN_WAITING || old->sidecar != run->sidecar)
        return false;
    for (size_t i = 0; i < COUNT(same); i++)
        if (!text_is(doc_key_str(old->env, same[i]), doc_key_str(run->env, same[i])))
            return false;
    return !text_is(doc_key_str(old->env, "ARGOCD_APP_REVISION"), doc_key_str(run->env, "ARGOCD_APP_REVISION"));
}

static void queue_insert(SidecarQueue *queue, Run *run)
{
    Run *old = TAILQ_FIRST(&queue->runs);
    while (old && !run_is_outdated_by(old, run))
        old = TAILQ_NEXT(old, siblings);
    if (old) {
        TAILQ_INSERT_BEFORE(old, run, siblings);
        old->state = RUN_DONE;
        old->claimed = true;
        old->err = error_new(ERR_CONFLICT, "a run for another commit took this one's place in the queue");
        signal_wake_all(&old->changed);
    } else {
        TAILQ_INSERT_TAIL(&queue->runs, run, siblings);
    }
    task_spawn(&queue->tasks, run_body, run);
    queue_advance(queue);
}

Error *sidecar_queue_generate(SidecarQueue *queue, Sidecar *sidecar, Parcel *parcel, const PluginCall *call, Buf *out)
{
    Digest key = sidecar_call_key(sidecar, parcel->summary.checksum.hex, call);
    Run *run = TAILQ_FIRST(&queue->runs);
    while (run && !run_answers(run, &key, call->fresh))
        run = TAILQ_NEXT(run, siblings);
    if (!run) {
        run = NEW(Run);
        *run = (Run){.queue = queue, .key = key, .sidecar = sidecar, .parcel = parcel_ref(parcel)};
        run->app_path = text_dup(call->app_path);
        run->env = json_deep_copy(call->env);
        queue_insert(queue, run);
    }
    if (!run->git_env || run->state == RUN_WAITING) {
        /* Credentials are lent for the length of a call, so the latest caller's last longest. */
        json_decref(run->git_env);
        run->git_env = json_deep_copy(call->git_env);
    }
    run->fresh |= call->fresh;

    Error *err = NULL;
    run->callers++;
    while (run->state != RUN_DONE && !err)
        err = signal_wait(&run->changed, NO_TIMEOUT);
    run->callers--;
    if (run->state == RUN_DONE)
        signal_wake_all(&run->changed);
    if (err)
        return err;
    run->claimed = true;
    if (!run->err)
        buf_append(out, buf_view(&run->output));
    return error_copy(run->err);
}
