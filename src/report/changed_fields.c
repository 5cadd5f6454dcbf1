#include "report/changed_fields.h"

#include <ctype.h>

#include "base/arena.h"
#include "diff/apply.h"
#include "diff/value.h"

enum { FIELDS_NAMED = 4 };

typedef struct {
    Arena arena;
    bool only_wanted;
    json_t *found;
} Walk;

/* A place in both versions. pointer is NULL below a list item that has a key, as its position may change. */
typedef struct {
    const json_t *actual, *wanted;
    const char *field, *pointer, *jq;
    const json_t *owners; /* array of [manager, its FieldsV1 node for this place] */
} Place;

static void visit(Walk *walk, const Place *place);

static bool is_full(const Walk *walk)
{
    return json_array_size(walk->found) > CHANGED_FIELDS_MAX;
}

static bool names_item(const char *element, const json_t *item)
{
    json_auto_t *keys = text_starts(element, "k:") ? doc_load(str_of(element + 2)) : NULL;
    return keys && value_covers(item, keys);
}

/* One step down, to a member or else to an item. Where no manager's node has parts, the value is owned as a whole. */
static const json_t *owners_below(Walk *walk, const json_t *owners, const char *member, const json_t *item)
{
    json_t *below = arena_json_take(&walk->arena, json_array());
    bool has_parts = false;
    DOC_EACH(owner, owners)
        VALUE_EACH_MEMBER(element, node, json_array_get(owner, 1)) {
            has_parts |= !text_is(element, ".");
            if (member ? text_starts(element, "f:") && text_is(element + 2, member) : names_item(element, item))
                json_array_append_new(below, json_pack("[O,O]", json_array_get(owner, 0), node));
        }
    return has_parts ? below : owners;
}

static void note(Walk *walk, const Place *place)
{
    AUTO(strlist_drop) StrList managers = {0};
    DOC_EACH(owner, place->actual ? place->owners : NULL)
        if (!doc_is(json_array_get(owner, 0), "", FIELD_MANAGER))
            strlist_add(&managers, doc_str(json_array_get(owner, 0), ""));
    strlist_sort_unique(&managers);
    json_t *field =
        json_pack("{s:s,s:o}", "field", place->field + (*place->field == '.'), "managers", doc_from_strlist(&managers));
    doc_set_take(field, "absent", place->actual ? NULL : json_true());
    doc_set_str(field, place->pointer ? "jsonPointer" : "jqPathExpression",
                place->pointer ? place->pointer : place->jq);
    json_array_append_new(walk->found, field);
}

static const char *pointer_below(Walk *walk, const char *pointer, const char *token)
{
    AUTO(buf_drop) Buf text = {0};
    for (const char *c = token; *c; c++)
        buf_append(&text, *c == '~' ? STR("~0") : *c == '/' ? STR("~1") : (Str){c, 1});
    return pointer ? arena_printf(&walk->arena, "%s/%s", pointer, buf_text(&text)) : NULL;
}

static const char *literal(Walk *walk, const json_t *value)
{
    AUTO_FREE char *text = doc_dump(value);
    return arena_text(&walk->arena, text);
}

static bool is_identifier(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return false;
    return *name && !isdigit((unsigned char)*name);
}

static bool is_bookkeeping(const Place *place, const char *name)
{
    if (text_is(place->field, ".metadata"))
        return text_list_has("managedFields,resourceVersion,uid,generation,creationTimestamp", name);
    return text_is(place->field, ".metadata.annotations") && text_is(name, LAST_APPLIED_ANNOTATION);
}

static void visit_member(Walk *walk, const Place *place, const char *name)
{
    const json_t *actual = json_object_get(place->actual, name), *wanted = json_object_get(place->wanted, name);
    if (is_full(walk) || value_equal(actual, wanted) || is_bookkeeping(place, name))
        return;
    Arena *arena = &walk->arena;
    const char *step = is_identifier(name) ? name : literal(walk, arena_json_take(arena, doc_string(str_of(name))));
    visit(walk, &(Place){actual, wanted, arena_printf(arena, "%s.%s", place->field, step),
                         pointer_below(walk, place->pointer, name),
                         arena_printf(arena, "%s%s.%s", place->jq, text_ends(place->jq, ")") ? " | " : "", step),
                         owners_below(walk, place->owners, name, NULL)});
}

/* The items by the text of that member. NULL unless each has a text or a number of its own there. */
static const json_t *items_by(Walk *walk, const json_t *list, const char *key)
{
    json_t *items = arena_json_take(&walk->arena, json_object());
    DOC_EACH(item, list) {
        const json_t *value = json_object_get(item, key);
        if (!json_is_string(value) && !json_is_integer(value))
            return NULL;
        json_object_set(items, literal(walk, value), item);
    }
    return json_object_size(items) == json_array_size(list) ? items : NULL;
}

