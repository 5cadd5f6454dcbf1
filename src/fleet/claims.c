#include "fleet/claims.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "base/map.h"

typedef struct Claim {
    uint64_t object;
    const void *claimant;
    struct Claim *next, **link; /* in its bucket, which for a namespace may hold a whole fleet */
} Claim;

struct ClaimSet {
    uint32_t objects, count; /* the claims on objects come first, then those on the contents of containers */
    Claim items[];
};

struct Claims {
    Claim **buckets;
    size_t size, count;
    void (*on_shared)(void *user, const void *claimant);
    void *user;
};

Claims *claims_new(void (*on_shared)(void *user, const void *claimant), void *user)
{
    Claims *claims = NEW(Claims);
    *claims = (Claims){.on_shared = on_shared, .user = user};
    return claims;
}

void claims_drop(Claims **handle)
{
    if (*handle)
        free((*handle)->buckets);
    mem_drop(handle);
}

static uint64_t object_hash(uint64_t cluster, LiveKey key)
{
    const char *parts[] = {key.group, key.kind, key.ns, key.name};
    uint64_t hash = cluster;
    for (size_t i = 0; i < COUNT(parts); i++)
        hash = hash_fast(str_of(parts[i]), hash);
    return hash;
}

static uint64_t contents_hash(uint64_t cluster, const char *container)
{
    return object_hash(cluster, (LiveKey){"*", "*", container, "*"});
}

static Claim **bucket_of(const Claims *claims, uint64_t object)
{
    return &claims->buckets[object % claims->size];
}

static void link_in(Claims *claims, Claim *claim)
{
    claim->link = bucket_of(claims, claim->object);
    claim->next = *claim->link;
    if (claim->next)
        claim->next->link = &claim->next;
    *claim->link = claim;
}

static void add(Claims *claims, Claim *claim)
{
    if (++claims->count > 2 * claims->size) {
        Claims old = *claims;
        claims->size = claims->count + 61;
        claims->buckets = mem_new(claims->size, sizeof(Claim *));
        for (size_t i = 0; i < old.size; i++)
            for (Claim *moved = old.buckets[i], *next; moved; moved = next) {
                next = moved->next;
                link_in(claims, moved);
            }
        free(old.buckets);
    }
    link_in(claims, claim);
}

static void take_out(Claims *claims, Claim *claim)
{
    *claim->link = claim->next;
    if (claim->next)
        claim->next->link = claim->link;
    claims->count--;
}

static void tell_others(const Claims *claims, const ClaimSet *set)
{
    for (const Claim *claim = set ? set->items : NULL; set && claim < set->items + set->objects; claim++)
        for (const Claim *other = *bucket_of(claims, claim->object); other; other = other->next)
            if (other->object == claim->object && other->claimant != claim->claimant)
                claims->on_shared(claims->user, other->claimant);
}

bool resource_is_wanted(const json_t *resource)
{
    return !doc_bool(resource, "requiresPruning") && !doc_bool(resource, "hook") && *doc_str(resource, "status");
}

static ClaimSet *set_of(const void *claimant, uint64_t cluster, const json_t *resources)
{
    AUTO(map_drop) Map containers = {0};
    AUTO(vec_drop) VEC(uint64_t) contents = {0};
    size_t objects = 0;
    DOC_EACH(resource, resources) {
        objects += resource_is_wanted(resource);
        /* After a failed render nothing is listed as wanted, but what is live must stay. */
        if (!resource_is_wanted(resource) && !doc_is(resource, "status", "Unknown"))
            continue;
        LiveKey key = live_key_of(resource);
        if (*key.ns && !map_has(&containers, key.ns)) {
            map_put(&containers, key.ns, NULL);
            vec_push(&contents, contents_hash(cluster, key.ns));
        }
        /* Only a group with a dot can be a CRD's. */
        AUTO_FREE char *kind = strchr(key.group, '.') ? text_printf("%s/%s", key.group, key.kind) : NULL;
        if (kind && !map_has(&containers, kind)) {
            map_put(&containers, kind, NULL);
            vec_push(&contents, contents_hash(cluster, kind));
        }
    }
    if (objects + contents.len == 0)
        return NULL;
    ClaimSet *set = mem_new(1, sizeof *set + (objects + contents.len) * sizeof(Claim));
    DOC_EACH(resource, resources)
        if (resource_is_wanted(resource))
            set->items[set->count++] = (Claim){object_hash(cluster, live_key_of(resource)), claimant};
    set->objects = set->count;
    for (size_t i = 0; i < contents.len; i++)
        set->items[set->count++] = (Claim){contents.items[i], claimant};
    return set;
}

static bool are_equal(const ClaimSet *a, const ClaimSet *b)
{
    bool equal = a && b && a->count == b->count;
    for (uint32_t i = 0; equal && i < a->count; i++)
        equal = a->items[i].object == b->items[i].object;
    return equal;
}

void claims_replace(Claims *claims, ClaimSet **set, const void *claimant, uint64_t cluster, const json_t *resources)
{
    ClaimSet *fresh = set_of(claimant, cluster, resources), *old = *set;
    if (are_equal(old, fresh)) {
        free(fresh);
        return;
    }
    tell_others(claims, old);
    for (uint32_t i = 0; old && i < old->count; i++)
        take_out(claims, &old->items[i]);
    free(old);
    *set = fresh;
    for (uint32_t i = 0; fresh && i < fresh->count; i++)
        add(claims, &fresh->items[i]);
    tell_others(claims, fresh);
}

static const void *find(const Claims *claims, uint64_t object, const void *except)
{
    for (const Claim *claim = claims->size > 0 ? *bucket_of(claims, object) : NULL; claim; claim = claim->next)
        if (claim->object == object && claim->claimant != except)
            return claim->claimant;
    return NULL;
}

const void *claims_find(const Claims *claims, uint64_t cluster, LiveKey key, const void *except)
{
    return find(claims, object_hash(cluster, key), except);
}

const void *claims_find_in(const Claims *claims, uint64_t cluster, const char *container, const void *except)
{
    return find(claims, contents_hash(cluster, container), except);
}
