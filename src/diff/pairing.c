#include "diff/pairing.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/map.h"
#include "diff/value.h"

/* Of the items that share a key, so many are looked at for a better partner than the next in line. */
enum { MAX_CANDIDATES = 64 };

/* The items of one identity that have no partner yet, as positions in their two lists. */
typedef struct {
    VEC(size_t) ours, live;
} Group;

typedef struct {
    const json_t *list, *live;
    const LiveItem *known; /* NULL, or what is known of the live items */
    size_t *partners;
} Matcher;

/* How well a live item suits; 0 is not at all. */
typedef size_t Score(const Matcher *matcher, const json_t *item, size_t position);

static char *identity_of(const SchemaNode *type, const json_t *item)
{
    const json_t *keys = schema_item_keys(type);
    if (!schema_merges(type))
        return doc_dump(json_object_get(item, "name"));
    if (!keys)
        return doc_dump(schema_merge_key(type) ? json_object_get(item, schema_merge_key(type)) : item);
    Buf text = {0};
    DOC_EACH(key, keys) {
        const json_t *value = json_object_get(item, doc_str(key, ""));
        doc_write(&text,
                  doc_is_empty(value) ? schema_default(schema_field(schema_item(type), doc_str(key, ""))) : value);
        buf_add_char(&text, ',');
    }
    return buf_take(&text);
}

static Group *group_of(Map *groups, const SchemaNode *type, const json_t *item)
{
    AUTO_FREE char *identity = identity_of(type, item);
    if (!map_has(groups, identity))
        map_put(groups, identity, NEW(Group));
    return map_get(groups, identity);
}

static void release_group(void *user)
{
    Group *group = user;
    vec_drop(&group->ours);
    vec_drop(&group->live);
    free(group);
}

static size_t score_covering(const Matcher *matcher, const json_t *item, size_t position)
{
    return value_covers(json_array_get(matcher->live, position), item);
}

static size_t score_applied_first(const Matcher *matcher, const json_t *item, size_t position)
{
    (void)item;
    return matcher->known && matcher->known[position].original ? 2 : 1;
}

static size_t score_in_common(const Matcher *matcher, const json_t *item, size_t position)
{
    const json_t *candidate = json_array_get(matcher->live, position);
    size_t common = 0;
    VALUE_EACH_MEMBER(key, member, item)
        common += value_covers(json_object_get(candidate, key), member);
    return common;
}

/* Gives each item of the group the first of its best candidates, and takes both out of the group. */
static void pair_by(Matcher *matcher, Group *group, Score *score)
{
    size_t left = 0, first = 0;
    for (size_t i = 0; i < group->ours.len; i++) {
        size_t ours = group->ours.items[i], best = first, best_score = 0, *live = group->live.items;
        for (size_t at = first; at < MIN(group->live.len, first + MAX_CANDIDATES); at++) {
            size_t points = score(matcher, json_array_get(matcher->list, ours), live[at]);
            best = points > best_score ? at : best;
            best_score = MAX(points, best_score);
        }
        if (best_score == 0) {
            group->ours.items[left++] = ours;
            continue;
        }
        matcher->partners[ours] = live[best];
        memmove(live + first + 1, live + first, (best - first) * sizeof(*live));
        first++;
    }
    group->ours.len = left;
    group->live.len -= first;
    if (first > 0)
        memmove(group->live.items, group->live.items + first, group->live.len * sizeof(size_t));
}

static void pair_group(Matcher *matcher, const SchemaNode *type, Group *group)
{
    bool keyed = schema_merges(type);
    if (!keyed || group->ours.len != group->live.len)
        pair_by(matcher, group, score_covering);
    if (!keyed && group->ours.len != group->live.len)
        pair_by(matcher, group, score_in_common);
    if (keyed || group->ours.len == group->live.len)
        pair_by(matcher, group, score_applied_first);
}

static size_t *match(const SchemaNode *type, const json_t *list, const json_t *live, const LiveItem *known)
{
    Matcher matcher = {list, live, known, mem_new(json_array_size(list) + 1, sizeof(size_t))};
    Map groups = {0};
    DOC_EACH(item, list) {
        Group *group = group_of(&groups, type, item);
        vec_push(&group->ours, item_index);
        matcher.partners[item_index] = UNPAIRED;
    }
    DOC_EACH(item, live) {
        Group *group = group_of(&groups, type, item);
        vec_push(&group->live, item_index);
    }
    for (MapIter it = map_iter(&groups); map_next(&it);)
        pair_group(&matcher, type, it.value);
    map_clear(&groups, release_group);
    return matcher.partners;
}

size_t *pairing_closest(const SchemaNode *type, const json_t *target, const json_t *live)
{
    return match(type, target, live, NULL);
}

static char *name_or_merge_key(const SchemaNode *type, const json_t *item)
{
    return doc_dump(json_object_get(item, *doc_str(item, "name") ? "name" : schema_merge_key(type)));
}

/* A port whose number or protocol someone edited looks foreign, but the server would not take ours beside it. */
static void displace_edited(const SchemaNode *type, const json_t *original, const json_t *target, const json_t *live,
                            Pairing *pairing)
{
    AUTO_FREE size_t *applied = match(type, target, original, NULL);
    AUTO(map_drop) Map missing = {0};
    DOC_EACH(item, target) {
        bool is_new = original && applied[item_index] == UNPAIRED;
        AUTO_FREE char *name = name_or_merge_key(type, item);
        if (pairing->partners[item_index] == UNPAIRED && (*doc_str(item, "name") || !is_new))
            map_put(&missing, name, NULL);
    }
    DOC_EACH(item, live) {
        AUTO_FREE char *name = name_or_merge_key(type, item);
        if (pairing->live[item_index].fate == ITEM_FOREIGN && map_has(&missing, name))
            pairing->live[item_index].fate = ITEM_LEAVING;
    }
}

Pairing pairing_three_way(const SchemaNode *type, const json_t *original, const json_t *target, const json_t *live)
{
    Pairing pairing = {.live = mem_new(json_array_size(live) + 1, sizeof(LiveItem))};
    AUTO_FREE size_t *applied = match(type, original, live, NULL);
    DOC_EACH(item, original)
        if (applied[item_index] != UNPAIRED)
            pairing.live[applied[item_index]] = (LiveItem){ITEM_LEAVING, item};
    pairing.partners = match(type, target, live, pairing.live);
    bool complete = true;
    for (size_t i = 0; i < json_array_size(target); i++)
        if (pairing.partners[i] == UNPAIRED)
            complete = false;
        else
            pairing.live[pairing.partners[i]].fate = ITEM_WANTED;
    if (!complete && schema_item_keys(type))
        displace_edited(type, original, target, live, &pairing);
    return pairing;
}

void pairing_drop(Pairing *pairing)
{
    free(pairing->partners);
    free(pairing->live);
    *pairing = (Pairing){0};
}