static void visit_item(Walk *walk, const Place *list, const char *key, const json_t *actual, const json_t *wanted)
{
    if (is_full(walk) || value_equal(actual, wanted))
        return;
    const json_t *value = json_object_get(actual ? actual : wanted, key);
    const char *text = literal(walk, value), *shown = json_is_string(value) ? json_string_value(value) : text;
    visit(walk, &(Place){actual, wanted, arena_printf(&walk->arena, "%s[%s=%s]", list->field, key, shown), NULL,
                         arena_printf(&walk->arena, "%s[]? | select(.%s == %s)", list->jq, key, text),
                         owners_below(walk, list->owners, NULL, actual)});
}

static bool visit_by_key(Walk *walk, const Place *list, const char *key)
{
    const json_t *actual = items_by(walk, list->actual, key);
    const json_t *wanted = actual ? items_by(walk, list->wanted, key) : NULL;
    VALUE_EACH_MEMBER(text, item, wanted)
        visit_item(walk, list, key, json_object_get(actual, text), item);
    VALUE_EACH_MEMBER(text, item, wanted && !walk->only_wanted ? actual : NULL)
        if (!json_object_get(wanted, text))
            visit_item(walk, list, key, item, NULL);
    return wanted != NULL;
}

static void visit_by_position(Walk *walk, const Place *list)
{
    Arena *arena = &walk->arena;
    DOC_EACH(wanted, list->wanted) {
        const json_t *actual = json_array_get(list->actual, wanted_index);
        if (is_full(walk) || value_equal(actual, wanted))
            continue;
        const char *index = arena_printf(arena, "%zu", wanted_index);
        visit(walk, &(Place){actual, wanted, arena_printf(arena, "%s[%s]", list->field, index),
                             pointer_below(walk, list->pointer, index), arena_printf(arena, "%s[%s]", list->jq, index),
                             owners_below(walk, list->owners, NULL, actual)});
    }
}

static void visit_list(Walk *walk, const Place *list)
{
    static const char *const keys[] = {"name", "mountPath", "containerPort", "port", "type", "key", "ip"};
    size_t before = json_array_size(walk->found), key = 0;
    while (key < COUNT(keys) && !visit_by_key(walk, list, keys[key]))
        key++;
    bool pairs_up = key == COUNT(keys) && json_array_size(list->actual) == json_array_size(list->wanted) &&
                    json_is_object(json_array_get(list->wanted, 0));
    if (pairs_up)
        visit_by_position(walk, list);
    /* With keys, only the order can be left to differ. */
    bool is_explained = walk->only_wanted ? key < COUNT(keys) || pairs_up : json_array_size(walk->found) > before;
    if (!is_explained)
        note(walk, list);
}

static void visit(Walk *walk, const Place *place)
{
    if (json_is_array(place->actual) && json_is_array(place->wanted)) {
        visit_list(walk, place);
    } else if (json_is_object(place->actual) && json_is_object(place->wanted)) {
        VALUE_EACH_MEMBER(name, value, place->wanted)
            visit_member(walk, place, name);
        VALUE_EACH_MEMBER(name, value, walk->only_wanted ? NULL : place->actual)
            if (!json_object_get(place->wanted, name))
                visit_member(walk, place, name);
    } else {
        note(walk, place);
    }
}

json_t *changed_fields_find(const ChangedFieldsQuery *query)
{
    Walk walk = {.only_wanted = query->only_wanted, .found = json_array()};
    json_auto_t *owners = json_array();
    DOC_EACH(entry, query->managed_fields)
        json_array_append_new(owners, json_pack("[s,O?]", doc_str(entry, "manager"), doc_get(entry, "fieldsV1")));
    if (json_is_object(query->actual) && json_is_object(query->wanted))
        visit(&walk, &(Place){query->actual, query->wanted, "", "", "", owners});
    arena_drop(&walk.arena);
    return walk.found;
}

void changed_fields_write(Buf *out, const json_t *fields)
{
    size_t count = json_array_size(fields), named = MIN(count, (size_t)FIELDS_NAMED);
    for (size_t i = 0; i < named; i++)
        buf_printf(out, "%s%s",
                   i == 0           ? ""
                   : i + 1 == count ? " and "
                                    : ", ",
                   doc_str(json_array_get(fields, i), "field"));
    if (count > CHANGED_FIELDS_MAX)
        buf_add(out, " and many more");
    else if (count > named)
        buf_printf(out, " and %zu more", count - named);
}
