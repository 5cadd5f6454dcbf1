#include "diff/apply.h"

#include "base/doc.h"
#include "diff/fields.h"
#include "diff/value.h"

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

Error *apply_patch(const Schema *schema, const json_t *target, const json_t *live, PatchType *type, json_t **out)
{
    json_auto_t *original = apply_last_applied(live), *modified = apply_creation(target), *patch = NULL;
    const SchemaNode *root = schema_kind(schema, doc_str(target, "kind"));
    if (root)
        TRY(strategic_patch_three_way(root, original, modified, live, &patch));
    else
        patch = merge_patch_three_way(original, modified, live);
    *type = root ? PATCH_STRATEGIC : PATCH_MERGE;
    *out = NULL;
    if (json_object_size(patch) > 0) {
        value_own_map(patch, "metadata");
        *out = MOVE(patch);
    }
    return NULL;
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

const char *apply_client_side_manager(const json_t *live)
{
    DOC_EACH(entry, doc_get(live, "metadata.managedFields"))
        if (entry_is(entry, doc_str(entry, "manager"), "Update") &&
            json_object_get(doc_get(entry, "fieldsV1.f:metadata.f:annotations"), "f:" LAST_APPLIED_ANNOTATION))
            return doc_str(entry, "manager");
    return NULL;
}

json_t *apply_migration_patch(const json_t *live, const char *old_manager)
{
    const json_t *entries = doc_get(live, "metadata.managedFields");
    const json_t *old = find_entry(entries, old_manager, "Update");
    if (!old)
        return NULL;
    const json_t *applied = find_entry(entries, FIELD_MANAGER, "Apply");
    const json_t *heir = applied ? applied : old;
    json_t *ours = json_deep_copy(heir), *kept = json_array();
    doc_set_str(ours, "manager", FIELD_MANAGER);
    doc_set_str(ours, "operation", "Apply");
    DOC_EACH(entry, entries) {
        if (entry == heir)
            json_array_append_new(kept, ours);
        else if (!entry_is(entry, old_manager, "Update"))
            json_array_append(kept, entry);
        else if (doc_is(entry, "apiVersion", doc_str(heir, "apiVersion"))) /* other versions' paths may not fit */
            fields_add(doc_ensure(ours, "fieldsV1"), doc_get(entry, "fieldsV1"));
    }
    return json_pack("[{ssssso}{ssssss}]", "op", "replace", "path", "/metadata/managedFields", "value", kept, "op",
                     "replace", "path", "/metadata/resourceVersion", "value",
                     doc_str(live, "metadata.resourceVersion"));
}
