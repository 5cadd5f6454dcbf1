#include "diff/merge.h"

#include "base/doc.h"
#include "diff/pairing.h"
#include "diff/value.h"

typedef struct {
    const SchemaNode *type;
    bool retains_keys;
    bool predicting;
} Place;

static json_t *merge_value(Place place, Versions values);

static Place member_of(Place map, const char *key)
{
    const SchemaNode *type = schema_field(map.type, key);
    return (Place){type, schema_retains_keys(type), map.predicting};
}

/* What stays of a value that has left the manifest; NULL for nothing. */
static json_t *remainder_of(Place place, Versions values)
{
    json_auto_t *empty = json_is_array(values.live) ? json_array() : json_object();
    values.target = empty;
    json_auto_t *rest = schema_is_shared(place.type) ? merge_value(place, values) : NULL;
    return doc_is_empty(rest) ? NULL : MOVE(rest);
}

static json_t *merge_maps(Place place, Versions maps)
{
    json_t *result = json_is_object(maps.live) ? value_share(maps.live) : json_object();
    VALUE_EACH_MEMBER(key, wanted, maps.target) {
        Place inner = member_of(place, key);
        bool deletes = json_is_null(wanted) && schema_shape(inner.type) != SCHEMA_CUSTOM;
        value_set_take(&result, key, deletes ? NULL : merge_value(inner, versions_at(maps, key)));
    }
    VALUE_EACH_MEMBER(key, member, maps.live) {
        Versions values = versions_at(maps, key);
        if (!values.target && place.retains_keys)
            value_set_take(&result, key, NULL);
        else if (!values.target && versions_were_set(values))
            value_set_take(&result, key, remainder_of(member_of(place, key), values));
    }
    return result;
}

/* Appends the foreign items of live from *next up to end. */
static void take_foreign(json_t *result, const Pairing *pairing, const json_t *live, size_t *next, size_t end)
{
    for (; *next < end; (*next)++)
        if (pairing->live[*next].fate == ITEM_FOREIGN)
            json_array_append(result, json_array_get(live, *next));
}

/* The target's items are in its order, and a foreign item stays ahead of those that it was ahead of. */
static json_t *merge_lists(Place place, Versions lists)
{
    AUTO(pairing_drop) Pairing pairing = pairing_three_way(place.type, lists.original, lists.target, lists.live);
    Place inner = {schema_item(place.type), place.retains_keys, place.predicting};
    json_t *result = json_array();
    size_t next = 0;
    DOC_EACH(item, lists.target) {
        size_t at = pairing.partners[item_index];
        Versions items = {.target = item};
        if (at != UNPAIRED) {
            take_foreign(result, &pairing, lists.live, &next, at);
            items = (Versions){pairing.live[at].original, item, json_array_get(lists.live, at)};
        }
        json_array_append_new(result, merge_value(inner, items));
    }
    take_foreign(result, &pairing, lists.live, &next, json_array_size(lists.live));
    return result;
}

static json_t *merge_value(Place place, Versions values)
{
    if (json_is_object(values.target))
        return merge_maps(place, schema_replaces(place.type) ? (Versions){.target = values.target} : values);
    if (json_is_array(values.target) && schema_merges(place.type))
        return merge_lists(place, values);
    bool stays = place.predicting && json_is_array(values.target) &&
                 likeness_of(place.type, values, false).likeness == LIKENESS_SAME;
    return value_share(stays ? values.live : values.target);
}

json_t *merge_three_way(const SchemaNode *type, Versions objects)
{
    return merge_value((Place){type}, objects);
}

json_t *merge_prediction(const SchemaNode *type, Versions objects)
{
    return merge_value((Place){type, .predicting = true}, objects);
}

json_t *merge_keep_filled_nulls(const SchemaNode *type, Versions objects, const json_t *answer, const json_t *object)
{
    if (schema_shape(type) != SCHEMA_CUSTOM)
        return value_share(object);
    if (json_is_null(objects.target) && json_is_null(objects.original) && objects.live && !json_is_null(answer))
        return value_share(objects.live);
    json_t *result = value_share(object);
    VALUE_EACH_MEMBER(key, member, json_is_object(object) ? objects.target : NULL)
        value_set_take(&result, key,
                       merge_keep_filled_nulls(schema_field(type, key), versions_at(objects, key),
                                               json_object_get(answer, key), json_object_get(object, key)));
    return result;
}
