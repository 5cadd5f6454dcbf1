#include "live/index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"

enum { UUID_LENGTH = 36 };
static const char hex_digits[] = "0123456789abcdef";

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

char *key_text(LiveKey key)
{
    return text_printf("%s/%s/%s/%s", or_empty(key.group), or_empty(key.kind), or_empty(key.ns), or_empty(key.name));
}

uint64_t version_number(Str resource_version)
{
    int64_t number;
    bool canonical = resource_version.len > 0 && resource_version.ptr[0] >= '1' && resource_version.ptr[0] <= '9';
    return canonical && str_to_int(resource_version, &number) ? (uint64_t)number : 0;
}

static bool dash_precedes(size_t byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

static bool uuid_parse(const char *text, uint8_t bytes[UUID_BYTES])
{
    if (strlen(text) != UUID_LENGTH)
        return false;
    for (size_t i = 0; i < UUID_BYTES; i++, text += 2) {
        if (dash_precedes(i) && *text++ != '-')
            return false;
        const char *high = strchr(hex_digits, text[0]), *low = strchr(hex_digits, text[1]);
        if (!high || !low)
            return false;
        bytes[i] = (uint8_t)((high - hex_digits) << 4 | (low - hex_digits));
    }
    return true;
}

const Extra *entry_extra(const Entry *entry)
{
    static const Extra none;
    return entry->extra ? entry->extra : &none;
}

static Extra *ensure_extra(Entry *entry)
{
    if (!entry->extra)
        entry->extra = NEW(Extra);
    return entry->extra;
}

static void trim_extra(Entry *entry)
{
    const Extra *e = entry_extra(entry);
    if (!e->instance && !e->more_parents && !e->odd_uid && !e->odd_version && !e->claim_templates && !e->body &&
        !e->node)
        free(MOVE(entry->extra));
}

void entry_write_uid(const Entry *entry, Buf *out)
{
    if (entry_extra(entry)->odd_uid) {
        buf_add(out, entry->extra->odd_uid);
        return;
    }
    char text[UUID_LENGTH], *at = text;
    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (dash_precedes(i))
            *at++ = '-';
        *at++ = hex_digits[entry->uid[i] >> 4];
        *at++ = hex_digits[entry->uid[i] & 15];
    }
    buf_append(out, (Str){text, sizeof text});
}

bool entry_has_uid(const Entry *entry, const char *uid)
{
    uint8_t bytes[UUID_BYTES];
    if (entry_extra(entry)->odd_uid)
        return text_is(entry->extra->odd_uid, uid);
    return uuid_parse(uid, bytes) && memcmp(bytes, entry->uid, UUID_BYTES) == 0;
}

bool entry_has_version(const Entry *entry, const char *resource_version)
{
    if (entry->version)
        return entry->version == version_number(str_of(resource_version));
    return *resource_version && text_is(entry_extra(entry)->odd_version, resource_version);
}

const char *entry_instance(const Entry *entry)
{
    return entry_extra(entry)->instance ? entry->extra->instance->name : "";
}

Parent *entry_parent(const Entry *entry, size_t position)
{
    if (position == 0)
        return entry->parent;
    return entry_extra(entry)->more_parents ? entry->extra->more_parents[position - 1] : NULL;
}

LiveKey entry_key(const Index *index, const Entry *entry)
{
    const Kind *kind = index->kinds.items[entry->kind];
    return (LiveKey){kind->group, kind->name, entry->space->name, entry->name};
}

json_t *entry_to_json(const Index *index, const Entry *entry)
{
    const Kind *kind = index->kinds.items[entry->kind];
    AUTO(buf_drop) Buf uid = {0};
    entry_write_uid(entry, &uid);
    AUTO_FREE char *version =
        entry->version ? text_printf("%" PRIu64, entry->version) : text_dup(entry_extra(entry)->odd_version);
    const char *fields[][2] = {
        {"group", kind->group},       {"version", kind->resource ? kind->resource->version : ""},
        {"kind", kind->name},         {"namespace", entry->space->name},
        {"name", entry->name},        {"uid", buf_text(&uid)},
        {"resourceVersion", version},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(fields); i++)
        json_object_set_new(object, fields[i][0], doc_string(str_of(fields[i][1])));
    return object;
}

Kind *index_kind(const Index *index, const char *group, const char *kind)
{
    AUTO(buf_drop) Buf name = {0};
    buf_add(&name, or_empty(group));
    buf_add_char(&name, '/');
    buf_add(&name, or_empty(kind));
    return map_get(&index->kind_names, buf_text(&name));
}

