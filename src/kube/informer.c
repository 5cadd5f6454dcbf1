#include "kube/informer.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/doc.h"
#include "base/log.h"
#include "base/names.h"
#include "io/task.h"
#include "kube/skim.h"
#include "kube/watch.h"

typedef struct {
    uint32_t list; /* the last one that it was seen in or after */
    char key[];    /* "namespace/name", and after its NUL the uid and then the resourceVersion */
} Known;

static const char *known_uid(const Known *known)
{
    return strchr(known->key, '\0') + 1;
}

static const char *known_version(const Known *known)
{
    return strchr(known_uid(known), '\0') + 1;
}

struct KubeInformer {
    size_t references; /* the owner's, and one for each callback or wait under way */
    KubeClient *client;
    KubeInformerSpec spec;
    WatchSpec watch;
    Arena strings;
    Task *task;
    Names known;
    uint32_t list;
    bool listed, dropped;
    Error *failure;
    Signal changed;
};

static KubeInformer *informer_hold(KubeInformer *informer)
{
    informer->references++;
    return informer;
}

static void informer_release(KubeInformer **handle)
{
    KubeInformer *informer = MOVE(*handle);
    if (--informer->references > 0)
        return;
    const char *key;
    for (size_t at = 0; (key = set_next(&informer->known.set, &at));)
        free(NAMES_RECORD(key, Known, key));
    set_drop(&informer->known.set);
    arena_drop(&informer->strings);
    error_drop(&informer->failure);
    kube_client_drop(&informer->client);
    free(informer);
}

static const char *metadata_text(Arena *arena, Str metadata, const char *field)
{
    AUTO(buf_drop) Buf text = {0};
    skim_decode(skim_get(metadata, field), &text);
    return arena_copy(arena, buf_view(&text));
}

static KubeEvent event_of(Arena *arena, const WatchEvent *event)
{
    return (KubeEvent){.deleted = event->step == WATCH_DELETED,
                       .ns = metadata_text(arena, event->metadata, "namespace"),
                       .name = metadata_text(arena, event->metadata, "name"),
                       .uid = metadata_text(arena, event->metadata, "uid"),
                       .resource_version = arena_copy(arena, event->resource_version),
                       .text = event->text};
}

static void deliver(KubeInformer *informer, const KubeEvent *event)
{
    if (!informer->dropped)
        informer->spec.on_event(informer->spec.user, event);
}

static void report_missed_deletion(KubeInformer *informer, Known *gone)
{
    AUTO_FREE Known *known = gone;
    names_remove(&informer->known, known->key);
    AUTO_FREE char *ns = text_dup(known->key);
    char *name = strchr(ns, '/');
    *name++ = '\0';
    json_auto_t *stub =
        json_pack("{ss ss s{ss ss ss}}", "apiVersion", informer->watch.api_version, "kind", informer->watch.kind,
                  "metadata", "name", name, "uid", known_uid(known), "resourceVersion", known_version(known));
    if (stub)
        doc_set_nonempty(stub, "metadata.namespace", ns);
    AUTO_FREE char *text = doc_dump(stub);
    deliver(informer, &(KubeEvent){true, ns, name, known_uid(known), known_version(known), str_of(text)});
}

static void remember(KubeInformer *informer, const char *key, const KubeEvent *event)
{
    Known *known = mem_new(1, sizeof *known + strlen(key) + strlen(event->uid) + strlen(event->resource_version) + 3);
    known->list = informer->list;
    stpcpy(stpcpy(stpcpy(known->key, key) + 1, event->uid) + 1, event->resource_version);
    names_add(&informer->known, known->key);
}

static void on_object(KubeInformer *informer, const WatchEvent *raw)
{
    AUTO(arena_drop) Arena arena = {0};
    KubeEvent event = event_of(&arena, raw);
    const char *key = arena_printf(&arena, "%s/%s", event.ns, event.name);
    Known *known = NAMES_RECORD(names_find(&informer->known, key), Known, key);
    if (known && !text_is(known_uid(known), event.uid)) {
        report_missed_deletion(informer, known);
    } else if (known && raw->step == WATCH_ITEM && text_is(known_version(known), event.resource_version)) {
        known->list = informer->list;
        return;
    } else if (known) {
        names_remove(&informer->known, known->key);
        free(known);
    }
    if (!event.deleted)
        remember(informer, key, &event);
    deliver(informer, &event);
}

