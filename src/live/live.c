#include "live/live.h"

#include <stdlib.h>

#include "base/doc.h"
#include "live/internal.h"

static void on_recovery(void *user)
{
    Live *live = user;
    if (live->spec.on_recovered)
        live->spec.on_recovered(live->spec.user);
}

Live *live_new(const LiveSpec *spec)
{
    Live *live = NEW(Live);
    live->references = 1;
    live->spec = *spec;
    live->client = kube_client_ref(spec->client);
    live->settings = settings_ref(spec->settings);
    live->server = text_dup(doc_str(spec->cluster, "server"));
    live->namespaces = doc_to_strlist(doc_get(spec->cluster, "namespaces"));
    live->cluster_resources = doc_bool(spec->cluster, "clusterResources");
    live->recovery = timer_new(on_recovery, live);
    watchers_start(live);
    return live;
}

Live *live_ref(Live *live)
{
    live->references++;
    return live;
}

static void free_list(void *list)
{
    strlist_drop(list);
    free(list);
}

static bool owns_nothing(void *user, const char *instance)
{
    (void)user, (void)instance;
    return false;
}

void live_stop(Live *live)
{
    live->stopped = true;
    live->spec = (LiveSpec){.owns = owns_nothing};
    watchers_stop(live);
    timer_stop(live->recovery);
}

void live_drop(Live **live)
{
    Live *self = MOVE(*live);
    if (!self || --self->references > 0)
        return;
    live_stop(self);
    timer_drop(&self->recovery);
    index_drop(&self->index);
    map_clear(&self->wanted_by, free_list);
    map_clear(&self->wants, free_list);
    error_drop(&self->failure);
    strlist_drop(&self->namespaces);
    settings_drop(&self->settings);
    kube_client_drop(&self->client);
    free(self->server);
    free(self);
}

KubeClient *live_client(const Live *live)
{
    return live->client;
}

static bool index_differs(const Settings *a, const Settings *b)
{
    return a->tracking.method != b->tracking.method || !text_is(a->tracking.label_key, b->tracking.label_key) ||
           !text_is(a->tracking.installation_id, b->tracking.installation_id) || a->respect_rbac != b->respect_rbac ||
           !json_equal(a->exclusions, b->exclusions) || !json_equal(a->inclusions, b->inclusions);
}

static void forget_nodes(Live *live)
{
    for (MapIter it = map_iter(&live->index.spaces); map_next(&it);) {
        Entry *entry;
        for (size_t at = 0; (entry = set_next(&((Space *)it.value)->entries, &at));)
            entry_keep_node_take(entry, NULL);
    }
}

void live_configure(Live *live, const Settings *settings)
{
    AUTO(settings_drop) Settings *before = live->settings;
    live->settings = settings_ref(settings);
    if (!live->stopped && index_differs(before, settings)) {
        watchers_stop(live);
        index_clear(&live->index);
        watchers_start(live);
    } else if (before->hash != settings->hash) {
        forget_nodes(live);
    }
}

Error *live_in_scope(const Live *live, const char *ns)
{
    if (live->namespaces.len == 0 || (text_empty(ns) ? live->cluster_resources : strlist_has(&live->namespaces, ns)))
        return NULL;
    if (text_empty(ns))
        return error_new(ERR_DENIED,
                         "cluster-scoped objects cannot be managed in %s: its Secret lists namespaces and "
                         "does not set clusterResources",
                         live->server);
    return error_new(ERR_DENIED, "namespace \"%s\" is not managed in %s: its Secret does not list it", ns,
                     live->server);
}

static json_t *describe(const Live *live, const Entry *entry)
{
    json_t *object = entry_to_json(&live->index, entry);
    doc_set_str(object, "instance", entry_instance(entry));
    return object;
}

json_t *live_lookup(const Live *live, LiveKey key)
{
    const Entry *entry = index_find(&live->index, key);
    return entry ? describe(live, entry) : NULL;
}

LiveKey live_key_of(const json_t *entry)
{
    return (LiveKey){doc_str(entry, "group"), doc_str(entry, "kind"), doc_str(entry, "namespace"),
                     doc_str(entry, "name")};
}

