/* kubectl computes two patches, deletions from original to modified and changes from current to modified, and merges
 * them. This walks the three values once, to the same effect. */
#include "base/doc.h"
#include "diff/list.h"
#include "diff/patch.h"
#include "diff/strategic.h"
#include "diff/value.h"

typedef struct {
    const json_t *original, *modified, *current;
} Versions;

static Error *diff_maps(const SchemaNode *type, bool retain_keys, Versions maps, json_t **out);

static void set_if_any(json_t *patch, const char *prefix, const char *key, json_t *value)
{
    if (doc_is_empty(value))
        return;
    AUTO_FREE char *name = text_printf("%s%s", prefix, key);
    json_object_set(patch, name, value);
}

static bool same_order(const json_t *a, const json_t *b, const char *merge_key)
{
    DOC_EACH(item, a) {
        const json_t *other = json_array_get(b, item_index);
        if (merge_key ? !value_equal(json_object_get(item, merge_key), json_object_get(other, merge_key))
                      : !value_equal(item, other))
            return false;
    }
    return json_array_size(a) == json_array_size(b);
}

static json_t *key_only(const json_t *item, const char *merge_key)
{
    return merge_key ? json_pack("{sO}", merge_key, json_object_get(item, merge_key)) : value_share(item);
}

static Error *diff_item(const SchemaNode *list_type, Versions items, json_t *changes)
{
    const char *merge_key = schema_merge_key(list_type);
    if (!merge_key) {
        if (!items.current)
            json_array_append(changes, (json_t *)items.modified);
        return NULL;
    }
    json_auto_t *change = NULL;
    TRY(diff_maps(schema_item(list_type), schema_retains_keys(list_type), items, &change));
    if (json_object_size(change) > 0) {
        json_object_set(change, merge_key, json_object_get(items.modified, merge_key));
        json_array_append(changes, change);
    }
    return NULL;
}

static Error *diff_merged_list(const SchemaNode *type, const char *key, Versions lists, json_t *patch)
{
    const char *merge_key = schema_merge_key(type);
    TRY(list_check_keys(lists.original, merge_key));
    TRY(list_check_keys(lists.modified, merge_key));
    TRY(list_check_keys(lists.current, merge_key));
    json_auto_t *before = list_index(lists.original, merge_key), *now = list_index(lists.current, merge_key);
    json_auto_t *changes = json_array(), *dropped_scalars = json_array(), *order = json_array();
    DOC_EACH(item, lists.modified) {
        AUTO_FREE char *identity = list_item_identity(item, merge_key);
        Versions items = {json_array_get(lists.original, list_take_position(before, lists.original, identity)), item,
                          json_array_get(lists.current, list_take_position(now, lists.current, identity))};
        TRY(diff_item(type, items, changes));
        json_array_append_new(order, key_only(item, merge_key));
    }
    VALUE_EACH_MEMBER(identity, unpaired, before)
        DOC_EACH(position, unpaired) {
            json_t *gone = key_only(json_array_get(lists.original, (size_t)json_integer_value(position)), merge_key);
            if (merge_key)
                json_object_set_new(gone, PATCH_DIRECTIVE, json_string("delete"));
            json_array_append_new(merge_key ? changes : dropped_scalars, gone);
        }
    set_if_any(patch, "", key, changes);
    set_if_any(patch, DELETE_PREFIX, key, dropped_scalars);
    if (json_array_size(changes) > 0 || json_array_size(dropped_scalars) > 0 ||
        !same_order(lists.current, lists.modified, merge_key))
        set_if_any(patch, ORDER_PREFIX, key, order);
    return NULL;
}

static Error *diff_member(const SchemaNode *type, const char *key, Versions values, json_t *patch)
{
    if (json_is_object(values.modified) && json_is_object(values.current) && !schema_replaces(type)) {
        json_auto_t *inner = NULL;
        TRY(diff_maps(type, schema_retains_keys(type), values, &inner));
        set_if_any(patch, "", key, inner);
    } else if (json_is_array(values.modified) && json_is_array(values.current) && schema_merges(type)) {
        TRY(diff_merged_list(type, key, values, patch));
    } else if (schema_replaces(type) || !value_equal(values.modified, values.current)) {
        json_object_set(patch, key, (json_t *)values.modified);
    }
    return NULL;
}

static int compare_strings(const json_t *a, const json_t *b)
{
    return strcmp(json_string_value(a), json_string_value(b));
}

static void add_retained_keys(Versions maps, json_t *patch)
{
    bool needed = json_object_size(patch) > 0;
    VALUE_EACH_MEMBER(key, now, maps.current)
        needed = needed || (!json_is_null(now) && !json_object_get(maps.modified, key));
    if (!needed || !maps.current)
        return;
    json_auto_t *keys = json_array();
    VALUE_EACH_MEMBER(key, wanted, maps.modified)
        if (!json_is_null(wanted))
            json_array_append_new(keys, json_string(key));
    doc_array_sort(keys, compare_strings);
    set_if_any(patch, "", RETAIN_KEYS_DIRECTIVE, keys);
}

static Error *diff_maps(const SchemaNode *type, bool retain_keys, Versions maps, json_t **out)
{
    json_auto_t *patch = json_object();
    VALUE_EACH_MEMBER(key, wanted, maps.modified) {
        Versions values = {json_object_get(maps.original, key), wanted, json_object_get(maps.current, key)};
        TRY(error_wrap(diff_member(schema_field(type, key), key, values, patch), "%s", key));
    }
    VALUE_EACH_MEMBER(key, before, maps.original)
        if (!json_object_get(maps.modified, key))
            json_object_set_new(patch, key, json_null());
    if (retain_keys)
        add_retained_keys(maps, patch);
    *out = MOVE(patch);
    return NULL;
}

Error *strategic_patch_three_way(const SchemaNode *type, const json_t *original, const json_t *modified,
                                 const json_t *current, json_t **out)
{
    return diff_maps(type, false, (Versions){original, modified, current}, out);
}
