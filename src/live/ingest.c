/* How objects enter and leave the index, and who is told.
 *
 * A watch delivers a kind's changes in order, but replies to our own requests overtake it. A reply is therefore taken
 * only if it is newer than the watch's position, and marks its entry as ahead; until the watch has caught up, older
 * events for that entry are dropped. A new list is always believed, even if versions went backwards in a restore. */
#include "live/internal.h"

#include <stdlib.h>

#include "base/doc.h"
#include "kube/skim.h"
#include "live/node.h"

/* Owners may form cycles, and any number of them may be listed. */
enum { MAX_ANCESTORS = 64 };

static void admit(const Live *live, StrList *list, const char *instance)
{
    if (*instance && !strlist_has(list, instance) && live->spec.owns(live->spec.user, instance))
        strlist_add(list, instance);
}

static void admit_wanting(const Live *live, LiveKey key, StrList *list)
{
    if (map_count(&live->wanted_by) == 0)
        return;
    AUTO_FREE char *text = key_text(key);
    const StrList *wanting = map_get(&live->wanted_by, text);
    for (size_t i = 0; wanting && i < wanting->len; i++)
        admit(live, list, wanting->items[i]);
}

static void admit_managers(const Live *live, const Entry *entry, StrList *list)
{
    if (*entry_instance(entry) && family_is_top(&live->index, entry))
        admit(live, list, entry_instance(entry));
    admit_wanting(live, entry_key(&live->index, entry), list);
}

Audience audience_of(const Live *live, const Entry *entry)
{
    Audience audience = {0};
    if (!entry || entry->flags & ENTRY_GONE)
        return audience;
    admit_managers(live, entry, &audience.as_root);
    AUTO(vec_drop) Entries ancestors = {0};
    family_parents(&live->index, entry, &ancestors);
    for (size_t i = 0; i < ancestors.len && i < MAX_ANCESTORS; i++) {
        admit_managers(live, ancestors.items[i], &audience.as_descendant);
        family_parents(&live->index, ancestors.items[i], &ancestors);
    }
    return audience;
}

void audience_drop(Audience *audience)
{
    strlist_drop(&audience->as_root);
    strlist_drop(&audience->as_descendant);
}

/* A root has a node in place of its body while there is no room for that. */
static bool lacks_text(const Entry *entry, const Audience *audience)
{
    return (audience->as_root.len > 0 || audience->as_descendant.len > 0 || entry->flags & ENTRY_KEEP_NODE) &&
           !entry_extra(entry)->body && !entry_extra(entry)->node;
}

bool ingest_lacks_text(const Live *live, const Entry *entry)
{
    if (entry_extra(entry)->body || entry->flags & ENTRY_GONE)
        return false;
    AUTO(audience_drop) Audience audience = audience_of(live, entry);
    return lacks_text(entry, &audience);
}

static char *body_text(const Entry *entry, Str object)
{
    AUTO(buf_drop) Buf text = {0};
    if (entry->flags & ENTRY_MANAGED_FIELDS)
        return str_dup(object);
    skim_strip_managed_fields(object, &text);
    return str_dup(buf_view(&text));
}

/* Without this annotation, managedFields are the only record of what Git once set. */
static bool has_last_applied(Str object)
{
    Str annotations = skim_get(skim_get(object, "metadata"), "annotations");
    return skim_get(annotations, "kubectl.kubernetes.io/last-applied-configuration").len > 0;
}

static void keep_text(Live *live, Entry *entry, const Audience *audience, Str object)
{
    const KubeResource *watched = live->index.kinds.items[entry->kind]->resource;
    bool keeps_body = audience->as_root.len > 0 && !entry_extra(entry)->body && index_has_room(object.len);
    if (!keeps_body && !lacks_text(entry, audience))
        return;
    /* A reply may be in another version than the watch, and an event may have no text. */
    if (!str_is(skim_plain(skim_get(object, "apiVersion")), watched->api_version))
        return;
    if (keeps_body && !has_last_applied(object))
        entry->flags |= ENTRY_MANAGED_FIELDS;
    AUTO_FREE char *body = body_text(entry, object);
    if (keeps_body) {
        entry_keep_node_take(entry, NULL);
        index_keep_body_take(&live->index, entry, MOVE(body));
        return;
    }
    json_auto_t *node = node_describe(live->settings, str_of(body));
    entry_keep_node_take(entry, doc_dump(node));
}

static void tell_each(Live *live, LiveChange change, const StrList *instances, StrList *told)
{
    for (size_t i = 0; i < instances->len && live->ready; i++) {
        if (strlist_has(told, instances->items[i]))
            continue;
        strlist_add(told, instances->items[i]);
        change.instance = instances->items[i];
        live->spec.on_change(live->spec.user, &change);
    }
}

