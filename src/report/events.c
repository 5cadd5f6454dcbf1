#include "report/events.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/glob.h"
#include "base/log.h"
#include "io/task.h"
#include "model/app.h"

/* Events take few of the API server's turns, since a commit may come at any moment. They take more once they are late
 * or pile up, so that a large first sync loses none. */
enum { FEW_SENDERS = 2, MOST_SENDERS = 32, BACKLOG_PER_SENDER = 64, MAX_MESSAGE_BYTES = 2048, LOOK_AGAIN_MS = 200 };
#define MAX_BACKLOG_BYTES (8 * MIB)
#define LONGEST_DELAY_MS (2 * MINUTE_MS)

/* An Event waits as the text of an array: when it happened, its labels, and the values of these fields. */
enum { PLACE_OF_TIME, PLACE_OF_LABELS, PLACE_OF_FIELDS };
static const struct {
    const char *in_event, *in_app; /* a field that is not the Application's is the staged Event's */
} fields[] = {
    {"involvedObject.name", "metadata.name"},
    {"involvedObject.namespace", "metadata.namespace"},
    {"involvedObject.uid", "metadata.uid"},
    {"involvedObject.resourceVersion", "metadata.resourceVersion"},
    {"metadata.annotations.dest-server", "spec.destination.server"},
    {"metadata.annotations.dest-namespace", "spec.destination.namespace"},
    {"reason"},
    {"type"},
    {"message"},
};

struct Events {
    EventsSpec spec;
    json_t *backlog;
    size_t backlog_bytes, in_flight;
    int64_t backlog_since_ms;
    TaskGroup senders;
};

Events *events_new(const EventsSpec *spec)
{
    Events *events = NEW(Events);
    *events = (Events){*spec, json_array()};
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

static void add_labels(const EventSubject *subject, const json_t *object, json_t *labels)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(doc_get(object, "metadata.labels"), key, value)
        if (matches_any(subject->settings->include_event_labels, key) &&
            !matches_any(subject->settings->exclude_event_labels, key))
            json_object_set(labels, key, value);
}

static char *pack(const EventSubject *subject, const json_t *staged)
{
    /* It is part of the Event's name too, so no two are equal. */
    static int64_t last_ns;
    last_ns = MAX(last_ns + 1, clock_wall_ms() * 1000000);
    json_auto_t *packed = json_pack("[I,{}]", (json_int_t)last_ns);
    add_labels(subject, subject->project, json_array_get(packed, PLACE_OF_LABELS));
    add_labels(subject, subject->app, json_array_get(packed, PLACE_OF_LABELS));
    for (size_t i = 0; i < COUNT(fields); i++)
        json_array_append_new(packed, json_string(fields[i].in_app ? doc_str(subject->app, fields[i].in_app)
                                                                   : doc_str(staged, fields[i].in_event)));
    return doc_dump(packed);
}

static json_t *unpack(const char *text)
{
    json_auto_t *packed = doc_load(str_of(text));
    int64_t time_ns = json_integer_value(json_array_get(packed, PLACE_OF_TIME));
    json_t *event = json_pack("{s:{s:s,s:s},s:{s:s},s:i}", "involvedObject", "apiVersion", APP_API_VERSION, "kind",
                              "Application", "source", "component", "argocd-application-controller", "count", 1);
    for (size_t i = 0; i < COUNT(fields); i++)
        doc_set_copy(event, fields[i].in_event, json_array_get(packed, PLACE_OF_FIELDS + i));
    doc_set_take(event, "metadata.name", json_sprintf("%s.%" PRIx64, doc_str(event, "involvedObject.name"), time_ns));
    doc_set_str(event, "metadata.namespace", doc_str(event, "involvedObject.namespace"));
    doc_set_copy(event, "metadata.labels", json_array_get(packed, PLACE_OF_LABELS));
    doc_set_str(event, "firstTimestamp", time_format(time_ns / 1000000000).text);
    doc_set_str(event, "lastTimestamp", time_format(time_ns / 1000000000).text);
    return event;
}

static void send_oldest(Events *events)
{
    const json_t *oldest = json_array_get(events->backlog, 0);
    json_auto_t *event = unpack(json_string_value(oldest));
    events->backlog_bytes -= json_string_length(oldest);
    json_array_remove(events->backlog, 0);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "v1", "events", doc_str(event, "metadata.namespace"), NULL);
    kube_query(&path, "fieldValidation", "Ignore");
    events->in_flight++;
    AUTO(error_drop)
    Error *err = kube_send(events->spec.client, &(KubeRequest){"POST", buf_text(&path), .json = event}, NULL);
    events->in_flight--;
    if (err)
        log_app(err->kind == ERR_DENIED ? LOG_WARN : LOG_DEBUG, NULL, "dropped an Event: %s", err->message);
}

static bool should_wait(const Events *events)
{
    return events->backlog_bytes < MAX_BACKLOG_BYTES / 2 && clock_ms() - events->backlog_since_ms < LONGEST_DELAY_MS &&
           (events->in_flight >= FEW_SENDERS || events->spec.is_busy(events->spec.user));
}

static void send_backlog(void *user)
{
    Events *events = user;
    while (json_array_size(events->backlog) > 0 && !task_is_cancelled()) {
        if (should_wait(events))
            error_discard(task_sleep(LOOK_AGAIN_MS));
        else
            send_oldest(events);
    }
}

void events_send(Events *events, const EventSubject *subject, const json_t *staged)
{
    const StrList *reasons = events->spec.reasons;
    DOC_EACH(event, staged) {
        log_app(doc_is(event, "type", "Warning") ? LOG_WARN : LOG_INFO, subject->key, "%s", doc_str(event, "message"));
        bool enabled = strlist_has(reasons, "all") || strlist_has(reasons, doc_str(event, "reason"));
        if (!enabled || events->backlog_bytes >= MAX_BACKLOG_BYTES)
            continue;
        if (json_array_size(events->backlog) == 0)
            events->backlog_since_ms = clock_ms();
        AUTO_FREE char *text = pack(subject, event);
        events->backlog_bytes += strlen(text);
        json_array_append_new(events->backlog, json_string_nocheck(text));
        size_t wanted = MAX(FEW_SENDERS, json_array_size(events->backlog) / BACKLOG_PER_SENDER);
        if (events->senders.count < MIN(wanted, MOST_SENDERS))
            task_spawn(&events->senders, send_backlog, events);
    }
}
