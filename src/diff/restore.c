#include "diff/restore.h"

#include "base/doc.h"
#include "diff/list.h"
#include "diff/value.h"

/* list with the items of [[position, item]], which ascend, put in at those positions. */
static json_t *with_inserted(const json_t *list, const json_t *insertions)
{
    json_t *result = json_array();
    size_t taken = 0;
    DOC_EACH(entry, insertions) {
        size_t at = (size_t)json_integer_value(json_array_get(entry, 0));
        while (json_array_size(result) < at && taken < json_array_size(list))
            json_array_append(result, json_array_get(list, taken++));
        json_array_append(result, json_array_get(entry, 1));
    }
    while (taken < json_array_size(list))
        json_array_append(result, json_array_get(list, taken++));
    return result;
}

static json_t *restore_items(const SchemaNode *type, const json_t *target, const json_t *stripped, const json_t *live)
{
    const char *merge_key = schema_merge_key(type);
    json_auto_t *in_target = list_index(target, merge_key), *in_stripped = list_index(stripped, merge_key);
    json_auto_t *wholly_ignored = json_array();
    json_auto_t *result = json_is_array(target) ? json_copy((json_t *)target) : json_array();
    DOC_EACH(item, live) {
        AUTO_FREE char *identity = list_item_identity(item, merge_key);
        const json_t *rest = json_array_get(stripped, list_take_position(in_stripped, stripped, identity));
        size_t at = list_take_position(in_target, target, identity);
        if (at < json_array_size(target))
            json_array_set_new(result, at, restore_ignored(schema_item(type), json_array_get(target, at), rest, item));
        else if (!rest)
            json_array_append_new(wholly_ignored, json_pack("[IO]", (json_int_t)item_index, item));
    }
    return with_inserted(result, wholly_ignored);
}

json_t *restore_ignored(const SchemaNode *type, const json_t *target, const json_t *stripped, const json_t *live)
{
    if (value_equal(stripped, live))
        return value_share(target);
    if (json_is_array(stripped) && schema_merges(type))
        return restore_items(type, target, stripped, live);
    if (!json_is_object(stripped))
        return value_share(live);
    json_t *result = json_is_object(target) ? value_share(target) : json_object();
    VALUE_EACH_MEMBER(key, member, live)
        value_set_take(&result, key,
                       restore_ignored(schema_field(type, key), json_object_get(target, key),
                                       json_object_get(stripped, key), member));
    return result;
}