static void tell(Live *live, LiveChange change, const Audience *before, const Audience *after, bool orphans_changed)
{
    AUTO(strlist_drop) StrList told = {0};
    change.what = LIVE_ROOT;
    tell_each(live, change, &after->as_root, &told);
    tell_each(live, change, &before->as_root, &told);
    change.what = LIVE_DESCENDANT;
    change.is_update = false;
    change.before = change.after = STR("");
    tell_each(live, change, &after->as_descendant, &told);
    tell_each(live, change, &before->as_descendant, &told);
    change.what = LIVE_ORPHAN;
    if (orphans_changed && live->ready && *change.key.ns)
        live->spec.on_change(live->spec.user, &change);
}

/* A claim carries its StatefulSet's labels, which may be a tracking mark. Were it to become a root when the set goes,
 * even briefly during a replace, its data would be pruned. */
static void protect_claims(Live *live, const Entry *entry)
{
    if (!entry_extra(entry)->claim_templates)
        return;
    AUTO(vec_drop) Entries children = {0};
    family_children(&live->index, entry, &children);
    for (size_t i = 0; i < children.len; i++)
        if (family_claimant(&live->index, children.items[i]) == entry)
            children.items[i]->flags |= ENTRY_WAS_CLAIMED;
}

static void mark_gone(Live *live, Entry *entry, bool recorded)
{
    if (entry->flags & ENTRY_GONE)
        return;
    AUTO(audience_drop) Audience before = audience_of(live, entry);
    protect_claims(live, entry);
    entry->flags |= ENTRY_GONE;
    index_forget_text(&live->index, entry);
    LiveChange change = {.key = entry_key(&live->index, entry), .recorded = recorded};
    tell(live, change, &before, &(Audience){0}, !entry->parent);
}

static void remove_entry(Live *live, Entry *entry)
{
    mark_gone(live, entry, false);
    index_remove(&live->index, entry);
}

static void update_entry(Live *live, Kind *kind, Entry *entry, const Facts *facts, Source source, Str object)
{
    bool same_object = entry && entry_has_uid(entry, facts->id.uid),
         existed = same_object && !(entry->flags & ENTRY_GONE);
    bool was_ownerless = entry && !entry->parent,
         same_hands = existed && text_is(entry_instance(entry), facts->instance);
    AUTO(audience_drop) Audience before = audience_of(live, entry);
    AUTO_FREE char *old_body = existed ? index_take_body(&live->index, entry) : NULL;
    if (entry && !same_object)
        protect_claims(live, entry);

    entry = index_put(&live->index, kind, facts);
    entry->flags &= same_object ? ~(ENTRY_AHEAD | ENTRY_UNSEEN | ENTRY_GONE) : ENTRY_FINISHED | ENTRY_MANAGED_FIELDS;
    /* Unseen too, so that a list under way which is newer than the reply, and lacks the object, removes it. */
    if (source != FROM_WATCH)
        entry->flags |= ENTRY_AHEAD | ENTRY_UNSEEN;
    AUTO(audience_drop) Audience after = audience_of(live, entry);
    keep_text(live, entry, &after, object);

    LiveChange change = {.key = entry_key(&live->index, entry), .recorded = source == FROM_WRITE};
    change.is_update = same_hands && was_ownerless == !entry->parent && before.as_root.len > 0 && after.as_root.len > 0;
    if (change.is_update && old_body && entry_extra(entry)->body) {
        change.before = str_of(old_body);
        change.after = str_of(entry->extra->body);
    }
    tell(live, change, &before, &after, was_ownerless != !entry->parent || (!entry->parent && !same_hands));
}

static bool is_behind(const Entry *entry, uint64_t version)
{
    return entry && entry->flags & ENTRY_AHEAD && version < entry->version;
}

static void ingest_facts(Live *live, Kind *kind, Source source, Facts facts, Str object)
{
    const Watcher *watcher = watcher_for(kind, facts.id.ns);
    if (!watcher || watcher->forbidden || !*facts.id.name)
        return;
    Entry *entry = index_entry(&live->index, kind, facts.id.ns, facts.id.name);
    bool same_object = entry && entry_has_uid(entry, facts.id.uid), gone = same_object && entry->flags & ENTRY_GONE;
    bool unchanged = same_object && entry_has_version(entry, facts.id.resource_version);
    uint64_t version = version_number(str_of(facts.id.resource_version));

    if (unchanged && !gone) {
        if (source == FROM_WATCH)
            entry->flags &= ~(ENTRY_AHEAD | ENTRY_UNSEEN);
        AUTO(audience_drop) Audience audience = audience_of(live, entry);
        keep_text(live, entry, &audience, object);
        return;
    }
    if (source == FROM_WATCH) {
        if (is_behind(entry, version) || (gone && !facts.id.deleting))
            return;
    } else if ((entry && version < entry->version) || (version <= watcher->position && !gone)) {
        return;
    }
    update_entry(live, kind, entry, &facts, source, object);
}

