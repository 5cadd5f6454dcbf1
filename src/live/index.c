#include "live/index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"

enum { UUID_LENGTH = 36 };
static const char hex_digits[] = "0123456789abcdef";

#define LARGE_BODY_BYTES (16 * KIB)
static size_t kept_bytes, kept_limit; /* of all clusters */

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
    if (!e->more_parents && !e->odd_uid && !e->odd_version && !e->claim_templates && !e->body && !e->node)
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
    return entry->instance ? entry->instance->name : "";
}

static size_t placement_offset(const char *name)
{
    size_t end = offsetof(Entry, name) + strlen(name) + 1, alignment = _Alignof(Placement);
    return (end + alignment - 1) / alignment * alignment;
}

static Placement *placement_of(const Entry *pod)
{
    return (Placement *)((char *)pod + placement_offset(pod->name));
}

Placement entry_placement(const Entry *entry)
{
    return entry->is_pod ? *placement_of(entry) : (Placement){0};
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

Instance *index_instance(const Index *index, const char *name)
{
    return NAMES_RECORD(names_find(&index->instances, name), Instance, name);
}

static void join_instance(Index *index, Entry *entry, const char *name)
{
    entry->instance = index_instance(index, name);
    if (!entry->instance) {
        size_t size = strlen(name) + 1;
        entry->instance = mem_new(1, sizeof(Instance) + size);
        names_add(&index->instances, memcpy(entry->instance->name, name, size));
    }
    set_add(&entry->instance->members, entry, set_hash_address);
}

static void leave_instance(Index *index, Entry *entry)
{
    Instance *instance = MOVE(entry->instance);
    if (!instance)
        return;
    set_remove(&instance->members, entry, set_hash_address);
    if (instance->members.count == 0) {
        names_remove(&index->instances, instance->name);
        free(instance);
    }
}

Parent *index_parent(const Index *index, const char *id)
{
    return NAMES_RECORD(names_find(&index->parents, id), Parent, id);
}

OwnerFact parent_owner(const Parent *parent)
{
    OwnerFact owner;
    const char *id_is_uid, *text = parent->id;
    const char **fields[] = {&owner.group, &owner.version, &owner.kind, &owner.name, &id_is_uid};
    for (size_t i = 0; i < COUNT(fields); i++)
        *fields[i] = text = strchr(text, '\0') + 1;
    owner.uid = *id_is_uid ? parent->id : "";
    return owner;
}

/* An owner is known by its uid, or by its key if the reference has none. */
static Parent *join_parent(Index *index, Entry *child, const OwnerFact *owner)
{
    AUTO_FREE char *id = *owner->uid ? text_dup(owner->uid)
                                     : key_text((LiveKey){owner->group, owner->kind, child->space->name, owner->name});
    Parent *parent = index_parent(index, id);
    if (!parent) {
        const char *texts[] = {id, owner->group, owner->version, owner->kind, owner->name, *owner->uid ? "y" : ""};
        AUTO(buf_drop) Buf packed = {0};
        for (size_t i = 0; i < COUNT(texts); i++) {
            buf_add(&packed, texts[i]);
            buf_add_char(&packed, '\0');
        }
        parent = mem_new(1, sizeof(Parent) + packed.len);
        memcpy(parent->id, buf_text(&packed), packed.len);
        names_add(&index->parents, parent->id);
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
    Placement placement = *placement_of(entry);
    placement.host->running.cpu_millis += sign * placement.requests.cpu_millis;
    placement.host->running.memory_bytes += sign * placement.requests.memory_bytes;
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
    if (*facts->instance)
        join_instance(index, entry, facts->instance);
    link_parents(index, entry, facts);
    if (*facts->node) {
        Host *host = intern(&index->hosts, facts->node, offsetof(Host, name));
        host->pods++;
        *placement_of(entry) = (Placement){host, facts->requests};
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
        if (parent->children.count == 0) {
            names_remove(&index->parents, parent->id);
            free(parent);
        }
    }
    entry->parent = NULL;
    Host *host = entry_placement(entry).host;
    if (host) {
        count_requests(entry, -1);
        if (--host->pods == 0)
            free(map_remove(&index->hosts, host->name));
        *placement_of(entry) = (Placement){0};
    }
    leave_instance(index, entry);
    Extra *extra = MOVE(entry->extra);
    if (!extra)
        return;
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
        bool is_pod = kind->role == ROLE_POD;
        entry = mem_new(1, placement_offset(facts->id.name) + (is_pod ? sizeof(Placement) : 0));
        entry->is_pod = is_pod;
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

void live_limit_bodies(size_t bytes)
{
    kept_limit = bytes;
}

/* The last quarter is for small bodies, of which it holds many. */
bool index_has_room(size_t bytes)
{
    return kept_limit == 0 || kept_bytes + bytes <= (bytes > LARGE_BODY_BYTES ? kept_limit / 4 * 3 : kept_limit);
}

void entry_keep_converted_take(Entry *entry, char *converted)
{
    kept_bytes += str_of(converted).len - str_of(entry->extra->converted).len;
    free(entry->extra->converted);
    entry->extra->converted = converted;
}

char *index_take_body(Index *index, Entry *entry)
{
    if (!entry_extra(entry)->body)
        return NULL;
    char *body = MOVE(entry->extra->body);
    size_t size = strlen(body);
    index->bodies--;
    index->body_bytes -= size;
    kept_bytes -= size;
    entry_keep_converted_take(entry, NULL);
    trim_extra(entry);
    return body;
}

void index_keep_body_take(Index *index, Entry *entry, char *body)
{
    free(index_take_body(index, entry));
    if (!body)
        return;
    size_t size = strlen(body);
    ensure_extra(entry)->body = body;
    index->bodies++;
    index->body_bytes += size;
    kept_bytes += size;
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
