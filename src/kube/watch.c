#include "kube/watch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "kube/internal.h"
#include "kube/skim.h"
#include "kube/splitter.h"

#define PAGE_SIZE "500"
#define OR_WHOLE(kind) KUBE_JSON ";as=" kind ";g=meta.k8s.io;v=v1," KUBE_JSON
#define METADATA_LIST OR_WHOLE("PartialObjectMetadataList")
#define METADATA_WATCH OR_WHOLE("PartialObjectMetadata")
enum {
    PAGE_TIMEOUT_MS = 120000,
    MAX_PAGE_RETRIES = 10,
    WATCH_MIN_S = 300, /* and up to twice that, so that watches do not all end together */
    WATCH_GRACE_S = 30,
    HEALTHY_WATCH_MS = 2000,
    RESTART_MS = 1000, /* no API server is back sooner */
    FIRST_BACKOFF_MS = 200,
    MAX_BACKOFF_MS = 5000,
    MAX_REFUSED_BACKOFF_MS = 30000, /* once the server has answered, but not with a watch */
};

/* On the heap and counted, because a handler may drop the task while a chunk is still being read. */
typedef struct {
    size_t references;
    bool abandoned;
    KubeClient *client;
    const WatchSpec *spec;
    Splitter splitter;
    Buf position; /* the resourceVersion to resume from; empty when a list is needed */
    int64_t retry_after_ms, opened_ms, lost_ms;
    bool metadata_only; /* the form to ask for */
    bool needs_body;    /* the handler has turned down an object of the stream under way */
} Follower;

static void follower_release(Follower **handle)
{
    Follower *follower = MOVE(*handle);
    if (--follower->references > 0)
        return;
    splitter_drop(&follower->splitter);
    buf_drop(&follower->position);
    free(follower);
}

static void follower_drop(Follower **handle)
{
    (*handle)->abandoned = true;
    follower_release(handle);
}

static Follower *follower_new(KubeClient *client, const WatchSpec *spec)
{
    Follower *follower = NEW(Follower);
    *follower = (Follower){.references = 1, .client = client, .spec = spec, .metadata_only = spec->metadata_first};
    return follower;
}

static Error *emit(Follower *follower, WatchEvent event)
{
    follower->spec->handle(follower->spec->user, &event);
    return follower->abandoned ? error_new(ERR_CANCELLED, "cancelled") : NULL;
}

/* For steps that are reported from the task itself. */
static Error *emit_in_task(Follower *follower, WatchEvent event)
{
    if (!task_is_cancelled())
        follower->spec->handle(follower->spec->user, &event);
    return task_is_cancelled() ? error_new(ERR_CANCELLED, "cancelled") : NULL;
}

/* What was asked for decides, and not what the reply looks like, so that metadata never passes for a whole object. */
static WatchEvent event_about(Follower *follower, WatchStep step, Str object)
{
    Str metadata = skim_get(object, "metadata"), version = skim_plain(skim_get(metadata, "resourceVersion"));
    if (follower->metadata_only)
        return (WatchEvent){step, STR(""), metadata, version, .needs_body = &follower->needs_body};
    return (WatchEvent){step, object, metadata, version};
}

static void set_position(Follower *follower, Str resource_version)
{
    buf_resize(&follower->position, 0);
    buf_append(&follower->position, resource_version);
}

/* Items of built-in kinds come without apiVersion and kind, and start with their metadata. */
static Error *on_item(void *user, Str item)
{
    Follower *follower = user;
    if (follower->needs_body)
        return NULL;
    AUTO(buf_drop) Buf typed = {0};
    if (!follower->metadata_only && (str_starts(item, "{\"metadata\":") || skim_get(item, "kind").len == 0)) {
        buf_printf(&typed, "{\"kind\":\"%s\",\"apiVersion\":\"%s\",", follower->spec->kind,
                   follower->spec->api_version);
        buf_append(&typed, (Str){item.ptr + 1, item.len - 1});
        item = buf_view(&typed);
    }
    return emit(follower, event_about(follower, WATCH_ITEM, item));
}

static Error *on_watch_event(void *user, Str text)
{
    Follower *follower = user;
    Str type = skim_plain(skim_get(text, "type")), object = skim_get(text, "object");
    if (str_is(type, "ERROR")) {
        int64_t code = 500;
        str_to_int(skim_get(object, "code"), &code);
        return kube_status_error((int)code, object);
    }
    WatchEvent event = event_about(follower, str_is(type, "DELETED") ? WATCH_DELETED : WATCH_CHANGED, object);
    if (event.metadata.len == 0)
        return error_new(ERR_UNAVAILABLE, "a watch event has no object");
    if (!str_is(type, "BOOKMARK"))
        TRY(emit(follower, event));
    if (follower->needs_body)
        return error_new(ERR_FAILED, "a body is needed");
    if (event.resource_version.len > 0)
        set_position(follower, event.resource_version);
    return NULL;
}