void ingest_object(Live *live, Kind *kind, Source source, Str object, Str metadata)
{
    AUTO(arena_drop) Arena arena = {0};
    ingest_facts(live, kind, source, facts_skim(&arena, kind->role, &live->settings->tracking, object, metadata),
                 object);
}

static bool has_audience(const Live *live, const Entry *entry)
{
    AUTO(audience_drop) Audience audience = audience_of(live, entry);
    return audience.as_root.len > 0 || audience.as_descendant.len > 0;
}

/* Only read_body is a matter of being right: text that the index turns out to lack is fetched when it is read. */
static bool needs_body(const Live *live, const Kind *kind, const Facts *facts)
{
    const Entry *entry = index_entry(&live->index, kind, facts->id.ns, facts->id.name);
    if (entry && entry_has_uid(entry, facts->id.uid) && entry_has_version(entry, facts->id.resource_version) &&
        !(entry->flags & ENTRY_GONE))
        return ingest_lacks_text(live, entry);
    if (facts->read_body || (entry && entry->flags & ENTRY_KEEP_NODE) || has_audience(live, entry))
        return true;
    for (size_t i = 0; i < facts->owner_count; i++)
        if (has_audience(live, family_find_owner(&live->index, facts->id.ns, &facts->owners[i])))
            return true;
    AUTO(strlist_drop) StrList managers = {0};
    admit(live, &managers, facts->instance);
    admit_wanting(live, (LiveKey){kind->group, kind->name, facts->id.ns, facts->id.name}, &managers);
    return managers.len > 0;
}

/* False if the event has only metadata, and that is not enough. The index is then as it was. */
static bool ingest_change(const Watcher *watcher, const WatchEvent *event)
{
    Live *live = watcher->live;
    AUTO(arena_drop) Arena arena = {0};
    Facts facts = facts_skim(&arena, watcher->kind->role, &live->settings->tracking, event->text, event->metadata);
    if (event->needs_body && (*event->needs_body = needs_body(live, watcher->kind, &facts)))
        return false;
    ingest_facts(live, watcher->kind, FROM_WATCH, facts, event->text);
    return true;
}

static void ingest_deletion(Watcher *watcher, const WatchEvent *event)
{
    AUTO(arena_drop) Arena arena = {0};
    Identity id = identity_skim(&arena, event->metadata);
    Entry *entry = index_entry(&watcher->live->index, watcher->kind, id.ns, id.name);
    if (entry && (entry_has_uid(entry, id.uid) || !is_behind(entry, version_number(event->resource_version))))
        remove_entry(watcher->live, entry);
}

static void begin_list(Watcher *watcher)
{
    Live *live = watcher->live;
    watcher->position = 0;
    AUTO(vec_drop) Entries entries = index_entries(&live->index, watcher->kind, watcher->ns);
    for (size_t i = 0; i < entries.len; i++) {
        Entry *entry = entries.items[i];
        entry->flags = (uint16_t)((entry->flags & ~ENTRY_AHEAD) | ENTRY_UNSEEN);
        if (entry->flags & ENTRY_GONE)
            index_remove(&live->index, entry);
    }
}

static void end_list(Watcher *watcher, uint64_t version)
{
    AUTO(vec_drop) Entries entries = index_entries(&watcher->live->index, watcher->kind, watcher->ns);
    for (size_t i = 0; i < entries.len; i++)
        if (entries.items[i]->flags & ENTRY_UNSEEN && !is_behind(entries.items[i], version))
            remove_entry(watcher->live, entries.items[i]);
}

void ingest_event(Watcher *watcher, const WatchEvent *event)
{
    uint64_t version = version_number(event->resource_version);
    if (event->step == WATCH_LISTING)
        begin_list(watcher);
    else if (event->step == WATCH_LISTED)
        end_list(watcher, version);
    else if (event->step == WATCH_DELETED)
        ingest_deletion(watcher, event);
    else if (!ingest_change(watcher, event))
        return;
    if (event->step != WATCH_ITEM)
        watcher->position = version;
}

void ingest_forget(Live *live, Kind *kind, const char *ns)
{
    AUTO(vec_drop) Entries entries = index_entries(&live->index, kind, ns);
    for (size_t i = 0; i < entries.len; i++)
        remove_entry(live, entries.items[i]);
}

void live_record(Live *live, Str object)
{
    AUTO(arena_drop) Arena arena = {0};
    Str group, version;
    bool grouped = str_cut(skim_plain(skim_get(object, "apiVersion")), '/', &group, &version);
    Kind *kind = index_kind(&live->index, grouped ? arena_copy(&arena, group) : "",
                            arena_copy(&arena, skim_plain(skim_get(object, "kind"))));
    if (kind)
        ingest_object(live, kind, FROM_WRITE, str_trim(object), skim_get(object, "metadata"));
}

void live_record_gone(Live *live, LiveKey key, const char *uid)
{
    Entry *entry = index_find(&live->index, key);
    if (entry && uid && entry_has_uid(entry, uid))
        mark_gone(live, entry, true);
}
