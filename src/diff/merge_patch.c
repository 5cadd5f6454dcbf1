#include "base/str.h"
#include "diff/patch.h"
#include "diff/value.h"

const char *patch_content_type(PatchType type)
{
    static const char *const names[] = {
        [PATCH_MERGE] = "application/merge-patch+json",
        [PATCH_STRATEGIC] = "application/strategic-merge-patch+json",
        [PATCH_JSON] = "application/json-patch+json",
        [PATCH_APPLY] = "application/apply-patch+yaml",
    };
    return names[type];
}

json_t *merge_patch_three_way(const json_t *original, const json_t *modified, const json_t *current)
{
    json_t *patch = json_object();
    VALUE_EACH_MEMBER(key, wanted, modified) {
        const json_t *before = json_object_get(original, key), *now = json_object_get(current, key);
        if (json_is_null(wanted)) {
            /* As in kubectl, a null deletes once, when it first appears in the manifest. */
            if (!json_is_null(before))
                json_object_set_new(patch, key, json_null());
        } else if (json_is_object(wanted)) {
            json_auto_t *inner = merge_patch_three_way(before, wanted, now);
            if (json_object_size(inner) > 0 || (json_object_size(wanted) == 0 && !json_is_object(now)))
                json_object_set(patch, key, inner);
        } else if (!value_equal(wanted, now)) {
            json_object_set(patch, key, wanted);
        }
    }
    VALUE_EACH_MEMBER(key, before, original)
        if (!json_object_get(modified, key))
            json_object_set_new(patch, key, json_null());
    return patch;
}

json_t *merge_patch_apply(const json_t *value, const json_t *patch)
{
    if (!json_is_object(patch))
        return value_share(patch);
    json_t *result = json_is_object(value) ? value_share(value) : json_object();
    VALUE_EACH_MEMBER(key, change, patch)
        value_set_take(&result, key,
                       json_is_null(change) ? NULL : merge_patch_apply(json_object_get(value, key), change));
    return result;
}
