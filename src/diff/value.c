#include "diff/value.h"

#include "base/doc.h"
#include "base/hash.h"

void value_replace_take(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

bool value_equal(const json_t *a, const json_t *b)
{
    if (a == b)
        return true;
    if (!a || !b)
        return false;
    if (json_typeof(a) != json_typeof(b))
        return json_is_number(a) && json_is_number(b) && json_number_value(a) == json_number_value(b);
    if (json_object_size(a) != json_object_size(b) || json_array_size(a) != json_array_size(b))
        return false;
    VALUE_EACH_MEMBER(key, member, a)
        if (!value_equal(member, json_object_get(b, key)))
            return false;
    DOC_EACH(item, a)
        if (!value_equal(item, json_array_get(b, item_index)))
            return false;
    return json_is_object(a) || json_is_array(a) || json_equal(a, b);
}

bool value_covers(const json_t *whole, const json_t *part)
{
    if (!whole)
        return doc_is_empty(part);
    if (json_typeof(whole) != json_typeof(part) || !(json_is_object(part) || json_is_array(part)))
        return value_equal(whole, part);
    VALUE_EACH_MEMBER(key, member, part)
        if (!value_covers(json_object_get(whole, key), member))
            return false;
    DOC_EACH(item, part)
        if (!value_covers(json_array_get(whole, item_index), item))
            return false;
    return true;
}

uint64_t value_hash(const json_t *value, uint64_t seed)
{
    if (json_is_string(value))
        return hash_fast((Str){json_string_value(value), json_string_length(value)}, seed);
    struct {
        uint64_t type, parts;
        double number;
    } summary = {!value                  ? UINT8_MAX
                 : json_is_number(value) ? JSON_REAL
                                         : json_typeof(value),
                 0, json_number_value(value)};
    /* A sum, as the members of a map have no order. */
    VALUE_EACH_MEMBER(key, member, value)
        summary.parts += value_hash(member, hash_fast(str_of(key), 0));
    DOC_EACH(item, value)
        summary.parts = value_hash(item, summary.parts);
    return hash_fast((Str){(const char *)&summary, sizeof(summary)}, seed);
}

json_t *value_own(json_t **place)
{
    if ((*place)->refcount > 1)
        value_replace_take(place, json_copy(*place));
    return *place;
}

json_t *value_own_map(json_t *parent, const char *key)
{
    json_t *map = json_object_get(parent, key);
    if (json_is_object(map) && map->refcount == 1)
        return map;
    json_object_set_new(parent, key, json_is_object(map) ? json_copy(map) : json_object());
    return json_object_get(parent, key);
}

void value_set_take(json_t **place, const char *key, json_t *value)
{
    if (json_object_get(*place, key) == value)
        json_decref(value);
    else if (value)
        json_object_set_new(value_own(place), key, value);
    else
        json_object_del(value_own(place), key);
}

void value_set_item_take(json_t **place, size_t index, json_t *value)
{
    if (json_array_get(*place, index) == value)
        json_decref(value);
    else
        json_array_set_new(value_own(place), index, value);
}

void value_remove_metadata(json_t **place, const char *field)
{
    if (json_object_get(json_object_get(*place, "metadata"), field))
        json_object_del(value_own_map(value_own(place), "metadata"), field);
}

void value_remove_mark(json_t **place, const char *map, const char *key)
{
    const json_t *marks = json_object_get(json_object_get(*place, "metadata"), map);
    if (!json_object_get(marks, key))
        return;
    if (json_object_size(marks) == 1)
        value_remove_metadata(place, map);
    else
        json_object_del(value_own_map(value_own_map(value_own(place), "metadata"), map), key);
}

void value_set_annotation_take(json_t **place, const char *key, json_t *value)
{
    json_object_set_new(value_own_map(value_own_map(value_own(place), "metadata"), "annotations"), key, value);
}

json_t *value_pick(const json_t *map, const json_t *names)
{
    json_t *picked = json_object();
    VALUE_EACH_MEMBER(name, unused, names)
        if (json_object_get(map, name))
            json_object_set(picked, name, json_object_get(map, name));
    return picked;
}
