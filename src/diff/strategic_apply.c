#include "base/doc.h"
#include "diff/list.h"
#include "diff/patch.h"
#include "diff/strategic.h"
#include "diff/value.h"

typedef struct {
    const json_t *items, *order, *dropped_scalars;
} ListPatch;

typedef struct {
    json_t *item;
    json_int_t wanted_at, was_at; /* positions in the patch's order and in the old list; -1 if not there */
    size_t sequence;
} Placed;

/* Items that only the server knows come first, in their old order; then the others, in the patch's. */
static int compare_placed(const void *left, const void *right)
{
    const Placed *a = left, *b = right;
    if (a->wanted_at != b->wanted_at)
        return a->wanted_at < b->wanted_at ? -1 : 1;
    return a->sequence < b->sequence ? -1 : 1;
}

/* Interleaves the two runs: an item of the server's stays ahead of those that it was ahead of. */
static json_t *arrange(const json_t *merged, const json_t *order, const json_t *old, const char *merge_key)
{
    json_auto_t *wanted = list_index(order, merge_key), *was = list_index(old, merge_key);
    size_t count = json_array_size(merged), foreign_count = 0;
    AUTO_FREE Placed *all = mem_new(count + 1, sizeof(Placed));
    DOC_EACH(item, merged) {
        AUTO_FREE char *identity = list_item_identity(item, merge_key);
        all[item_index] =
            (Placed){item, list_first_position(wanted, identity), list_first_position(was, identity), item_index};
        foreign_count += all[item_index].wanted_at < 0;
    }
    mem_sort(all, count, sizeof(*all), compare_placed);
    json_t *result = json_array();
    for (size_t foreign = 0, ours = foreign_count; foreign < foreign_count || ours < count;) {
        bool foreign_first = ours == count || (foreign < foreign_count && all[foreign].was_at >= 0 &&
                                               all[foreign].was_at < all[ours].was_at);
        json_array_append(result, all[foreign_first ? foreign++ : ours++].item);
    }
    return result;
}

static json_t *without(const json_t *list, const json_t *unwanted, const char *merge_key)
{
    json_auto_t *index = list_index(unwanted, merge_key);
    json_t *kept = json_array();
    DOC_EACH(item, list) {
        AUTO_FREE char *identity = list_item_identity(item, merge_key);
        if (!json_object_get(index, identity))
            json_array_append(kept, item);
    }
    return kept;
}

static Error *merge_items(const SchemaNode *type, json_t *list, const json_t *changes)
{
    const char *merge_key = schema_merge_key(type);
    json_auto_t *index = list_index(list, merge_key);
    DOC_EACH(change, changes) {
        AUTO_FREE char *identity = list_item_identity(change, merge_key);
        json_int_t at = list_first_position(index, identity);
        if (at < 0) {
            json_object_set_new(index, identity, json_pack("[I]", (json_int_t)json_array_size(list)));
            json_array_append(list, change);
        } else if (merge_key) {
            json_t *merged = NULL;
            TRY(strategic_patch_apply(schema_item(type), json_array_get(list, (size_t)at), change, &merged));
            json_array_set_new(list, (size_t)at, merged);
        }
    }
    return NULL;
}

static Error *apply_to_list(const SchemaNode *type, const json_t *old, ListPatch patch, json_t **out)
{
    const char *merge_key = schema_merge_key(type);
    json_auto_t *changes = json_array(), *deletions = json_array();
    bool replace = false;
    DOC_EACH(item, patch.items) {
        if (doc_is(item, PATCH_DIRECTIVE, "replace"))
            replace = true;
        else
            json_array_append(doc_is(item, PATCH_DIRECTIVE, "delete") ? deletions : changes, item);
    }
    if (replace || json_array_size(old) == 0) {
        *out = MOVE(changes);
        return NULL;
    }
    TRY(list_check_keys(changes, merge_key));
    json_auto_t *merged = without(old, merge_key ? deletions : patch.dropped_scalars, merge_key);
    TRY(merge_items(type, merged, changes));
    *out = arrange(merged, patch.order ? patch.order : changes, old, merge_key);
    return NULL;
}

static const json_t *directive_for(const json_t *patch, const char *prefix, const char *key)
{
    AUTO_FREE char *name = text_printf("%s%s", prefix, key);
    return json_object_get(patch, name);
}

/* *out is NULL when the member is to go. */
static Error *apply_to_member(const SchemaNode *type, const json_t *old, const json_t *patch, const char *key,
                              json_t **out)
{
    const json_t *change = json_object_get(patch, key);
    if (json_is_null(change) || (!change && !old))
        return NULL;
    if (json_is_object(change))
        return strategic_patch_apply(type, schema_replaces(type) ? NULL : old, change, out);
    if (schema_merges(type) && json_is_array(change ? change : old)) {
        ListPatch list = {change, directive_for(patch, ORDER_PREFIX, key), directive_for(patch, DELETE_PREFIX, key)};
        return apply_to_list(type, old, list, out);
    }
    *out = value_share(change ? change : old);
    return NULL;
}

/* The member that a key of the patch is about, or NULL if it has none or another key has priority. */
static const char *member_to_apply(const json_t *patch, const char *key)
{
    if (text_is(key, PATCH_DIRECTIVE) || text_is(key, RETAIN_KEYS_DIRECTIVE))
        return NULL;
    if (!text_starts(key, ORDER_PREFIX) && !text_starts(key, DELETE_PREFIX))
        return key;
    const char *member = strchr(key, '/') + 1;
    return json_object_get(patch, member) ? NULL : member;
}

Error *strategic_patch_apply(const SchemaNode *type, const json_t *value, const json_t *patch, json_t **out)
{
    if (doc_is(patch, PATCH_DIRECTIVE, "delete")) {
        *out = json_object();
        return NULL;
    }
    if (!json_is_object(value) || doc_is(patch, PATCH_DIRECTIVE, "replace"))
        value = NULL;
    json_auto_t *result = value ? value_share(value) : json_object();
    const json_t *retained = json_object_get(patch, RETAIN_KEYS_DIRECTIVE);
    VALUE_EACH_MEMBER(key, member, retained ? value : NULL)
        if (!doc_array_has(retained, key))
            value_set_take(&result, key, NULL);
    VALUE_EACH_MEMBER(patch_key, change, patch) {
        const char *key = member_to_apply(patch, patch_key);
        json_t *member = NULL;
        if (!key)
            continue;
        TRY(error_wrap(apply_to_member(schema_field(type, key), json_object_get(value, key), patch, key, &member), "%s",
                       key));
        value_set_take(&result, key, member);
    }
    *out = MOVE(result);
    return NULL;
}