static Error *on_chunk(void *user, Str chunk)
{
    AUTO(follower_release) Follower *follower = user;
    follower->references++;
    if (chunk.len > 0 || follower->splitter.list)
        return splitter_feed(&follower->splitter, chunk);
    follower->opened_ms = clock_ms();
    return emit(follower, (WatchEvent){.step = WATCH_OPEN});
}

static Buf collection_path(const WatchSpec *spec)
{
    Buf path = {0};
    kube_path(&path, spec->api_version, spec->plural, spec->ns, NULL);
    kube_query(&path, "labelSelector", spec->label_selector);
    kube_query(&path, "fieldSelector", spec->field_selector);
    return path;
}

static Error *stream(Follower *follower, const Buf *path, bool watch, int64_t timeout_ms)
{
    splitter_drop(&follower->splitter);
    follower->splitter = (Splitter){.list = !watch, .visit = watch ? on_watch_event : on_item, .user = follower};
    follower->needs_body = false;
    KubeRequest request = {.path = buf_text(path), .timeout_ms = timeout_ms};
    if (follower->metadata_only)
        request.accept = watch ? METADATA_WATCH : METADATA_LIST;
    StreamKind whole = follower->spec->batched ? STREAM_BATCHED_WATCH : STREAM_WATCH;
    StreamKind kind = !watch ? STREAM_LIST : follower->metadata_only ? STREAM_METADATA_WATCH : whole;
    return kube_stream(follower->client, &request, kind, on_chunk, follower, &follower->retry_after_ms);
}

/* Whether the last stream is to be asked for again, with bodies. An add-on API that cannot send metadata alone has no
 * one way to say so. */
static bool switch_to_bodies(Follower *follower, const Error *err)
{
    int code = err ? err->code : 0;
    bool unserved = code == 400 || code == 406 || code == 415 || code == 500 || code == 501;
    if (!follower->metadata_only || !(follower->needs_body || unserved) || task_is_cancelled())
        return false;
    follower->metadata_only = false;
    return true;
}

static Error *list_page(Follower *follower, const char *token)
{
    /* Each request for a first page sees the collection at another moment. */
    if (!*token)
        TRY(emit_in_task(follower, (WatchEvent){.step = WATCH_LISTING}));
    AUTO(buf_drop) Buf path = collection_path(follower->spec);
    kube_query(&path, "limit", PAGE_SIZE);
    kube_query(&path, "continue", token);
    for (unsigned tries = 0;; tries++) {
        Error *err = stream(follower, &path, false, PAGE_TIMEOUT_MS);
        if (!err)
            break;
        if (err->code != 429 || tries == MAX_PAGE_RETRIES)
            return err;
        error_drop(&err);
        TRY(task_sleep(follower->retry_after_ms + backoff_ms(tries, FIRST_BACKOFF_MS, MAX_BACKOFF_MS)));
    }
    /* Anything less must not pass for an empty list. */
    if (!splitter_is_whole(&follower->splitter) || skim_get(buf_view(&follower->splitter.envelope), "items").len == 0)
        return error_new(ERR_UNAVAILABLE, "the reply is not a complete list");
    return NULL;
}

/* With no resourceVersion, a list is at least as new as every write that was answered before it began. */
static Error *list_all(Follower *follower)
{
    AUTO(buf_drop) Buf token = {0};
    Str metadata;
    do {
        Error *err = list_page(follower, buf_text(&token));
        if (switch_to_bodies(follower, err)) {
            error_drop(&err);
            err = list_page(follower, buf_text(&token));
        }
        TRY(err);
        metadata = skim_get(buf_view(&follower->splitter.envelope), "metadata");
        buf_resize(&token, 0);
        skim_decode(skim_get(metadata, "continue"), &token);
    } while (token.len > 0);
    set_position(follower, skim_plain(skim_get(metadata, "resourceVersion")));
    return emit_in_task(follower,
                        (WatchEvent){.step = WATCH_LISTED, .resource_version = buf_view(&follower->position)});
}

static Error *watch_once(Follower *follower)
{
    int64_t seconds = WATCH_MIN_S + (int64_t)random_below(WATCH_MIN_S);
    AUTO(buf_drop) Buf path = collection_path(follower->spec);
    kube_query(&path, "watch", "true");
    kube_query(&path, "resourceVersion", buf_text(&follower->position));
    buf_printf(&path, "&allowWatchBookmarks=true&timeoutSeconds=%d", (int)seconds);
    return stream(follower, &path, true, (seconds + WATCH_GRACE_S) * SECOND_MS);
}

