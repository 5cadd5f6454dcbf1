#include "diff/mask.h"

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/secret.h"
#include "diff/value.h"

#define PLAIN_FIELDS "apiVersion,kind,type,immutable"
#define METADATA_FIELDS                                                                                        \
    "name,generateName,namespace,uid,resourceVersion,generation,creationTimestamp,deletionTimestamp,selfLink," \
    "deletionGracePeriodSeconds,labels,annotations,ownerReferences,finalizers,managedFields"

enum { SHORTEST_MASK = 8, MASK_STEP = 4 };

typedef struct {
    const Settings *settings;
    json_t *seen_data, *seen_elsewhere; /* for each key, the distinct values met so far */
} Masker;

/* The value's position among those seen gives the mask's length. A key that is no valid one is hidden too. */
static void mask_member(json_t *seen, json_t *map, const char *key, bool check_key)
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
    bool hides_key = check_key && !secret_key_is_valid(key);
    if (hides_key)
        json_object_del(map, key);
    json_object_set_new(map, hides_key ? "(an invalid key)" : key, json_string(mask.data));
}

/* map is ours to edit. spared is a comma-separated list. */
static void mask_members(json_t *seen, json_t *map, const char *spared)
{
    json_auto_t *members = json_copy(map);
    VALUE_EACH_MEMBER(key, value, members)
        if (!text_list_has(spared, key))
            mask_member(seen, map, key, true);
}

static void mask_all_but_strings(Masker *masker, json_t *map)
{
    VALUE_EACH_MEMBER(key, value, map)
        if (!json_is_string(value))
            mask_member(masker->seen_elsewhere, map, key, false);
}

/* A misspelt or misplaced field may hold what was meant for data. */
static json_t *masked_secret(Masker *masker, const json_t *secret)
{
    json_t *copy = json_deep_copy(secret);
    canonical_secret(&copy);
    json_auto_t *members = json_copy(copy);
    VALUE_EACH_MEMBER(key, value, members) {
        if (json_is_object(value) && secret_key_is_valid(key))
            mask_members(text_is(key, "data") ? masker->seen_data : masker->seen_elsewhere, value,
                         text_is(key, "metadata") ? METADATA_FIELDS : "");
        else if (json_is_array(value) || !text_list_has(PLAIN_FIELDS, key))
            mask_member(masker->seen_elsewhere, copy, key, true);
    }
    mask_all_but_strings(masker, doc_get(copy, "metadata.labels"));
    mask_all_but_strings(masker, doc_get(copy, "metadata.annotations"));
    DOC_EACH(name, masker->settings->masked_annotations)
        mask_member(masker->seen_elsewhere, doc_get(copy, "metadata.annotations"), json_string_value(name), false);
    return copy;
}

static json_t *masked_object(Masker *masker, const json_t *object, bool is_secret);

static json_t *masked_parts(Masker *masker, const json_t *value)
{
    if (secret_is_embedded(value))
        return masked_object(masker, value, true);
    json_t *result = value_share(value);
    VALUE_EACH_MEMBER(key, member, value)
        value_set_take(&result, key, masked_parts(masker, member));
    DOC_EACH(item, value)
        value_set_item_take(&result, item_index, masked_parts(masker, item));
    return result;
}

static json_t *masked_object(Masker *masker, const json_t *object, bool is_secret)
{
    json_t *result = is_secret ? masked_secret(masker, object) : masked_parts(masker, object);
    const char *recorded = doc_annotation(object, LAST_APPLIED_ANNOTATION);
    if (!recorded || (!is_secret && result == object && !strstr(recorded, "\"Secret\"")))
        return result;
    json_auto_t *original = apply_last_applied(object);
    AUTO(buf_drop) Buf text = {0};
    if (original) {
        value_remove_mark(&original, "annotations", LAST_APPLIED_ANNOTATION);
        json_auto_t *masked = masked_object(masker, original, is_secret);
        if (masked == original)
            return result;
        doc_write_go(&text, masked);
    } else {
        buf_add(&text, "++++++++");
    }
    value_set_annotation_take(&result, LAST_APPLIED_ANNOTATION, doc_string(buf_view(&text)));
    return result;
}

void mask_secret(const Settings *settings, json_t **target, json_t **live, Diff *diff)
{
    bool is_secret = secret_is_meant(*target) || secret_is_meant(*live);
    json_auto_t *seen_data = json_object(), *seen_elsewhere = json_object();
    Masker masker = {settings, seen_data, seen_elsewhere};
    json_t **places[] = {target, live, diff ? &diff->normalized_live : NULL, diff ? &diff->predicted_live : NULL};
    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i] && *places[i])
            value_replace_take(places[i], masked_object(&masker, *places[i], is_secret));
}
