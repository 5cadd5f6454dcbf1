#include "rpc/sidecar_queue.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/metrics.h"
#include "io/task.h"

/* Lives on its caller's stack. */
typedef struct {
    Ticket ticket;
    const char *plugin;
    const json_t *env;
    int64_t since_ms;
    bool is_trial;
    bool is_outdated; /* and so out of the line */
    Signal changed;
} QueuedCall;

static Metric run_count = {"flotilla_sidecar_runs", "Plugin runs that the repo-server holds, by state.", METRIC_GAUGE,
                           .labels = {"state"}};

static void advance(SidecarQueue *queue)
{
    Admission *line = &queue->line;
    for (Ticket *next; (next = admission_next(line, (MemoryRoom){0}));)
        signal_wake_all(&((QueuedCall *)next->user)->changed);
    metric_set(&run_count, (double)line->tickets.len - line->running, LABELS("waiting"));
    metric_set(&run_count, line->running, LABELS("running"));
    if (line->tickets.len == 0)
        admission_drop(line);
}

static bool same_variable(const QueuedCall *a, const QueuedCall *b, const char *name)
{
    return text_is(doc_key_str(a->env, name), doc_key_str(b->env, name));
}

static bool is_outdated_by(const QueuedCall *old, const QueuedCall *call)
{
    static const char *const identity[] = {"ARGOCD_APP_NAME", "ARGOCD_APP_SOURCE_REPO_URL", "ARGOCD_APP_SOURCE_PATH",
                                           "ARGOCD_APP_SOURCE_TARGET_REVISION", "ARGOCD_APP_PARAMETERS"};
    for (size_t i = 0; i < COUNT(identity); i++)
        if (!same_variable(old, call, identity[i]))
            return false;
    return text_is(old->plugin, call->plugin) && old->is_trial == call->is_trial &&
           !same_variable(old, call, "ARGOCD_APP_REVISION");
}

static void take_place(SidecarQueue *queue, QueuedCall *call)
{
    for (size_t i = 0; i < queue->line.tickets.len; i++) {
        QueuedCall *old = queue->line.tickets.items[i]->user;
        if (!old->ticket.running && is_outdated_by(old, call)) {
            admission_replace(&queue->line, &old->ticket, &call->ticket);
            old->is_outdated = true;
            signal_wake_all(&old->changed);
            return;
        }
    }
    admission_add(&queue->line, &call->ticket);
}

Error *sidecar_queue_run(SidecarQueue *queue, const char *plugin, const PluginCall *call, Error *(*run)(void *user),
                         void *user)
{
    QueuedCall queued = {.plugin = plugin, .env = call->env, .since_ms = clock_ms(), .is_trial = call->is_trial};
    queued.ticket = (Ticket){&queue->all, doc_key_str(call->env, "ARGOCD_APP_PROJECT_NAME"), .user = &queued,
                             .priority = call->priority};
    take_place(queue, &queued);
    advance(queue);
    Error *err = queued.ticket.running ? NULL : signal_wait(&queued.changed, NO_TIMEOUT);
    if (queued.is_outdated)
        return err ? err : error_new(ERR_CONFLICT, "a run for another commit took this one's place in the queue");
    if (!err)
        err = run(user);
    admission_remove(&queue->line, &queued.ticket);
    advance(queue);
    return err;
}

void sidecar_queue_describe(const SidecarQueue *queue, const char *plugin, json_t *waiting)
{
    json_int_t position = (json_int_t)json_array_size(waiting);
    for (size_t i = 0; i < queue->line.tickets.len; i++) {
        const QueuedCall *call = queue->line.tickets.items[i]->user;
        position += !call->ticket.running;
        if (!call->ticket.running && text_is(call->plugin, plugin))
            json_array_append_new(waiting,
                                  json_pack("{s:s,s:s,s:f,s:I,s:s}", "application",
                                            doc_key_str(call->env, "ARGOCD_APP_NAME"), "project", call->ticket.project,
                                            "seconds", (double)(clock_ms() - call->since_ms) / SECOND_MS, "position",
                                            position, "reason", "the repo-server's parallelism limit"));
    }
}
