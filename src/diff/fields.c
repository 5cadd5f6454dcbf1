/* A FieldsV1 set is a tree whose keys are "f:<field>", "k:<the key fields of a list item, as JSON>", "v:<a set's item>"
 * and "." for the node itself. An owned value that has no parts, or is atomic, is an empty node. */
#include "diff/fields.h"

#include "base/doc.h"
#include "diff/list.h"
#include "diff/value.h"

/* One place in two sets: that of the managers in question, and that of all managers. Either may be NULL. */
typedef struct {
    const json_t *chosen, *all;
} Owners;

void fields_add(json_t *set, const json_t *more)
{
    VALUE_EACH_MEMBER(key, inner, more)
        fields_add(value_own_map(set, key), inner);
}

/* managers NULL: everybody's. */
static json_t *fields_of(const json_t *object, const json_t *managers)
{
    json_t *set = json_object();
    DOC_EACH(entry, doc_get(object, "metadata.managedFields"))
        if (!managers || doc_array_has(managers, doc_str(entry, "manager")))
            fields_add(set, doc_get(entry, "fieldsV1"));
    return set;
}

static Owners owners_at(Owners owners, const char *element)
{
    return (Owners){json_object_get(owners.chosen, element), json_object_get(owners.all, element)};
}

static bool has_parts(const json_t *node)
{
    return json_object_size(node) > (json_object_get(node, ".") ? 1 : 0);
}

static json_t *item_keys(const char *element)
{
    return text_starts(element, "k:") ? doc_load(str_of(element + 2)) : NULL;
}

static void ignore_owned(Owners owners, json_t **target, json_t **live)
{
    json_auto_t *in_target = NULL, *in_live = NULL;
    VALUE_EACH_MEMBER(element, node, owners.chosen) {
        Owners inner = owners_at(owners, element);
        json_auto_t *keys = item_keys(element);
        const char *name = text_starts(element, "f:") ? element + 2 : NULL;
        if (!keys && !name)
            continue;
        size_t target_at = keys ? list_find_by_keys(&in_target, *target, keys) : 0;
        size_t live_at = keys ? list_find_by_keys(&in_live, *live, keys) : 0;
        json_auto_t *wanted = value_share(name ? json_object_get(*target, name) : json_array_get(*target, target_at));
        json_auto_t *actual = value_share(name ? json_object_get(*live, name) : json_array_get(*live, live_at));
        if (!wanted || !actual || value_equal(wanted, actual))
            continue;
        if (has_parts(inner.all)) {
            ignore_owned(inner, &wanted, &actual);
        } else if (name) {
            value_replace_take(&wanted, NULL);
            value_replace_take(&actual, NULL);
        }
        if (name) {
            value_set_take(target, name, MOVE(wanted));
            value_set_take(live, name, MOVE(actual));
        } else {
            value_set_item_take(target, target_at, MOVE(wanted));
            value_set_item_take(live, live_at, MOVE(actual));
        }
    }
}

void fields_ignore_managers(const json_t *managers, json_t **target, json_t **live)
{
    json_auto_t *chosen = fields_of(*live, managers), *all = fields_of(*live, NULL);
    ignore_owned((Owners){chosen, all}, target, live);
}

static json_t *extract(Owners owners, const json_t *value);

static json_t *extract_items(Owners owners, const json_t *list)
{
    json_auto_t *elements = json_object(), *key_names = json_object();
    VALUE_EACH_MEMBER(element, node, owners.chosen) {
        json_auto_t *keys = item_keys(element);
        json_auto_t *scalar = text_starts(element, "v:") ? doc_load(str_of(element + 2)) : NULL;
        AUTO_FREE char *identity = doc_dump(keys ? keys : scalar);
        json_object_set_new(elements, identity, json_string(element));
        json_object_update(key_names, keys);
    }
    json_t *owned = json_array();
    DOC_EACH(item, list) {
        json_auto_t *keys = json_is_object(item) ? value_pick(item, key_names) : value_share(item);
        AUTO_FREE char *identity = doc_dump(keys);
        const char *element = json_string_value(json_object_get(elements, identity));
        if (!element)
            continue;
        json_t *part = extract(owners_at(owners, element), item);
        json_object_update_missing(part, keys);
        json_array_append_new(owned, part);
    }
    return owned;
}

