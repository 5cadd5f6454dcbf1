#include "diff/mask.h"

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/value.h"

enum { SHORTEST_MASK = 8, MASK_STEP = 4 };

bool mask_is_needed(const json_t *object)
{
    return object_is_kind(object, "", "Secret");
}

/* seen holds, for each key, the distinct values met so far; the position there gives the mask's length. */
static void mask_member(json_t *seen, json_t *map, const char *key)
{
    json_t *value = json_object_get(map, key);
    if (!value)
        return;
    if (!json_object_get(seen, key))
        json_object_set_new(seen, key, json_array());
    json_t *values = json_object_get(seen, key);
    size_t at = 0;
    while (at < json_array_size(values) && !value_equal(json_array_get(values, at), value))
        at++;
    if (at == json_array_size(values))
        json_array_append(values, value);
    AUTO(buf_drop) Buf mask = {0};
    while (mask.len < SHORTEST_MASK + MASK_STEP * at)
        buf_add_char(&mask, '+');
    json_object_set_new(map, key, json_string(mask.data));
}

typedef struct {
    const Settings *settings;
    json_t *seen_data, *seen_annotations;
} Masker;

static json_t *masked_values(Masker *masker, const json_t *secret)
{
    json_t *copy = json_deep_copy(secret);
    canonical_secret(&copy);
    json_t *data = doc_get(copy, "data");
    VALUE_EACH_MEMBER(key, value, data)
        mask_member(masker->seen_data, data, key);
    /* A malformed manifest may hold a secret in place of a map. */
    if (!json_is_object(data) && data)
        mask_member(masker->seen_annotations, copy, "data");
    mask_member(masker->seen_annotations, copy, "stringData");
    DOC_EACH(name, masker->settings->masked_annotations)
        mask_member(masker->seen_annotations, doc_get(copy, "metadata.annotations"), json_string_value(name));
    return copy;
}

static void mask_slot(Masker *masker, json_t **slot)
{
    if (!*slot)
        return;
    value_replace_take(slot, masked_values(masker, *slot));
    if (!doc_annotation(*slot, LAST_APPLIED_ANNOTATION))
        return;
    json_auto_t *original = apply_last_applied(*slot);
    AUTO(buf_drop) Buf text = {0};
    if (original) {
        value_replace_take(&original, masked_values(masker, original));
        value_remove_mark(&original, "annotations", LAST_APPLIED_ANNOTATION);
        doc_write_go(&text, original);
    } else {
        buf_add(&text, "++++++++");
    }
    value_set_annotation_take(slot, LAST_APPLIED_ANNOTATION, doc_string(buf_view(&text)));
}

void mask_secret(const Settings *settings, json_t **target, json_t **live, Diff *diff)
{
    if (!mask_is_needed(*target) && !mask_is_needed(*live))
        return;
    json_auto_t *seen_data = json_object(), *seen_annotations = json_object();
    Masker masker = {settings, seen_data, seen_annotations};
    mask_slot(&masker, target);
    mask_slot(&masker, live);
    if (diff) {
        mask_slot(&masker, &diff->normalized_live);
        mask_slot(&masker, &diff->predicted_live);
    }
}
