/* The input is [original, target, live, a pointer or jq path], or else an OpenAPI document, a quantity or Lua. */
#include <stdlib.h>

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/fields.h"
#include "diff/mask.h"
#include "diff/merge.h"
#include "health/sandbox.h"

#include "unit/sample_schema.c" /* NOLINT(bugprone-suspicious-include): a fuzz target links no test support */

static Error *give_schema(void *user, const char *api_version, Schema **out)
{
    (void)api_version;
    *out = schema_ref(user);
    return NULL;
}

static void exercise(Schema *schema, const json_t *original, json_t *target, json_t *live, const char *path)
{
    const SchemaNode *type = schema_kind(schema, "Widget");
    Versions objects = {original, target, live};
    json_auto_t *merged = merge_three_way(type, objects), *kept = NULL;
    json_decref(patch_between(live, merged, REQUIRE_VALUES));
    json_decref(merge_keep_filled_nulls(schema_kind(NULL, ""), objects, original, merged));
    json_decref(fields_revert_foreign(live, target, "m"));
    json_decref(apply_migrated(live, "m"));

    AUTO(settings_drop) Settings *settings = settings_default();
    json_auto_t *application =
        json_pack("{s{s[{sssss[s]s[s]s[s]}]}}", "spec", "ignoreDifferences", "group", "*", "kind", "*", "jsonPointers",
                  path, "jqPathExpressions", path, "managedFieldsManagers", "m");
    AUTO(differ_drop) Differ *differ = differ_new(settings, application, false, &(DiffLookups){schema, give_schema});
    AUTO(diff_drop) Diff diff = {0};
    error_discard(diff_compare(differ, target, live, &diff));
    error_discard(diff_keep_ignored(differ, target, live, &kept));
    json_auto_t *shown_target = json_incref(target), *shown_live = json_incref(live);
    mask_secret(settings, &shown_target, &shown_live, &diff);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Schema *schema;
    if (!schema)
        schema = sample_schema();
    Str text = {(const char *)data, size};
    json_auto_t *input = doc_load(text), *before = json_deep_copy(input);
    json_t *target = json_array_get(input, 1), *live = json_array_get(input, 2);
    if (json_is_object(target) && json_is_object(live)) {
        exercise(schema, json_array_get(input, 0), target, live, doc_str(json_array_get(input, 3), ""));
        if (!json_equal(input, before)) /* nothing may change its inputs */
            abort();
        return 0;
    }
    AUTO(schema_drop) Schema *compiled = NULL;
    AUTO(buf_drop) Buf out = {0};
    error_discard(schema_compile(text, &compiled));
    sandbox_rewrite_goto(&out, text);
    return 0;
}
