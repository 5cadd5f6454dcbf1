#include "diff/restore.h"

#include "base/doc.h"
#include "diff/pairing.h"
#include "diff/value.h"

/* Splits a list into [the item, whole] for each item that is compared, and [position, item] for each of the others. */
static void split_items(Filtered list, json_t *compared, json_t *ignored)
{
    size_t spare = json_array_size(list.whole) - MIN(json_array_size(list.whole), json_array_size(list.compared));
    DOC_EACH(item, list.whole) {
        const json_t *next = json_array_get(list.compared, json_array_size(compared));
        if (next && (json_array_size(ignored) == spare || value_covers(item, next)))
            json_array_append(compared, item);
        else
            json_array_append_new(ignored, json_pack("[IO]", (json_int_t)item_index, item));
    }
}

/* Puts the items of [[position, item]], which ascend, back at those positions. A rule that goes by position may ignore
 * a live item that the list has all the same. */
static void insert_ignored(const SchemaNode *type, json_t *list, const json_t *ignored)
{
    json_auto_t *items = json_array();
    DOC_EACH(entry, ignored)
        json_array_append(items, json_array_get(entry, 1));
    AUTO_FREE size_t *twins = pairing_closest(type, items, schema_merges(type) ? list : NULL);
    DOC_EACH(entry, ignored) {
        size_t at = (size_t)json_integer_value(json_array_get(entry, 0));
        if (twins[entry_index] == UNPAIRED)
            json_array_insert(list, MIN(at, json_array_size(list)), json_array_get(entry, 1));
    }
}

static json_t *restore_items(const SchemaNode *type, Filtered target, Filtered live)
{
    json_auto_t *wanted = json_array(), *unused = json_array(), *present = json_array(), *ignored = json_array();
    split_items(target, wanted, unused);
    split_items(live, present, ignored);
    AUTO_FREE size_t *partners = pairing_closest(type, target.compared, live.compared);
    json_t *result = json_array();
    DOC_EACH(item, wanted) {
        size_t at = partners[item_index];
        Filtered ours = {item, json_array_get(target.compared, item_index)};
        Filtered theirs = {json_array_get(present, at), json_array_get(live.compared, at)};
        json_array_append_new(result, restore_ignored(schema_item(type), ours, theirs));
    }
    insert_ignored(type, result, ignored);
    return result;
}

static Filtered member_of(Filtered map, const char *key)
{
    return (Filtered){json_object_get(map.whole, key), json_object_get(map.compared, key)};
}

static json_t *restore_members(const SchemaNode *type, Filtered target, Filtered live)
{
    json_t *result = target.whole ? value_share(target.whole) : json_object();
    VALUE_EACH_MEMBER(key, member, target.whole)
        value_set_take(&result, key,
                       restore_ignored(schema_field(type, key), member_of(target, key), member_of(live, key)));
    VALUE_EACH_MEMBER(key, member, live.whole)
        if (!json_object_get(target.whole, key))
            value_set_take(&result, key, restore_ignored(schema_field(type, key), (Filtered){0}, member_of(live, key)));
    return result;
}

json_t *restore_ignored(const SchemaNode *type, Filtered target, Filtered live)
{
    if (!target.compared && (target.whole || !live.compared))
        return value_share(live.whole);
    if (!live.compared || (value_equal(target.whole, target.compared) && value_equal(live.whole, live.compared)))
        return value_share(target.whole);
    if (target.whole && json_typeof(target.whole) != json_typeof(live.whole))
        return value_share(target.whole);
    if (!json_is_object(live.whole) && !json_is_array(live.whole))
        return value_share(target.whole);
    json_t *result =
        json_is_array(live.whole) ? restore_items(type, target, live) : restore_members(type, target, live);
    if (!target.whole && doc_is_empty(result))
        value_replace_take(&result, NULL);
    return result;
}
