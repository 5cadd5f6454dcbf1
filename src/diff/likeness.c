#include "diff/likeness.h"

#include "base/doc.h"
#include "base/hash.h"
#include "diff/pairing.h"
#include "diff/value.h"

typedef struct {
    Findings findings;
    Likeness left_over; /* what an entry that has left the manifest amounts to */
} Judge;

typedef struct {
    const SchemaNode *type;
    uint64_t path;     /* a hash of the way here */
    bool replaced;     /* an apply replaces it whole, so what others added is a difference */
    bool retains_keys; /* the same, but for its own members only */
} Place;

static void judge_value(Judge *judge, Place place, Versions values);

Versions versions_at(Versions maps, const char *key)
{
    return (Versions){json_object_get(maps.original, key), json_object_get(maps.target, key),
                      json_object_get(maps.live, key)};
}

bool versions_were_set(Versions values)
{
    return values.original && values.live && (!json_is_null(values.original) || json_is_null(values.live));
}

static void note(Judge *judge, Likeness likeness, Place place, Versions values)
{
    judge->findings.likeness = MAX(judge->findings.likeness, likeness);
    judge->findings.hash += value_hash(values.live, value_hash(values.target, place.path));
}

/* Whether the server makes no difference between this value and none. */
static bool equals_absence(const SchemaNode *type, const json_t *value)
{
    SchemaShape shape = schema_shape(type);
    if (!value || shape == SCHEMA_CUSTOM)
        return !value;
    if (json_is_null(value) || schema_is_default(type, value))
        return true;
    return (shape == SCHEMA_LIST || shape == SCHEMA_MAP) && doc_is_empty(value);
}

static Place member_of(Place map, const char *key)
{
    const SchemaNode *type = schema_field(map.type, key);
    return (Place){type, hash_fast(str_of(key), map.path), map.replaced || schema_replaces(type),
                   schema_retains_keys(type)};
}

static Place item_of(Place list, size_t index)
{
    return (Place){schema_item(list.type), list.path * 31 + index + 1, list.replaced, list.retains_keys};
}

/* The keys of labels, data and the like are the user's alone: none is defaulted, and none dropped for its value. */
static void judge_entry(Judge *judge, Place place, Versions values)
{
    if (!values.target || json_is_null(values.target)) {
        /* A create stores a null as a zero value, and a patch removes the key. Either will do. */
        bool stored_null = values.target && (doc_is_empty(values.live) || doc_is(values.live, "", "0"));
        if (versions_were_set(values) && !stored_null)
            note(judge, judge->left_over, place, values);
        else if (place.replaced && !values.target)
            note(judge, LIKENESS_DIFFERENT, place, values);
    } else if (values.live && json_is_object(values.target)) {
        judge_value(judge, place, values);
    } else if (!value_equal(values.target, values.live)) {
        note(judge, LIKENESS_DIFFERENT, place, values);
    }
}

static void judge_members(Judge *judge, Place place, Versions maps)
{
    bool literal = schema_shape(place.type) == SCHEMA_MAP;
    VALUE_EACH_MEMBER(key, member, maps.target)
        (literal ? judge_entry : judge_value)(judge, member_of(place, key), versions_at(maps, key));
    VALUE_EACH_MEMBER(key, member, maps.live) {
        Versions values = versions_at(maps, key);
        bool cleared = place.replaced || place.retains_keys;
        if (values.target || (!cleared && !versions_were_set(values)))
            continue;
        Place inner = member_of(place, key);
        if (literal)
            judge_entry(judge, inner, values);
        else if (!cleared && schema_is_shared(inner.type))
            judge_value(judge, inner, values);
        else if (!equals_absence(inner.type, member))
            note(judge, LIKENESS_UNSURE, inner, values);
    }
}

static void judge_merged_list(Judge *judge, Place place, Versions lists)
{
    AUTO(pairing_drop) Pairing pairing = pairing_three_way(place.type, lists.original, lists.target, lists.live);
    size_t next = 0;
    DOC_EACH(item, lists.target) {
        size_t at = pairing.partners[item_index];
        if (at == UNPAIRED || at < next) {
            note(judge, LIKENESS_DIFFERENT, item_of(place, item_index), (Versions){.target = item});
            continue;
        }
        next = at;
        judge_value(judge, item_of(place, item_index),
                    (Versions){pairing.live[at].original, item, json_array_get(lists.live, at)});
    }
    DOC_EACH(item, lists.live)
        if (pairing.live[item_index].fate == ITEM_LEAVING)
            note(judge, judge->left_over, place, (Versions){.live = item});
}

static void judge_items(Judge *judge, Place place, Versions lists)
{
    DOC_EACH(item, lists.target)
        judge_value(
            judge, item_of(place, item_index),
            (Versions){json_array_get(lists.original, item_index), item, json_array_get(lists.live, item_index)});
}

/* Without a target, the value is a shared map or list that the manifest has dropped. */
static void judge_value(Judge *judge, Place place, Versions values)
{
    const json_t *shape = values.target ? values.target : values.live;
    bool has_live = values.live && !json_is_null(values.live);
    if (json_is_object(shape) && (!has_live || json_is_object(values.live))) {
        if (!has_live && schema_shape(place.type) != SCHEMA_MAP && !equals_absence(place.type, shape))
            note(judge, LIKENESS_UNSURE, place, values);
        judge_members(judge, place, values);
    } else if (json_is_array(shape) && schema_merges(place.type) && !place.replaced) {
        judge_merged_list(judge, place, values);
    } else if (json_is_array(shape) && json_is_array(values.live) &&
               json_array_size(values.target) == json_array_size(values.live)) {
        judge_items(judge, place, values);
    } else if (!value_equal(values.target, values.live) &&
               !(equals_absence(place.type, values.target) && equals_absence(place.type, values.live))) {
        note(judge, doc_is_empty(values.target) ? LIKENESS_UNSURE : LIKENESS_DIFFERENT, place, values);
    }
}

Findings likeness_of(const SchemaNode *type, Versions versions, bool original_has_defaults)
{
    Judge judge = {.left_over = original_has_defaults ? LIKENESS_UNSURE : LIKENESS_DIFFERENT};
    judge_value(&judge, (Place){type, .replaced = schema_replaces(type)}, versions);
    return judge.findings;
}

static bool covers(const json_t *live, const json_t *target, int levels)
{
    if (levels == 0 || !json_is_object(target) || !json_is_object(live))
        return value_equal(target, live);
    VALUE_EACH_MEMBER(key, member, target)
        if (!covers(json_object_get(live, key), member, levels - 1))
            return false;
    return true;
}

bool likeness_is_covered(const json_t *target, const json_t *live)
{
    VALUE_EACH_MEMBER(key, member, target)
        if (!covers(json_object_get(live, key), member, text_is(key, "metadata") ? 2 : 1))
            return false;
    return true;
}
