#include "diff/list.h"

#include "base/doc.h"
#include "diff/value.h"

char *list_item_identity(const json_t *item, const char *merge_key)
{
    return doc_dump(merge_key ? json_object_get(item, merge_key) : item);
}

static int compare_descending(const json_t *a, const json_t *b)
{
    return json_integer_value(a) > json_integer_value(b) ? -1 : 1;
}

json_t *list_index(const json_t *list, const char *merge_key)
{
    json_t *index = json_object();
    DOC_EACH(item, list) {
        AUTO_FREE char *identity = list_item_identity(item, merge_key);
        if (!json_object_get(index, identity))
            json_object_set_new(index, identity, json_array());
        json_array_append_new(json_object_get(index, identity), json_integer((json_int_t)item_index));
    }
    /* Taking from an array's end moves nothing. */
    VALUE_EACH_MEMBER(identity, positions, index)
        if (json_array_size(positions) > 1)
            doc_array_sort(positions, compare_descending);
    return index;
}

json_int_t list_first_position(const json_t *index, const char *identity)
{
    const json_t *positions = json_object_get(index, identity);
    size_t count = json_array_size(positions);
    return count > 0 ? json_integer_value(json_array_get(positions, count - 1)) : -1;
}

size_t list_take_position(json_t *index, const json_t *list, const char *identity)
{
    json_int_t at = list_first_position(index, identity);
    if (at < 0)
        return json_array_size(list);
    json_t *positions = json_object_get(index, identity);
    json_array_remove(positions, json_array_size(positions) - 1);
    return (size_t)at;
}

Error *list_check_keys(const json_t *list, const char *merge_key)
{
    DOC_EACH(item, merge_key ? list : NULL)
        if (!json_object_get(item, merge_key))
            return error_new(ERR_INVALID, "item %zu does not contain the merge key \"%s\"", item_index + 1, merge_key);
    return NULL;
}

/* The fields of a map that names has too. */
static json_t *pick(const json_t *map, const json_t *names)
{
    json_t *picked = json_object();
    VALUE_EACH_MEMBER(name, unused, names)
        if (json_object_get(map, name))
            json_object_set(picked, name, json_object_get(map, name));
    return picked;
}

static char *names_text(const json_t *map)
{
    Buf text = {0};
    VALUE_EACH_MEMBER(name, unused, map)
        doc_write_string(&text, str_of(name));
    return buf_take(&text);
}

/* Groups the items by which of the key fields they have: {their names: {"fields": {...}, "first": {their values:
 * position}}}. A list has one group, or a few. */
static json_t *group_by_keys(const json_t *list, const json_t *keys)
{
    json_t *groups = json_object();
    DOC_EACH(item, list) {
        json_auto_t *fields = pick(item, keys);
        if (json_object_size(fields) == 0)
            continue;
        AUTO_FREE char *names = names_text(fields), *values = doc_dump(fields);
        if (!json_object_get(groups, names))
            json_object_set_new(groups, names, json_pack("{sOs{}}", "fields", fields, "first"));
        json_t *first = doc_get(json_object_get(groups, names), "first");
        if (!json_object_get(first, values))
            json_object_set_new(first, values, json_integer((json_int_t)item_index));
    }
    return groups;
}

size_t list_find_by_keys(json_t **cache, const json_t *list, const json_t *keys)
{
    AUTO_FREE char *names = names_text(keys);
    if (!*cache)
        *cache = json_object();
    if (!json_object_get(*cache, names))
        json_object_set_new(*cache, names, group_by_keys(list, keys));
    const json_t *groups = json_object_get(*cache, names);
    size_t second_choice = json_array_size(list);
    VALUE_EACH_MEMBER(group_names, group, groups) {
        json_auto_t *wanted = pick(keys, doc_get(group, "fields"));
        AUTO_FREE char *values = doc_dump(wanted);
        const json_t *position = json_object_get(doc_get(group, "first"), values);
        if (position && text_is(group_names, names))
            return (size_t)json_integer_value(position);
        if (position)
            second_choice = MIN(second_choice, (size_t)json_integer_value(position));
    }
    return second_choice;
}