Kind *index_add_kind(Index *index, const char *group, const char *kind)
{
    Kind *found = index_kind(index, group, kind);
    if (found || index->kinds.len > UINT16_MAX)
        return found;
    Kind *added = NEW(Kind);
    *added = (Kind){(uint16_t)index->kinds.len, role_of(group, kind), text_dup(group), text_dup(kind),
                    .filling = {.limit = 1}};
    vec_push(&index->kinds, added);
    AUTO_FREE char *name = text_printf("%s/%s", group, kind);
    map_put(&index->kind_names, name, added);
    return added;
}

typedef struct {
    uint16_t kind;
    const char *name;
} Name;

/* Users choose names, so the seed is ours. */
static uint64_t hash_name(Name name)
{
    static uint64_t seed;
    while (!seed)
        random_fill(&seed, sizeof seed);
    return hash_fast(str_of(name.name), seed + name.kind);
}

static uint64_t hash_entry(const void *item)
{
    const Entry *entry = item;
    return hash_name((Name){entry->kind, entry->name});
}

static bool has_name(const void *item, const void *key)
{
    const Entry *entry = item;
    const Name *name = key;
    return entry->kind == name->kind && strcmp(entry->name, name->name) == 0;
}

Entry *index_entry(const Index *index, const Kind *kind, const char *ns, const char *name)
{
    const Space *space = kind ? map_get(&index->spaces, or_empty(ns)) : NULL;
    if (!space)
        return NULL;
    Name key = {kind->number, or_empty(name)};
    return set_find(&space->entries, hash_name(key), has_name, &key);
}

Entry *index_find(const Index *index, LiveKey key)
{
    Entry *entry = index_entry(index, index_kind(index, key.group, key.kind), key.ns, key.name);
    return entry && !(entry->flags & ENTRY_GONE) ? entry : NULL;
}

static void collect(const Space *space, const Kind *kind, Entries *out)
{
    Entry *entry;
    for (size_t at = 0; space && (entry = set_next(&space->entries, &at));)
        if (entry->kind == kind->number)
            vec_push(out, entry);
}

Entries index_entries(const Index *index, const Kind *kind, const char *ns)
{
    Entries entries = {0};
    if (!kind || kind->count == 0)
        return entries;
    if (ns)
        collect(map_get(&index->spaces, ns), kind, &entries);
    for (MapIter it = map_iter(&index->spaces); !ns && map_next(&it);)
        collect(it.value, kind, &entries);
    return entries;
}

/* The record of that name, which starts name_offset bytes into it. */
static void *intern(Map *map, const char *name, size_t name_offset)
{
    char *record = map_get(map, name);
    if (!record) {
        size_t size = strlen(name) + 1;
        record = mem_new(1, name_offset + size);
        memcpy(record + name_offset, name, size);
        map_put(map, name, record);
    }
    return record;
}

/* An owner is known by its uid, or by its key if the reference has none. */
static Parent *join_parent(Index *index, Entry *child, const OwnerFact *owner)
{
    AUTO_FREE char *id = *owner->uid ? text_dup(owner->uid)
                                     : key_text((LiveKey){owner->group, owner->kind, child->space->name, owner->name});
    Parent *parent = map_get(&index->parents, id);
    if (!parent) {
        size_t texts =
            strlen(id) + strlen(owner->group) + strlen(owner->version) + strlen(owner->kind) + strlen(owner->name);
        parent = mem_new(1, sizeof(Parent) + texts + 5);
        parent->owner = *owner;
        parent->owner.uid = *owner->uid ? parent->id : "";
        const char **fields[] = {&parent->owner.group, &parent->owner.version, &parent->owner.kind,
                                 &parent->owner.name};
        char *next = stpcpy(parent->id, id) + 1;
        for (size_t i = 0; i < COUNT(fields); i++) {
            char *end = stpcpy(next, *fields[i]);
            *fields[i] = next;
            next = end + 1;
        }
        map_put(&index->parents, id, parent);
    }
    return set_add(&parent->children, child, set_hash_address) ? parent : NULL;
}

static void link_parents(Index *index, Entry *entry, const Facts *facts)
{
    for (size_t i = 0, more = 0; i < facts->owner_count; i++) {
        Parent *parent = join_parent(index, entry, &facts->owners[i]);
        if (parent && entry->parent) {
            if (more == 0)
                ensure_extra(entry)->more_parents = mem_new(facts->owner_count, sizeof(Parent *));
            entry->extra->more_parents[more++] = parent;
        } else if (parent) {
            entry->parent = parent;
        }
    }
}

static void count_requests(const Entry *entry, int sign)
{
    if (entry->flags & ENTRY_FINISHED)
        return;
    entry->host->running.cpu_millis += sign * (int64_t)entry->cpu_millis;
    entry->host->running.memory_bytes += sign * entry->memory_bytes;
}

