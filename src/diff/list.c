#include "diff/list.h"

#include "base/doc.h"
#include "diff/value.h"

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
        json_auto_t *fields = value_pick(item, keys);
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
        json_auto_t *wanted = value_pick(keys, doc_get(group, "fields"));
        AUTO_FREE char *values = doc_dump(wanted);
        const json_t *position = json_object_get(doc_get(group, "first"), values);
        if (position && text_is(group_names, names))
            return (size_t)json_integer_value(position);
        if (position)
            second_choice = MIN(second_choice, (size_t)json_integer_value(position));
    }
    return second_choice;
}
