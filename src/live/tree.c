/* An Application's resource tree. The members are found twice: once to fetch what they lack, which waits, and then
 * again to be written out from one unchanging view of the index. */
#include "live/internal.h"

#include "base/doc.h"
#include "live/node.h"
#include "model/quantity.h"

typedef struct {
    Set seen;
    Entries managed, orphaned, hosts;
} Members;

static void members_drop(Members *members)
{
    set_drop(&members->seen);
    vec_drop(&members->managed);
    vec_drop(&members->orphaned);
    vec_drop(&members->hosts);
}

/* Adds top and all below it that is permitted and not yet a member. */
static void add_family(const Live *live, const LiveTreeSpec *spec, Entry *top, Set *seen, Entries *out)
{
    AUTO(vec_drop) Entries pending = {0};
    vec_push(&pending, top);
    while (pending.len > 0) {
        Entry *entry = pending.items[--pending.len];
        if (!set_add(seen, entry, set_hash_address) ||
            (spec->permitted && !spec->permitted(spec->user, entry_key(&live->index, entry))))
            continue;
        vec_push(out, entry);
        family_children(&live->index, entry, &pending);
    }
}

static bool is_made_by_kubernetes(LiveKey key)
{
    return !*key.group &&
           ((text_is(key.kind, "ServiceAccount") && text_is(key.name, "default")) ||
            (text_is(key.kind, "ConfigMap") && text_is(key.name, "kube-root-ca.crt")) ||
            (text_is(key.kind, "Service") && text_is(key.ns, "default") && text_is(key.name, "kubernetes")));
}

static void find_orphans(const Live *live, const LiveTreeSpec *spec, Members *members)
{
    const Space *space = text_empty(spec->orphan_ns) ? NULL : map_get(&live->index.spaces, spec->orphan_ns);
    Entry *entry;
    for (size_t at = 0; space && (entry = set_next(&space->entries, &at));) {
        LiveKey key = entry_key(&live->index, entry);
        const char *instance = entry_instance(entry);
        if (entry->flags & ENTRY_GONE || !family_is_top(&live->index, entry) || is_made_by_kubernetes(key) ||
            (*instance && text_is(instance, spec->instance)) ||
            (spec->not_orphan && spec->not_orphan(spec->user, key, instance)))
            continue;
        add_family(live, spec, entry, &members->seen, &members->orphaned);
    }
}

static Members find_members(const Live *live, const LiveTreeSpec *spec)
{
    Members members = {0};
    DOC_EACH(resource, spec->managed) {
        Entry *entry = index_find(&live->index, live_key_of(resource));
        if (entry)
            add_family(live, spec, entry, &members.seen, &members.managed);
    }
    find_orphans(live, spec, &members);
    AUTO(set_drop) Set hosts = {0};
    for (size_t i = 0; i < members.managed.len; i++) {
        Host *host = entry_placement(members.managed.items[i]).host;
        if (!host || !set_add(&hosts, host, set_hash_address))
            continue;
        Entry *node = index_find(&live->index, (LiveKey){"", "Node", "", host->name});
        if (node)
            vec_push(&members.hosts, node);
    }
    return members;
}

static void note_lacking(const Live *live, const Entries *entries, json_t *lacking)
{
    for (size_t i = 0; i < entries->len; i++) {
        Entry *entry = entries->items[i];
        if (entry_extra(entry)->body || entry_extra(entry)->node)
            continue;
        if (!ingest_lacks_text(live, entry))
            entry->flags |= ENTRY_KEEP_NODE;
        json_array_append_new(lacking, entry_to_json(&live->index, entry));
    }
}

static json_t *find_lacking(const Live *live, const LiveTreeSpec *spec)
{
    AUTO(members_drop) Members members = find_members(live, spec);
    json_t *lacking = json_array();
    note_lacking(live, &members.managed, lacking);
    note_lacking(live, &members.orphaned, lacking);
    note_lacking(live, &members.hosts, lacking);
    return lacking;
}

static json_t *make_ref(LiveKey key, const char *version, const char *uid)
{
    const char *fields[][2] = {{"group", key.group},  {"version", version}, {"kind", key.kind},
                               {"namespace", key.ns}, {"name", key.name},   {"uid", uid}};
    json_t *ref = json_object();
    for (size_t i = 0; i < COUNT(fields); i++)
        doc_set_nonempty(ref, fields[i][0], fields[i][1]);
    return ref;
}

static json_t *ref_to(const Live *live, const Entry *entry)
{
    const KubeResource *resource = live->index.kinds.items[entry->kind]->resource;
    AUTO(buf_drop) Buf uid = {0};
    entry_write_uid(entry, &uid);
    return make_ref(entry_key(&live->index, entry), resource ? resource->version : "", buf_text(&uid));
}

static json_t *parent_refs(const Live *live, const Entry *entry)
{
    json_t *refs = json_array();
    const Parent *parent;
    for (size_t i = 0; (parent = entry_parent(entry, i)); i++) {
        OwnerFact owner = parent_owner(parent);
        const Entry *found = family_resolve(&live->index, entry, parent);
        json_t *ref =
            found ? ref_to(live, found) : make_ref((LiveKey){owner.group, owner.kind, "", owner.name}, "", owner.uid);
        doc_set_nonempty(ref, "version", owner.version);
        json_array_append_new(refs, ref);
    }
    const Entry *claimant = family_claimant(&live->index, entry);
    if (claimant && !(entry->parent && family_resolve(&live->index, entry, entry->parent) == claimant))
        json_array_append_new(refs, ref_to(live, claimant));
    return refs;
}

