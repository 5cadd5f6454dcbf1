#include "diff/value.h"

#include "base/doc.h"

void value_replace_take(json_t **slot, json_t *value)
{
    json_decref(*slot);
    *slot = value;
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

json_t *value_own(json_t **slot)
{
    if ((*slot)->refcount > 1)
        value_replace_take(slot, json_copy(*slot));
    return *slot;
}

json_t *value_own_map(json_t *parent, const char *key)
{
    json_t *map = json_object_get(parent, key);
    if (json_is_object(map) && map->refcount == 1)
        return map;
    json_object_set_new(parent, key, json_is_object(map) ? json_copy(map) : json_object());
    return json_object_get(parent, key);
}

void value_set_take(json_t **slot, const char *key, json_t *value)
{
    if (json_object_get(*slot, key) == value)
        json_decref(value);
    else if (value)
        json_object_set_new(value_own(slot), key, value);
    else
        json_object_del(value_own(slot), key);
}

void value_set_item_take(json_t **slot, size_t index, json_t *value)
{
    if (json_array_get(*slot, index) == value)
        json_decref(value);
    else
        json_array_set_new(value_own(slot), index, value);
}

void value_remove_metadata(json_t **slot, const char *field)
{
    if (json_object_get(json_object_get(*slot, "metadata"), field))
        json_object_del(value_own_map(value_own(slot), "metadata"), field);
}

void value_remove_mark(json_t **slot, const char *map, const char *key)
{
    const json_t *marks = json_object_get(json_object_get(*slot, "metadata"), map);
    if (!json_object_get(marks, key))
        return;
    if (json_object_size(marks) == 1)
        value_remove_metadata(slot, map);
    else
        json_object_del(value_own_map(value_own_map(value_own(slot), "metadata"), map), key);
}

void value_set_annotation_take(json_t **slot, const char *key, json_t *value)
{
    json_object_set_new(value_own_map(value_own_map(value_own(slot), "metadata"), "annotations"), key, value);
}

json_t *value_cut_to(const json_t *shape, const json_t *live)
{
    if (json_is_object(shape) && json_is_object(live)) {
        json_t *map = json_object();
        VALUE_EACH_MEMBER(key, member, shape)
            if (json_object_get(live, key))
                json_object_set_new(map, key, value_cut_to(member, json_object_get(live, key)));
        return map;
    }
    json_t *result = value_share(live);
    if (json_is_array(shape))
        DOC_EACH(item, live)
            value_set_item_take(&result, item_index, value_cut_to(json_array_get(shape, item_index), item));
    return result;
}