static Error *collect(void *reply, Str chunk)
{
    buf_append(reply, chunk);
    return ((Buf *)reply)->len > HTTP_DEFAULT_MAX_BYTES ? error_new(ERR_TOO_LARGE, "a list of one is too large") : NULL;
}

/* After etcd is restored from a backup, versions start again from the backup's. The server accepts a watch from a
 * later one, and stays silent until it gets there. So before a watch resumes, the server is asked where it is. */
static Error *check_position(Follower *follower)
{
    AUTO(buf_drop) Buf path = collection_path(follower->spec);
    AUTO(buf_drop) Buf reply = {0};
    kube_query(&path, "limit", "1");
    KubeRequest request = {.path = buf_text(&path), .accept = METADATA_LIST};
    TRY(kube_stream(follower->client, &request, STREAM_LIST, collect, &reply, &follower->retry_after_ms));
    Str present = skim_plain(skim_get(skim_get(buf_view(&reply), "metadata"), "resourceVersion"));
    int64_t theirs = 0, ours = 0;
    if (str_to_int(present, &theirs) && str_to_int(buf_view(&follower->position), &ours) && theirs < ours)
        set_position(follower, STR(""));
    return NULL;
}

static Error *follow_once(Follower *follower)
{
    follower->opened_ms = 0;
    if (follower->position.len > 0)
        TRY(check_position(follower));
    if (follower->position.len == 0)
        TRY(list_all(follower));
    int64_t began_ms = clock_ms();
    Error *err = watch_once(follower);
    if (switch_to_bodies(follower, err)) {
        error_drop(&err);
        err = watch_once(follower);
    }
    int64_t lasted_ms = clock_ms() - began_ms;
    if (!err && lasted_ms >= WATCH_MIN_S * SECOND_MS)
        follower->metadata_only = follower->spec->metadata_first;
    /* A server that fails to encode an event just ends the watch, and would do so for ever. */
    else if (!err && lasted_ms < HEALTHY_WATCH_MS)
        follower->metadata_only = false;
    return err;
}

/* A restored server may have passed our position again by the time that we are back, with other changes under the same
 * numbers. Nothing tells that from a restart, after which a list is due anyway, as the server's history starts anew. */
static void note_absence(Follower *follower, const Error *err)
{
    bool absent = err && (err->code == 0 || err->code >= 500);
    if (follower->opened_ms || !follower->lost_ms)
        follower->lost_ms = clock_ms();
    else if (absent && clock_ms() - follower->lost_ms >= RESTART_MS)
        set_position(follower, STR(""));
}

/* 410: history was compacted. 504: our position is ahead of the server's. 404: a CRD went. */
static bool needs_list(const Error *err)
{
    return err && (err->code == 410 || err->code == 504 || err->code == 404 || err->code == 400);
}

void kube_watch(KubeClient *client, const WatchSpec *spec)
{
    AUTO(follower_drop) Follower *follower = follower_new(client, spec);
    int last_code = 0;
    for (unsigned failures = 0;;) {
        AUTO(error_drop) Error *err = follow_once(follower);
        if (task_is_cancelled())
            return;
        note_absence(follower, err);
        if (needs_list(err))
            set_position(follower, STR(""));
        if (follower->opened_ms && clock_ms() - follower->opened_ms >= HEALTHY_WATCH_MS)
            failures = 0;
        if (err) {
            err = error_wrap(err, "watching %s of %s", spec->plural, spec->api_version);
            error_discard(emit_in_task(follower, (WatchEvent){.step = WATCH_FAILED, .error = err}));
        }
        int64_t longest = err && err->code ? MAX_REFUSED_BACKOFF_MS : MAX_BACKOFF_MS;
        /* A server that fails in a new way is making progress, as when it starts up. */
        if (err && err->code != last_code)
            failures = MIN(failures, 1U);
        last_code = err ? err->code : 0;
        int64_t delay = failures == 0 ? 0 : backoff_ms(failures - 1, FIRST_BACKOFF_MS, longest);
        failures++;
        if (error_discard(task_sleep(delay + follower->retry_after_ms)))
            return;
    }
}

Error *kube_watch_list(KubeClient *client, const WatchSpec *spec)
{
    AUTO(kube_client_drop) KubeClient *held = kube_client_ref(client);
    AUTO(follower_drop) Follower *follower = follower_new(client, spec);
    return list_all(follower);
}
