#include "report/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/glob.h"
#include "base/log.h"
#include "io/task.h"
#include "model/app.h"

/* Events take few of the API server's turns, but more as they pile up, so that a large first sync loses none. */
enum { MAX_BACKLOG = 4096, FEW_SENDERS = 4, BACKLOG_PER_SENDER = 64, MAX_MESSAGE_BYTES = 2048 };

struct Events {
    KubeClient *client;
    const Shard *shard;
    const StrList *reasons;
    json_t *backlog; /* [slot, namespace, the Event as text] */
    TaskGroup senders;
};

Events *events_new(KubeClient *client, const Shard *shard, const StrList *reasons)
{
    Events *events = NEW(Events);
    *events = (Events){client, shard, reasons, json_array()};
    return events;
}

void events_drop(Events **handle)
{
    if (!*handle)
        return;
    task_group_drop(&(*handle)->senders);
    json_decref((*handle)->backlog);
    mem_drop(handle);
}

json_t *staged_event_new(const char *reason, bool warning, const char *message)
{
    return json_pack("{s:s,s:s,s:o}", "reason", reason, "type", warning ? "Warning" : "Normal", "message",
                     doc_string((Str){message, MIN(strlen(message), MAX_MESSAGE_BYTES)}));
}

static bool matches_any(const json_t *globs, const char *text)
{
    DOC_EACH(glob, globs)
        if (glob_match(GLOB_TEXT, str_of(doc_str(glob, "")), str_of(text)))
            return true;
    return false;
}

static void add_labels(const EventSubject *subject, const json_t *object, json_t *event)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(doc_get(object, "metadata.labels"), key, value)
        if (matches_any(subject->settings->include_event_labels, key) &&
            !matches_any(subject->settings->exclude_event_labels, key))
            json_object_set(doc_ensure(event, "metadata.labels"), key, value);
}

static void complete(const EventSubject *subject, json_t *event)
{
    static int64_t last_ns;
    last_ns = MAX(last_ns + 1, clock_wall_ms() * 1000000);
    const json_t *app = subject->app;
    AUTO_FREE char *name = text_printf("%s.%" PRIx64, doc_str(app, "metadata.name"), last_ns);
    doc_set_str(event, "metadata.name", name);
    doc_set_str(event, "metadata.namespace", doc_str(app, "metadata.namespace"));
    doc_set_str(event, "metadata.annotations.dest-server", doc_str(app, "spec.destination.server"));
    doc_set_str(event, "metadata.annotations.dest-namespace", doc_str(app, "spec.destination.namespace"));
    add_labels(subject, subject->project, event);
    add_labels(subject, app, event);
    static const char *const identity[] = {"name", "namespace", "uid", "resourceVersion"};
    json_t *involved = json_pack("{s:s,s:s}", "apiVersion", APP_API_VERSION, "kind", "Application");
    for (size_t i = 0; i < COUNT(identity); i++)
        doc_set_copy(involved, identity[i], doc_get(doc_get(app, "metadata"), identity[i]));
    doc_set_take(event, "involvedObject", involved);
    doc_set_str(event, "source.component", "argocd-application-controller");
    doc_set_str(event, "firstTimestamp", time_format(clock_wall_s()).text);
    doc_set_str(event, "lastTimestamp", time_format(clock_wall_s()).text);
    doc_set_take(event, "count", json_integer(1));
}

typedef struct {
    const Shard *shard;
    unsigned slot;
} Sender;

static Error *may_send(void *user)
{
    const Sender *sender = user;
    return shard_may_write(sender->shard, sender->slot);
}

static void send_backlog(void *user)
{
    Events *events = user;
    while (json_array_size(events->backlog) > 0 && !task_is_cancelled()) {
        json_auto_t *item = json_incref(json_array_get(events->backlog, 0));
        json_array_remove(events->backlog, 0);
        AUTO(buf_drop) Buf path = {0};
        kube_path(&path, "v1", "events", doc_str(json_array_get(item, 1), ""), NULL);
        kube_query(&path, "fieldValidation", "Ignore");
        Sender sender = {events->shard, (unsigned)doc_int(json_array_get(item, 0), "")};
        KubeRequest request = {"POST", buf_text(&path), .body = str_of(doc_str(json_array_get(item, 2), "")),
                               .guard = may_send, .guard_user = &sender};
        AUTO(error_drop) Error *err = kube_send(events->client, &request, NULL);
        if (err)
            log_app(err->kind == ERR_DENIED ? LOG_WARN : LOG_DEBUG, NULL, "dropped an Event: %s", err->message);
    }
}

void events_send(Events *events, const EventSubject *subject, const json_t *staged)
{
    const StrList *reasons = events->reasons;
    DOC_EACH(event, staged) {
        log_app(doc_is(event, "type", "Warning") ? LOG_WARN : LOG_INFO, subject->key, "%s", doc_str(event, "message"));
        bool enabled = strlist_has(reasons, "all") || strlist_has(reasons, doc_str(event, "reason"));
        if (!enabled || json_array_size(events->backlog) >= MAX_BACKLOG)
            continue;
        complete(subject, event);
        AUTO_FREE char *text = doc_dump(event);
        json_array_append_new(events->backlog,
                              json_pack("[i,s,s]", (int)subject->slot, doc_str(event, "metadata.namespace"), text));
        if (events->senders.count < MAX(FEW_SENDERS, json_array_size(events->backlog) / BACKLOG_PER_SENDER))
            task_spawn(&events->senders, send_backlog, events);
    }
}