/* An entry that changed hands during the last wait has neither text, and its next event brings one. */
static json_t *description_of(const Live *live, const Entry *entry)
{
    const Extra *extra = entry_extra(entry);
    if (extra->body)
        return node_describe(live->settings, str_of(extra->body));
    return extra->node ? doc_load(str_of(extra->node)) : json_object();
}

static void set_unless_empty_take(json_t *object, const char *field, json_t *value)
{
    if (doc_is_empty(value))
        json_decref(value);
    else
        json_object_set_new(object, field, value);
}

static json_t *make_nodes(const Live *live, const Entries *entries)
{
    json_t *nodes = json_array();
    for (size_t i = 0; i < entries->len; i++) {
        json_t *node = description_of(live, entries->items[i]), *value;
        json_auto_t *identity = entry_to_json(&live->index, entries->items[i]);
        const char *field;
        json_object_foreach(identity, field, value)
            set_unless_empty_take(node, field, json_incref(value));
        set_unless_empty_take(node, "parentRefs", parent_refs(live, entries->items[i]));
        doc_remove(node, "host");
        json_array_append_new(nodes, node);
    }
    return nodes;
}

static void add_missing(const Live *live, const LiveTreeSpec *spec, json_t *nodes)
{
    DOC_EACH(resource, spec->managed) {
        LiveKey key = live_key_of(resource);
        if (index_find(&live->index, key))
            continue;
        json_t *node = make_ref(key, doc_str(resource, "version"), "");
        /* The index says nothing about a kind that is served and not watched. */
        if (watcher_is_current(watcher_for(index_kind(&live->index, key.group, key.kind), key.ns)) ||
            !kube_resource_known(live->client, key.group, NULL, key.kind))
            doc_set_str(node, "health.status", "Missing");
        json_array_append_new(nodes, node);
    }
}

static int64_t in_millis(int64_t bytes)
{
    return MIN(bytes, INT64_MAX / 1000) * 1000;
}

static void add_usage(json_t *host, const json_t *capacities, const char *name, int64_t by_app, int64_t by_neighbours)
{
    Quantity capacity;
    if (!quantity_parse(str_of(doc_str(capacities, name)), &capacity) || quantity_millis(capacity) <= 0)
        return;
    json_t *usage = json_pack("{ss sI}", "resourceName", name, "capacity", (json_int_t)quantity_millis(capacity));
    set_unless_empty_take(usage, "requestedByApp", json_integer(by_app));
    set_unless_empty_take(usage, "requestedByNeighbors", json_integer(by_neighbours));
    if (!doc_get(host, "resourcesInfo"))
        doc_set_take(host, "resourcesInfo", json_array());
    json_array_append_new(doc_get(host, "resourcesInfo"), usage);
}

static json_t *make_host(const Live *live, const Entry *node, const Entries *managed)
{
    const Host *placed = map_get(&live->index.hosts, node->name);
    Requests app = {0}, neighbours = placed->running;
    for (size_t i = 0; i < managed->len; i++) {
        const Entry *pod = managed->items[i];
        Placement placement = entry_placement(pod);
        if (placement.host != placed)
            continue;
        app.cpu_millis += placement.requests.cpu_millis;
        app.memory_bytes += placement.requests.memory_bytes;
        neighbours.cpu_millis -= pod->flags & ENTRY_FINISHED ? 0 : placement.requests.cpu_millis;
        neighbours.memory_bytes -= pod->flags & ENTRY_FINISHED ? 0 : placement.requests.memory_bytes;
    }
    json_auto_t *description = description_of(live, node);
    const json_t *capacities = doc_get(description, "host.capacity");
    json_t *host = json_object();
    doc_set_str(host, "name", node->name);
    doc_set_copy(host, "systemInfo", doc_ensure(description, "host.systemInfo"));
    doc_set_copy(host, "labels", doc_get(description, "host.labels"));
    add_usage(host, capacities, "cpu", app.cpu_millis, neighbours.cpu_millis);
    add_usage(host, capacities, "memory", in_millis(app.memory_bytes), in_millis(neighbours.memory_bytes));
    add_usage(host, capacities, "storage", 0, 0);
    return host;
}

static void add_sorted_take(json_t *tree, const char *field, json_t *items)
{
    doc_array_sort(items, live_compare_keys);
    set_unless_empty_take(tree, field, items);
}

Error *live_tree(Live *live, const LiveTreeSpec *spec, json_t **out)
{
    AUTO(live_drop) Live *held = live_ref(live);
    TRY(live_ready(live));
    json_auto_t *lacking = find_lacking(live, spec);
    DOC_EACH(entry, lacking)
        TRY(fetch_text(live, live_key_of(entry)));
    TRY(live_ready(live));

    AUTO(members_drop) Members members = find_members(live, spec);
    json_t *nodes = make_nodes(live, &members.managed), *hosts = json_array();
    add_missing(live, spec, nodes);
    for (size_t i = 0; i < members.hosts.len; i++)
        json_array_append_new(hosts, make_host(live, members.hosts.items[i], &members.managed));
    json_auto_t *tree = json_object();
    add_sorted_take(tree, "nodes", nodes);
    add_sorted_take(tree, "orphanedNodes", make_nodes(live, &members.orphaned));
    add_sorted_take(tree, "hosts", hosts);

    AUTO(settings_drop) Settings *settings = settings_ref(live->settings);
    DOC_EACH(node, doc_get(tree, "nodes"))
        node_finish(node, settings);
    DOC_EACH(node, doc_get(tree, "orphanedNodes"))
        node_finish(node, settings);
    if (task_is_cancelled())
        return error_new(ERR_CANCELLED, "cancelled");
    *out = MOVE(tree);
    return NULL;
}
