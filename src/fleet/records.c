#include "fleet/records.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "fleet/app_lease.h"
#include "fleet/apps.h"
#include "fleet/holds.h"
#include "kube/informer.h"
#include "shard/lease.h"

#define NAME_PREFIX "flotilla-app-"
#define RECORD_ANNOTATION "flotilla/record"

typedef struct {
    char *text, *key, *version;
    int64_t format;
} Stored;

struct Records {
    KubeClient *client;
    KubeInformer *informer;
    Map by_name; /* holds too, which have no text here */
    bool watch_fails;
    void (*on_hold)(void *user, const char *key);
    void *user;
};

static void stored_free(void *value)
{
    Stored *stored = value;
    if (!stored)
        return;
    free(stored->text);
    free(stored->key);
    free(stored->version);
    free(stored);
}

static void remember(Records *records, const char *name, const json_t *lease)
{
    Stored *stored = lease ? NEW(Stored) : NULL;
    if (stored) {
        *stored = (Stored){text_dup(doc_annotation(lease, RECORD_ANNOTATION)),
                           text_dup(doc_annotation(lease, APP_LEASE_APPLICATION)),
                           text_dup(doc_str(lease, "metadata.resourceVersion"))};
        str_to_int(str_of(doc_annotation(lease, FORMAT_ANNOTATION)), &stored->format);
    }
    stored_free(stored ? map_put(&records->by_name, name, stored) : map_remove(&records->by_name, name));
}

/* The echo of a write may briefly undo a later one. A write that is based on it then conflicts, and is tried again. */
static void on_event(void *user, const KubeEvent *event)
{
    Records *records = user;
    bool is_hold = text_starts(event->name, HOLD_PREFIX);
    if (!is_hold && !text_starts(event->name, NAME_PREFIX))
        return;
    json_auto_t *lease = event->deleted ? NULL : doc_load(event->text);
    const Stored *before = map_get(&records->by_name, event->name);
    const char *key = lease ? doc_annotation(lease, APP_LEASE_APPLICATION) : before ? before->key : NULL;
    if (is_hold && key)
        records->on_hold(records->user, key);
    remember(records, event->name, lease);
}

/* The shard reports it, with the Role that is missing. */
static void on_error(void *user, const Error *err)
{
    ((Records *)user)->watch_fails = err != NULL;
    if (err)
        log_debug("watching the records of Applications: %s", err->message);
}

Records *records_new(KubeClient *client, void (*on_hold)(void *user, const char *key), void *user)
{
    Records *records = NEW(Records);
    *records = (Records){client, .on_hold = on_hold, .user = user};
    return records;
}

Error *records_start(Records *records)
{
    KubeInformerSpec spec = lease_informer_spec(kube_client_namespace(records->client));
    spec.label_selector = APP_LEASE_LABEL;
    spec.on_event = on_event;
    spec.on_error = on_error;
    spec.user = records;
    records->informer = kube_informer_start(records->client, &spec);
    Error *err = kube_informer_wait(records->informer);
    if (error_is(err, ERR_DENIED))
        error_drop(&err);
    return err;
}

void records_drop(Records **handle)
{
    if (!*handle)
        return;
    kube_informer_drop(&(*handle)->informer);
    map_clear(&(*handle)->by_name, stored_free);
    mem_drop(handle);
}

static char *name_for(const json_t *app)
{
    return text_printf(NAME_PREFIX "%s", doc_str(app, "metadata.uid"));
}

Error *records_get(const Records *records, const json_t *app, json_t **out)
{
    AUTO_FREE char *name = name_for(app);
    const Stored *stored = map_get(&records->by_name, name);
    if (stored && stored->format > APP_LEASE_FORMAT)
        return error_new(ERR_INVALID, "Lease %s has format %lld, which needs a newer Flotilla", name,
                         (long long)stored->format);
    /* A damaged one is as good as none: what it held is held again, and must be confirmed again. */
    json_auto_t *record = stored ? doc_load(str_of(stored->text)) : NULL;
    *out = json_is_object(record) ? MOVE(record) : json_object();
    return NULL;
}

/* lease is the whole Lease, or NULL to delete it. */
static Error *send(Records *records, const char *name, json_t *lease, KubeGuard *guard, void *user)
{
    const Stored *stored = map_get(&records->by_name, name);
    AppLeaseWrite write = {
        kube_client_namespace(records->client), name, stored ? stored->version : NULL, lease, guard, user};
    json_auto_t *written = NULL;
    Error *err = app_lease_write(records->client, &write, &written);
    if (!err || err->kind == ERR_NOT_FOUND)
        remember(records, name, written);
    if (error_is(err, ERR_NOT_FOUND))
        err->kind = ERR_CONFLICT;
    return err;
}

Error *records_put(Records *records, const json_t *app, const json_t *record, KubeGuard *guard, void *user)
{
    AUTO_FREE char *name = name_for(app);
    json_auto_t *lease =
        json_object_size(record) > 0 ? app_lease_new(name, app, "application", RECORD_ANNOTATION, record) : NULL;
    return send(records, name, lease, guard, user);
}

bool records_watch_fails(const Records *records)
{
    return records->watch_fails;
}

bool records_has_hold(const Records *records, const json_t *app)
{
    AUTO_FREE char *name = hold_lease_name(app);
    return map_has(&records->by_name, name);
}

static const char *uid_in(const char *name)
{
    return name + strlen(text_starts(name, HOLD_PREFIX) ? HOLD_PREFIX : NAME_PREFIX);
}

/* A shard's watch may lag, or cover fewer namespaces than the owner's. Waits. */
static bool application_is_gone(Records *records, const char *name)
{
    const Stored *stored = map_get(&records->by_name, name);
    if (!stored || !stored->key || !strchr(stored->key, '/'))
        return false;
    AUTO(buf_drop) Buf path = {0};
    app_path(stored->key, &path);
    json_auto_t *app = NULL;
    AUTO(error_drop) Error *err = kube_get(records->client, buf_text(&path), &app);
    return err ? err->kind == ERR_NOT_FOUND : !doc_is(app, "metadata.uid", uid_in(name));
}

void records_tidy(Records *records, bool (*is_stale)(void *user, const char *key, uint64_t uid), void *user)
{
    AUTO(strlist_drop) StrList stale = {0};
    for (MapIter it = map_iter(&records->by_name); map_next(&it);)
        if (is_stale(user, ((Stored *)it.value)->key, hash_fast(str_of(uid_in(it.key)), 0)))
            strlist_add(&stale, it.key);
    for (size_t i = 0; i < stale.len; i++)
        if (application_is_gone(records, stale.items[i]))
            error_discard(send(records, stale.items[i], NULL, NULL, NULL));
}