static json_t *extract(Owners owners, const json_t *value)
{
    if (!has_parts(owners.all) || !(json_is_object(value) || json_is_array(value)))
        return value_share(value);
    if (json_is_array(value))
        return extract_items(owners, value);
    json_t *owned = json_object();
    VALUE_EACH_MEMBER(element, node, owners.chosen) {
        const json_t *member = text_starts(element, "f:") ? json_object_get(value, element + 2) : NULL;
        if (member)
            json_object_set_new(owned, element + 2, extract(owners_at(owners, element), member));
    }
    return owned;
}

json_t *fields_extract(const json_t *live, const json_t *set)
{
    json_auto_t *all = fields_of(live, NULL);
    fields_add(all, set);
    return has_parts(set) ? extract((Owners){set, all}, live) : NULL;
}

static json_t *revert(Owners owners, const json_t *answer, const json_t *live);

static json_t *revert_list(Owners owners, const json_t *answer, const json_t *live)
{
    size_t count = json_array_size(answer);
    AUTO_FREE const char **elements = (const char **)mem_new(count + 1, sizeof(char *));
    json_auto_t *some_keys = NULL, *in_answer = NULL, *in_live = NULL;
    VALUE_EACH_MEMBER(element, node, owners.all) {
        json_t *keys = item_keys(element);
        if (keys) {
            elements[list_find_by_keys(&in_answer, answer, keys)] = element;
            value_replace_take(&some_keys, keys);
        }
    }
    json_auto_t *live_set = json_object();
    DOC_EACH(item, some_keys ? NULL : live) {
        AUTO_FREE char *text = doc_dump(item);
        json_object_set_new(live_set, text, json_true());
    }
    json_t *result = json_array();
    DOC_EACH(item, answer) {
        json_auto_t *keys = some_keys ? value_pick(item, some_keys) : NULL;
        json_t *reverted;
        if (keys) {
            Owners inner = elements[item_index] ? owners_at(owners, elements[item_index]) : (Owners){0};
            const json_t *before = json_array_get(live, list_find_by_keys(&in_live, live, keys));
            reverted = !before && inner.chosen ? value_share(item) : revert(inner, item, before);
        } else {
            AUTO_FREE char *text = doc_dump(item);
            AUTO_FREE char *element = text_printf("v:%s", text);
            bool stays = json_object_get(owners.chosen, element) || json_object_get(live_set, text);
            reverted = stays ? value_share(item) : NULL;
        }
        if (reverted)
            json_array_append_new(result, reverted);
    }
    return result;
}

/* NULL when the value is nobody's but a webhook's. What the answer lacks stays away: the apply removed it. */
static json_t *revert(Owners owners, const json_t *answer, const json_t *live)
{
    if (value_equal(answer, live) || (!owners.chosen && !live))
        return value_share(live);
    if (owners.chosen && !has_parts(owners.all))
        return value_share(answer);
    if (json_is_array(answer) && has_parts(owners.all))
        return revert_list(owners, answer, live);
    if (!json_is_object(answer))
        return value_share(live);
    json_t *result = value_share(answer);
    VALUE_EACH_MEMBER(key, member, answer) {
        AUTO_FREE char *element = text_printf("f:%s", key);
        value_set_take(&result, key, revert(owners_at(owners, element), member, json_object_get(live, key)));
    }
    return result;
}

json_t *fields_revert_foreign(const json_t *answer, const json_t *live, const char *manager)
{
    json_auto_t *managers = json_pack("[s]", manager);
    json_auto_t *chosen = fields_of(answer, managers), *all = fields_of(answer, NULL);
    return revert((Owners){chosen, all}, answer, live);
}
