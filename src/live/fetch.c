/* Bodies on demand. A shard that gains many Applications at once lacks most bodies of a kind, and one list is then far
 * cheaper than a request for each. */
#include "live/internal.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "kube/skim.h"

enum {
    LIST_FROM_MISSING = 12,
    ITEMS_PER_REQUEST = 8, /* a request costs the server about as much as this many items of a list */
    SURVEY_PAUSE_MS = 1000,
};

static bool is_worth_listing(const Live *live, const Kind *kind, const char *ns)
{
    AUTO(vec_drop) Entries entries = index_entries(&live->index, kind, ns);
    size_t missing = 0;
    for (size_t i = 0; i < entries.len; i++)
        missing += ingest_lacks_text(live, entries.items[i]);
    return missing >= LIST_FROM_MISSING && missing * ITEMS_PER_REQUEST >= entries.len;
}

typedef struct {
    Live *live;
    Kind *kind;
} Filling;

static void on_listed_item(void *user, const WatchEvent *event)
{
    Filling *filling = user;
    if (event->step == WATCH_ITEM)
        ingest_object(filling->live, filling->kind, FROM_READ, event->text, event->metadata);
}

static bool lacks_text(const Live *live, LiveKey key)
{
    const Entry *entry = index_find(&live->index, key);
    return entry && ingest_lacks_text(live, entry);
}

/* Lists the kind if that pays, in the whole cluster or else in the key's namespace. Waits. */
static Error *fill_kind(Live *live, Kind *kind, LiveKey key)
{
    TRY(gate_enter(&kind->filling));
    AUTO(gate_release) Gate *held = &kind->filling;
    const Watcher *watcher = watcher_for(kind, key.ns);
    if (!watcher || !lacks_text(live, key))
        return NULL;
    const char *ns = key.ns ? key.ns : "";
    if (!watcher->ns && clock_ms() - kind->surveyed_ms >= SURVEY_PAUSE_MS) {
        kind->surveyed_ms = clock_ms();
        ns = is_worth_listing(live, kind, NULL) ? NULL : ns;
    }
    if (ns && !is_worth_listing(live, kind, ns))
        return NULL;
    const KubeResource *resource = kind->resource;
    Filling filling = {live, kind};
    WatchSpec spec = {resource->api_version,    resource->kind,  resource->plural, ns,
                      .handle = on_listed_item, .user = &filling};
    return error_wrap(kube_watch_list(live->client, &spec), "listing %s", resource->plural);
}

/* Leaves reply empty if there is no such object. Waits. */
static Error *read_object(Live *live, const KubeResource *resource, LiveKey key, KubeReply *reply)
{
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, resource, key.ns, key.name);
    Error *err = kube_send(live->client, &(KubeRequest){.path = buf_text(&path)}, reply);
    if (err && err->code == 404) {
        error_drop(&err);
        kube_reply_drop(reply);
        return NULL;
    }
    TRY(err);
    Str object = str_trim(buf_view(&reply->body));
    Kind *kind = index_kind(&live->index, key.group, key.kind);
    if (kind)
        ingest_object(live, kind, FROM_READ, object, skim_get(object, "metadata"));
    return NULL;
}

Error *fetch_text(Live *live, LiveKey key)
{
    Kind *kind = index_kind(&live->index, key.group, key.kind);
    if (!lacks_text(live, key))
        return NULL;
    TRY(fill_kind(live, kind, key));
    AUTO(kube_reply_drop) KubeReply reply = {0};
    return kind->resource && lacks_text(live, key) ? read_object(live, kind->resource, key, &reply) : NULL;
}

/* The version asked for, else the preferred one: an object exists whichever versions are served. Waits. */
static Error *find_resource(Live *live, LiveKey key, const char *version, const KubeResource **out)
{
    Error *err = kube_resource(live->client, key.group, version, key.kind, out);
    if (!error_is(err, ERR_NOT_FOUND))
        return err;
    error_drop(&err);
    *out = kube_resource_known(live->client, key.group, NULL, key.kind);
    return NULL;
}

/* Whether the index settles the question; *text is then the object, or NULL if there is none. */
static bool answer_from_index(Live *live, const KubeResource *resource, LiveKey key, unsigned flags, const char **text)
{
    const Kind *kind = index_kind(&live->index, key.group, key.kind);
    Entry *entry = index_entry(&live->index, kind, key.ns, key.name);
    if (entry && flags & LIVE_MANAGED_FIELDS && !(entry->flags & ENTRY_MANAGED_FIELDS)) {
        entry->flags |= ENTRY_MANAGED_FIELDS;
        index_keep_body_take(&live->index, entry, NULL);
    }
    if (flags & LIVE_FRESH || !watcher_is_current(watcher_for(kind, key.ns)))
        return false;
    *text = NULL;
    if (!entry)
        return true;
    const Extra *extra = entry_extra(entry);
    if (text_is(resource->version, kind->resource->version))
        *text = extra->body;
    else if (str_is(skim_plain(skim_get(str_of(extra->converted), "apiVersion")), resource->api_version))
        *text = extra->converted;
    return *text != NULL;
}

static void keep_converted(Live *live, const KubeResource *resource, LiveKey key, Str object)
{
    Entry *entry = index_find(&live->index, key);
    if (!entry || !entry_extra(entry)->body || resource == live->index.kinds.items[entry->kind]->resource)
        return;
    AUTO_FREE char *version = str_dup(skim_plain(skim_get(skim_get(object, "metadata"), "resourceVersion")));
    if (entry_has_version(entry, version) && index_has_room(object.len))
        entry_keep_converted_take(entry, str_dup(object));
}

Error *live_get_text(Live *live, LiveKey key, const char *version, unsigned flags, Buf *out)
{
    AUTO(live_drop) Live *held = live_ref(live);
    if (live->stopped)
        return completeness_failure(live);
    const KubeResource *resource = NULL;
    TRY(find_resource(live, key, version, &resource));
    if (!resource || text_empty(key.name) || (resource->namespaced && text_empty(key.ns)))
        return NULL;
    if (!resource->namespaced)
        key.ns = "";

    const char *kept;
    bool answered = answer_from_index(live, resource, key, flags, &kept);
    if (!answered && !(flags & LIVE_FRESH) && lacks_text(live, key)) {
        TRY(fetch_text(live, key));
        answered = answer_from_index(live, resource, key, flags, &kept);
    }
    if (answered) {
        buf_append(out, str_of(kept));
        return NULL;
    }

    AUTO(kube_reply_drop) KubeReply reply = {0};
    TRY(read_object(live, resource, key, &reply));
    if (reply.code == 0)
        return NULL;
    keep_converted(live, resource, key, buf_view(&reply.body));
    buf_append(out, buf_view(&reply.body));
    return NULL;
}

Error *live_get(Live *live, LiveKey key, const char *version, unsigned flags, json_t **out)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(live_get_text(live, key, version, flags, &text));
    *out = NULL;
    if (text.len == 0)
        return NULL;
    TRY(doc_parse(buf_view(&text), out));
    if (!(flags & LIVE_MANAGED_FIELDS))
        doc_remove(*out, "metadata.managedFields");
    return NULL;
}