static void on_listing(KubeInformer *informer)
{
    informer->list++;
    if (informer->spec.on_listing)
        informer->spec.on_listing(informer->spec.user);
}

static void on_listed(KubeInformer *informer)
{
    AUTO(vec_drop) VEC(Known *) gone = {0};
    const char *key;
    for (size_t at = 0; (key = set_next(&informer->known.set, &at));)
        if (NAMES_RECORD(key, Known, key)->list != informer->list)
            vec_push(&gone, NAMES_RECORD(key, Known, key));
    for (size_t i = 0; i < gone.len; i++)
        report_missed_deletion(informer, gone.items[i]);
    informer->listed = true;
    signal_wake_all(&informer->changed);
    if (informer->spec.on_listed && !informer->dropped)
        informer->spec.on_listed(informer->spec.user);
}

static void on_outcome(KubeInformer *informer, const Error *err)
{
    /* Expired history is routine, and the list that follows makes up for it. */
    if (err ? err->code == 410 : !informer->failure)
        return;
    bool first = !informer->failure;
    error_drop(&informer->failure);
    informer->failure = error_copy(err);
    signal_wake_all(&informer->changed);
    if (informer->spec.on_error)
        informer->spec.on_error(informer->spec.user, err);
    else if (err && first)
        log_warn("%s", err->message);
}

static void handle(void *user, const WatchEvent *event)
{
    AUTO(informer_release) KubeInformer *informer = informer_hold(user);
    if (event->step == WATCH_LISTING)
        on_listing(informer);
    else if (event->step == WATCH_LISTED)
        on_listed(informer);
    else if (event->step == WATCH_OPEN || event->step == WATCH_FAILED)
        on_outcome(informer, event->error);
    else
        on_object(informer, event);
}

static void follow(void *user)
{
    AUTO(informer_release) KubeInformer *informer = informer_hold(user);
    kube_watch(informer->client, &informer->watch);
}

KubeInformer *kube_informer_start(KubeClient *client, const KubeInformerSpec *spec)
{
    KubeInformer *informer = NEW(KubeInformer);
    Arena *strings = &informer->strings;
    informer->references = 1;
    informer->client = kube_client_ref(client);
    informer->spec = *spec;
    informer->watch = (WatchSpec){.api_version = arena_copy(strings, str_of(spec->api_version)),
                                  .kind = arena_copy(strings, str_of(spec->kind)),
                                  .plural = arena_copy(strings, str_of(spec->plural)),
                                  .ns = arena_copy(strings, str_of(spec->ns)),
                                  .label_selector = arena_copy(strings, str_of(spec->label_selector)),
                                  .field_selector = arena_copy(strings, str_of(spec->field_selector)),
                                  .handle = handle,
                                  .user = informer};
    informer->task = task_start(follow, informer);
    return informer;
}

void kube_informer_drop(KubeInformer **informer)
{
    KubeInformer *self = MOVE(*informer);
    if (!self)
        return;
    self->dropped = true;
    signal_wake_all(&self->changed);
    task_drop(&self->task);
    informer_release(&self);
}

Error *kube_informer_wait(KubeInformer *informer)
{
    AUTO(informer_release) KubeInformer *held = informer_hold(informer);
    while (!informer->listed && !informer->failure && !informer->dropped)
        TRY(signal_wait(&informer->changed, NO_TIMEOUT));
    if (informer->listed)
        return NULL;
    return informer->failure ? error_copy(informer->failure) : error_new(ERR_UNAVAILABLE, "the watch was stopped");
}

static void handle_plain_list(void *user, const WatchEvent *raw)
{
    const KubeInformerSpec *spec = user;
    if (raw->step != WATCH_ITEM)
        return;
    AUTO(arena_drop) Arena arena = {0};
    KubeEvent event = event_of(&arena, raw);
    spec->on_event(spec->user, &event);
}

Error *kube_list(KubeClient *client, const KubeInformerSpec *spec)
{
    WatchSpec watch = {spec->api_version,    spec->kind,           spec->plural,      spec->ns,
                       spec->label_selector, spec->field_selector, handle_plain_list, (void *)spec};
    return kube_watch_list(client, &watch);
}
