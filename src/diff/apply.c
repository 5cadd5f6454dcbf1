#include "diff/apply.h"

#include <stdlib.h>

#include "base/doc.h"
#include "diff/canonical.h"
#include "diff/fields.h"
#include "diff/pairing.h"
#include "diff/value.h"
#include "model/tracking.h"

json_t *apply_creation(const json_t *target)
{
    json_t *object = json_copy((json_t *)target);
    json_t *annotations = value_own_map(value_own_map(object, "metadata"), "annotations");
    json_object_del(annotations, LAST_APPLIED_ANNOTATION);
    AUTO(buf_drop) Buf text = {0};
    doc_write_go(&text, object);
    buf_add_char(&text, '\n');
    json_object_set_new(annotations, LAST_APPLIED_ANNOTATION, doc_string(buf_view(&text)));
    return object;
}

json_t *apply_last_applied(const json_t *live)
{
    const char *text = doc_annotation(live, LAST_APPLIED_ANNOTATION);
    json_auto_t *original = text ? doc_load(str_of(text)) : NULL;
    return json_is_object(original) ? MOVE(original) : NULL;
}

static bool entry_is(const json_t *entry, const char *manager, const char *operation)
{
    return doc_is(entry, "manager", manager) && doc_is(entry, "operation", operation) &&
           !*doc_str(entry, "subresource");
}

static json_t *find_entry(const json_t *entries, const char *manager, const char *operation)
{
    DOC_EACH(entry, entries)
        if (entry_is(entry, manager, operation))
            return entry;
    return NULL;
}

/* A server-side apply of stringData owns keys that are never stored, so the server would never remove one. */
static bool owns_string_data(const json_t *live, const json_t *entry)
{
    return object_is_kind(live, "", "Secret") && json_object_get(doc_get(entry, "fieldsV1"), "f:stringData");
}

static void add_owned(json_t *set, const json_t *live, const json_t *entry)
{
    fields_add(set, doc_get(entry, "fieldsV1"));
    if (!owns_string_data(live, entry))
        return;
    fields_add(value_own_map(set, "f:data"), json_object_get(set, "f:stringData"));
    json_object_del(set, "f:stringData");
}

Original apply_original(const json_t *live, bool server_side)
{
    const json_t *entries = doc_get(live, "metadata.managedFields");
    const json_t *applied = find_entry(entries, FIELD_MANAGER, "Apply");
    const json_t *updated = find_entry(entries, FIELD_MANAGER, "Update");
    json_auto_t *recorded = server_side && applied && !updated ? NULL : apply_last_applied(live);
    if (recorded)
        return (Original){canonical_data(recorded)};
    json_auto_t *owned = json_object();
    add_owned(owned, live, applied);
    add_owned(owned, live, updated);
    return (Original){fields_extract(live, owned), updated != NULL,
                      server_side && !updated && !owns_string_data(live, applied)};
}

void original_drop(Original *original)
{
    json_decref(original->object);
    *original = (Original){0};
}

json_t *apply_replacement(const json_t *target, const json_t *live)
{
    static const char *const kept[] = {
        "uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation", "managedFields"};
    json_t *result = json_copy((json_t *)target), *metadata = value_own_map(result, "metadata");
    for (size_t i = 0; i < COUNT(kept); i++)
        if (!doc_get(metadata, kept[i]))
            doc_set_take(metadata, kept[i], value_share(doc_get(doc_get(live, "metadata"), kept[i])));
    if (!doc_get(result, "status"))
        doc_set_take(result, "status", value_share(doc_get(live, "status")));
    return result;
}

static bool is_to_migrate(const json_t *entry, const char *old_manager)
{
    const char *manager = doc_str(entry, "manager");
    return entry_is(entry, manager, "Update") &&
           (text_is(manager, FIELD_MANAGER) || (old_manager && text_is(manager, old_manager)) ||
            json_object_get(doc_get(entry, "fieldsV1.f:metadata.f:annotations"), "f:" LAST_APPLIED_ANNOTATION));
}

json_t *apply_migrated(const json_t *live, const char *old_manager)
{
    const json_t *entries = doc_get(live, "metadata.managedFields");
    const json_t *heir = find_entry(entries, FIELD_MANAGER, "Apply");
    DOC_EACH(entry, entries)
        heir = !heir && is_to_migrate(entry, old_manager) ? entry : heir;
    if (!heir)
        return value_share(live);
    json_t *ours = json_copy((json_t *)heir), *owned = json_object(), *kept = json_array();
    doc_set_str(ours, "manager", FIELD_MANAGER);
    doc_set_str(ours, "operation", "Apply");
    json_object_set_new(ours, "fieldsV1", owned);
    DOC_EACH(entry, entries) {
        if (entry != heir && !is_to_migrate(entry, old_manager))
            json_array_append(kept, entry);
        else if (doc_is(entry, "apiVersion", doc_str(heir, "apiVersion"))) /* other versions' paths may not fit */
            add_owned(owned, live, entry);
        if (entry == heir)
            json_array_append(kept, ours);
    }
    json_decref(ours);
    json_t *result = json_copy((json_t *)live);
    json_object_set_new(value_own_map(result, "metadata"), "managedFields", kept);
    return result;
}

static void add_if_any(json_t *set, char *element, json_t *inner)
{
    if (json_object_size(inner) > 0)
        json_object_set(set, element, inner);
    json_decref(inner);
    free(element);
}

/* As a FieldsV1 set. */
static json_t *old_choices(const SchemaNode *type, bool retains_keys, const json_t *target, const json_t *live)
{
    json_t *set = json_object();
    VALUE_EACH_MEMBER(key, member, json_is_object(target) ? live : NULL) {
        const SchemaNode *inner = schema_field(type, key);
        AUTO_FREE char *element = text_printf("f:%s", key);
        if (retains_keys && !doc_get(json_object_get(target, key), ""))
            json_object_set_new(set, element, json_object());
        else
            add_if_any(set, MOVE(element),
                       old_choices(inner, schema_retains_keys(inner), json_object_get(target, key), member));
    }
    const char *merge_key = schema_merge_key(type);
    if (!merge_key || !retains_keys)
        return set;
    AUTO_FREE size_t *partners = pairing_closest(type, target, live);
    DOC_EACH(item, target) {
        AUTO_FREE char *name = doc_dump(json_object_get(item, merge_key));
        add_if_any(set, text_printf("k:{\"%s\":%s}", merge_key, name),
                   old_choices(schema_item(type), true, item, json_array_get(live, partners[item_index])));
    }
    return set;
}

json_t *apply_claim_old_choices(const SchemaNode *type, const json_t *target, const json_t *live)
{
    json_auto_t *set = old_choices(type, false, target, live);
    json_t *result = json_copy((json_t *)live), *entries = json_deep_copy(doc_get(live, "metadata.managedFields"));
    json_t *ours = find_entry(entries, FIELD_MANAGER, "Apply");
    if (ours)
        fields_add(doc_ensure(ours, "fieldsV1"), set);
    doc_set_take(value_own_map(result, "metadata"), "managedFields", entries);
    return result;
}

bool apply_lost_a_map(const json_t *target, const json_t *before, const json_t *after)
{
    if (!json_is_object(target) || json_object_size(before) == 0)
        return false;
    VALUE_EACH_MEMBER(key, member, target)
        if (apply_lost_a_map(member, json_object_get(before, key), json_object_get(after, key)))
            return true;
    return !json_is_object(after);
}