int live_compare_keys(const json_t *a, const json_t *b)
{
    AUTO_FREE char *left = key_text(live_key_of(a));
    AUTO_FREE char *right = key_text(live_key_of(b));
    return strcmp(left, right);
}

static bool is_root(const Live *live, const Entry *entry)
{
    return !(entry->flags & ENTRY_GONE) && family_is_top(&live->index, entry);
}

json_t *live_roots(const Live *live, const char *instance)
{
    json_t *roots = json_array();
    const Instance *marked = index_instance(&live->index, instance);
    const Entry *entry;
    for (size_t at = 0; marked && (entry = set_next(&marked->members, &at));)
        if (is_root(live, entry))
            json_array_append_new(roots, describe(live, entry));
    doc_array_sort(roots, live_compare_keys);
    return roots;
}

static Entry *find_by_text(const Live *live, const char *key)
{
    AUTO_FREE char *copy = text_dup(key);
    char *name = copy, *group = strsep(&name, "/"), *kind = strsep(&name, "/"), *ns = strsep(&name, "/");
    return index_find(&live->index, (LiveKey){group, kind, ns, name});
}

/* Frees the text that these entries and their descendants no longer need. */
static void shed_text(Live *live, Entries *pending)
{
    AUTO(set_drop) Set seen = {0};
    while (pending->len > 0) {
        Entry *entry = pending->items[--pending->len];
        if (!set_add(&seen, entry, set_hash_address))
            continue;
        AUTO(audience_drop) Audience audience = audience_of(live, entry);
        if (audience.as_root.len > 0)
            continue;
        index_keep_body_take(&live->index, entry, NULL);
        if (audience.as_descendant.len == 0)
            entry_keep_node_take(entry, NULL);
        family_children(&live->index, entry, pending);
    }
}

static StrList *list_at(Map *map, const char *key)
{
    StrList *list = map_get(map, key);
    if (!list)
        map_put(map, key, list = NEW(StrList));
    return list;
}

/* Appends the entries that the instance wanted to dropped. */
static void withdraw_wants(Live *live, const char *instance, Entries *dropped)
{
    StrList *keys = map_remove(&live->wants, instance);
    if (!keys)
        return;
    for (size_t i = 0; i < keys->len; i++) {
        StrList *wanting = map_remove(&live->wanted_by, keys->items[i]);
        for (size_t j = 0; j < wanting->len; j++)
            if (!text_is(wanting->items[j], instance))
                strlist_add(list_at(&live->wanted_by, keys->items[i]), wanting->items[j]);
        free_list(wanting);
        Entry *entry = find_by_text(live, keys->items[i]);
        if (entry)
            vec_push(dropped, entry);
    }
    free_list(keys);
}

void live_want(Live *live, const char *instance, const LiveKey *keys, size_t count)
{
    AUTO(vec_drop) Entries dropped = {0};
    withdraw_wants(live, instance, &dropped);
    for (size_t i = 0; i < count; i++) {
        const Entry *entry = index_find(&live->index, keys[i]);
        if (entry && text_is(entry_instance(entry), instance) && is_root(live, entry))
            continue;
        AUTO_FREE char *key = key_text(keys[i]);
        StrList *wanting = list_at(&live->wanted_by, key);
        if (strlist_has(wanting, instance))
            continue;
        strlist_add(wanting, instance);
        strlist_add(list_at(&live->wants, instance), key);
    }
    shed_text(live, &dropped);
}

void live_release(Live *live, const char *instance)
{
    AUTO(vec_drop) Entries released = {0};
    withdraw_wants(live, instance, &released);
    const Instance *marked = index_instance(&live->index, instance);
    Entry *entry;
    for (size_t at = 0; marked && (entry = set_next(&marked->members, &at));)
        vec_push(&released, entry);
    shed_text(live, &released);
}

LiveStats live_stats(const Live *live)
{
    const Index *index = &live->index;
    LiveStats stats = {index->objects,  0,
                       index->bodies,   index->body_bytes,
                       live->synced_at, live->failure ? live->failure->message : NULL};
    for (size_t i = 0; i < index->kinds.len; i++)
        stats.kinds += index->kinds.items[i]->resource != NULL;
    return stats;
}