static void link_entry(Index *index, Entry *entry, const Facts *facts)
{
    if (!uuid_parse(facts->id.uid, entry->uid))
        ensure_extra(entry)->odd_uid = text_dup(facts->id.uid);
    entry->version = version_number(str_of(facts->id.resource_version));
    if (!entry->version)
        ensure_extra(entry)->odd_version = text_dup(facts->id.resource_version);
    if (*facts->claim_templates)
        ensure_extra(entry)->claim_templates = text_dup(facts->claim_templates);
    if (*facts->instance) {
        ensure_extra(entry)->instance = intern(&index->instances, facts->instance, offsetof(Instance, name));
        set_add(&entry->extra->instance->members, entry, set_hash_address);
    }
    link_parents(index, entry, facts);
    if (*facts->node) {
        entry->host = intern(&index->hosts, facts->node, offsetof(Host, name));
        entry->host->pods++;
        entry->cpu_millis = (uint32_t)facts->requests.cpu_millis;
        entry->memory_bytes = facts->requests.memory_bytes;
        entry->flags = (uint16_t)((entry->flags & ~ENTRY_FINISHED) | (facts->finished ? ENTRY_FINISHED : 0));
        count_requests(entry, 1);
    }
}

static void unlink_entry(Index *index, Entry *entry)
{
    index_forget_text(index, entry);
    Parent *parent;
    for (size_t i = 0; (parent = entry_parent(entry, i)); i++) {
        set_remove(&parent->children, entry, set_hash_address);
        if (parent->children.count == 0)
            free(map_remove(&index->parents, parent->id));
    }
    entry->parent = NULL;
    if (entry->host) {
        count_requests(entry, -1);
        if (--entry->host->pods == 0)
            free(map_remove(&index->hosts, entry->host->name));
        entry->host = NULL;
    }
    Extra *extra = MOVE(entry->extra);
    if (!extra)
        return;
    if (extra->instance) {
        set_remove(&extra->instance->members, entry, set_hash_address);
        if (extra->instance->members.count == 0)
            free(map_remove(&index->instances, extra->instance->name));
    }
    free(extra->more_parents);
    free(extra->odd_uid);
    free(extra->odd_version);
    free(extra->claim_templates);
    free(extra);
}

Entry *index_put(Index *index, Kind *kind, const Facts *facts)
{
    Entry *entry = index_entry(index, kind, facts->id.ns, facts->id.name);
    if (entry) {
        unlink_entry(index, entry);
    } else {
        size_t size = strlen(facts->id.name) + 1;
        entry = mem_new(1, sizeof(Entry) + size);
        memcpy(entry->name, facts->id.name, size);
        entry->kind = kind->number;
        entry->space = intern(&index->spaces, facts->id.ns, offsetof(Space, name));
        set_add(&entry->space->entries, entry, hash_entry);
        kind->count++;
        index->objects++;
    }
    link_entry(index, entry, facts);
    return entry;
}

void index_remove(Index *index, Entry *entry)
{
    unlink_entry(index, entry);
    set_remove(&entry->space->entries, entry, hash_entry);
    if (entry->space->entries.count == 0)
        free(map_remove(&index->spaces, entry->space->name));
    index->kinds.items[entry->kind]->count--;
    index->objects--;
    free(entry);
}

void index_keep_body_take(Index *index, Entry *entry, char *body)
{
    if (!body && !entry->extra)
        return;
    Extra *extra = ensure_extra(entry);
    if (extra->body) {
        index->bodies--;
        index->body_bytes -= strlen(extra->body);
    }
    free(extra->body);
    free(MOVE(extra->converted));
    extra->body = body;
    if (body) {
        index->bodies++;
        index->body_bytes += strlen(body);
    }
    trim_extra(entry);
}

void entry_keep_node_take(Entry *entry, char *node)
{
    if (!node && !entry->extra)
        return;
    free(ensure_extra(entry)->node);
    entry->extra->node = node;
    trim_extra(entry);
}

void index_forget_text(Index *index, Entry *entry)
{
    index_keep_body_take(index, entry, NULL);
    entry_keep_node_take(entry, NULL);
}

void index_clear(Index *index)
{
    for (MapIter it = map_iter(&index->spaces); map_next(&it);) {
        Space *space = it.value;
        Entry *entry;
        for (size_t at = 0; (entry = set_next(&space->entries, &at));) {
            unlink_entry(index, entry);
            index->kinds.items[entry->kind]->count--;
            free(entry);
        }
        set_drop(&space->entries);
    }
    map_clear(&index->spaces, free);
    index->objects = 0;
}

void index_drop(Index *index)
{
    index_clear(index);
    for (size_t i = 0; i < index->kinds.len; i++) {
        Kind *kind = index->kinds.items[i];
        vec_drop(&kind->watchers);
        free(kind->group);
        free(kind->name);
        free(kind);
    }
    vec_drop(&index->kinds);
    map_drop(&index->kind_names);
}
