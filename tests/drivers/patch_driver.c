/* Reads [{"target", "live", "openapi": the path of its document or ""}] from standard input, and prints for each what
 * an apply would send and what the diff makes of it. test_patch.py compares that with kubectl and the API server. */
#include <stdio.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "diff/apply.h"
#include "diff/diff.h"
#include "diff/merge.h"

typedef struct {
    Schema *schema;
    bool in_doubt;
} Case;

static Error *give_schema(void *user, const char *api_version, Schema **out)
{
    (void)api_version;
    *out = schema_ref(((Case *)user)->schema);
    return NULL;
}

static Error *note_doubt(void *user, const json_t *target, const json_t *live, PatchType type, const json_t *body,
                         json_t **out)
{
    (void)target, (void)live, (void)type, (void)body, (void)out;
    ((Case *)user)->in_doubt = true;
    return error_new(ERR_UNAVAILABLE, "no server");
}

static Error *load_schema(Map *schemas, const char *path)
{
    AUTO(buf_drop) Buf text = {0};
    Schema *schema = NULL;
    if (!*path || map_has(schemas, path))
        return NULL;
    TRY(fs_read(path, 64 * MIB, &text));
    TRY(schema_compile(buf_view(&text), &schema));
    map_put(schemas, path, schema);
    return NULL;
}

static Error *answer(Map *schemas, const json_t *question)
{
    const json_t *target = doc_get(question, "target"), *live = doc_get(question, "live");
    TRY(load_schema(schemas, doc_str(question, "openapi")));
    Case subject = {.schema = map_get(schemas, doc_str(question, "openapi"))};
    AUTO(original_drop) Original original = apply_original(live, false);
    json_auto_t *recorded = apply_creation(target);
    json_auto_t *merged = merge_three_way(schema_kind(subject.schema, doc_str(target, "kind")),
                                          (Versions){original.object, recorded, live});
    json_auto_t *patch = patch_between(live, merged, REQUIRE_VALUES);

    AUTO(settings_drop) Settings *settings = settings_default();
    AUTO(differ_drop)
    Differ *differ = differ_new(settings, NULL, false, &(DiffLookups){&subject, give_schema, note_doubt});
    AUTO(diff_drop) Diff diff = {0};
    TRY(diff_compare(differ, target, live, &diff));
    json_auto_t *result =
        json_pack("{sO?sbsb}", "patch", patch, "modified", (int)diff.modified, "doubt", (int)subject.in_doubt);
    AUTO_FREE char *line = doc_dump(result);
    puts(line);
    return NULL;
}

static void release_schema(void *schema)
{
    Schema *owned = schema;
    schema_drop(&owned);
}

int main(void)
{
    json_auto_t *questions = json_loadf(stdin, 0, NULL);
    Map schemas = {0};
    AUTO(error_drop) Error *err = NULL;
    DOC_EACH(question, questions)
        if (!err)
            err = answer(&schemas, question);
    map_clear(&schemas, release_schema);
    if (err)
        fprintf(stderr, "%s\n", err->message);
    return err != NULL;
}
