#include "diff/patch.h"

#include <limits.h>

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/value.h"
#include "model/tracking.h"

/* The API server takes 10,000. */
enum { MAX_OPERATIONS = 9000 };

typedef struct {
    json_t *operations;
    Buf path;
    bool tests_values;
} Patcher;

const char *patch_content_type(PatchType type)
{
    return type == PATCH_APPLY ? "application/apply-patch+yaml" : "application/json-patch+json";
}

static void add_token(Buf *path, const char *key)
{
    buf_add_char(path, '/');
    for (const char *c = key; *c; c++)
        buf_append(path, *c == '~' ? STR("~0") : *c == '/' ? STR("~1") : (Str){c, 1});
}

static json_t *operation(const char *name, const char *path, const json_t *value)
{
    return json_pack("{sssssO*}", "op", name, "path", path, "value", value);
}

/* For the server, a test for null also passes where there is nothing. */
static json_t *test_of(const char *path, const json_t *value)
{
    return operation("test", path, value ? value : json_null());
}

static void add_changes(Patcher *patcher, const json_t *from, const json_t *to, int depth);

static void add_member(Patcher *patcher, const char *key, const json_t *from, const json_t *to, int depth)
{
    size_t length = patcher->path.len;
    add_token(&patcher->path, key);
    add_changes(patcher, json_object_get(from, key), json_object_get(to, key), depth - 1);
    buf_resize(&patcher->path, length);
}

static void add_changes(Patcher *patcher, const json_t *from, const json_t *to, int depth)
{
    if (from != to && depth > 0 && json_is_object(from) && json_is_object(to)) {
        VALUE_EACH_MEMBER(key, member, to)
            add_member(patcher, key, from, to, depth);
        VALUE_EACH_MEMBER(key, member, from)
            if (!json_object_get(to, key))
                add_member(patcher, key, from, to, depth);
    } else if (!value_equal(from, to)) {
        if (patcher->tests_values)
            json_array_append_new(patcher->operations, test_of(buf_text(&patcher->path), from));
        json_array_append_new(patcher->operations, operation(to ? "add" : "remove", buf_text(&patcher->path), to));
    }
}

static json_t *changes_between(const json_t *from, const json_t *to, Precondition precondition, int depth)
{
    Patcher patcher = {json_array(), .tests_values = precondition == REQUIRE_VALUES};
    add_changes(&patcher, from, to, depth);
    buf_drop(&patcher.path);
    return patcher.operations;
}

/* Any newer apply of another manifest changes one of the two annotations. */
static json_t *identity_tests(const json_t *live)
{
    static const char *const marks[] = {LAST_APPLIED_ANNOTATION, TRACKING_ID_ANNOTATION};
    json_t *tests = json_pack("[o]", test_of("/metadata/uid", doc_get(live, "metadata.uid")));
    const json_t *annotations = doc_get(live, "metadata.annotations");
    for (size_t i = 0; json_object_size(annotations) > 0 && i < COUNT(marks); i++) {
        AUTO(buf_drop) Buf path = {0};
        buf_add(&path, "/metadata/annotations");
        add_token(&path, marks[i]);
        json_array_append_new(tests, test_of(buf_text(&path), json_object_get(annotations, marks[i])));
    }
    return tests;
}

json_t *patch_between(const json_t *live, const json_t *wanted, Precondition precondition)
{
    json_auto_t *from = value_share(live), *to = value_share(wanted);
    value_remove_metadata(&from, "resourceVersion");
    value_remove_metadata(&to, "resourceVersion");
    json_auto_t *changes = changes_between(from, to, precondition, INT_MAX);
    if (json_array_size(changes) == 0)
        return NULL;
    if (json_array_size(changes) > MAX_OPERATIONS) {
        /* The metadata cannot be replaced whole: it would lose its resourceVersion. */
        json_auto_t *halfway = value_share(from);
        value_set_take(&halfway, "metadata", value_share(json_object_get(to, "metadata")));
        json_auto_t *others = changes_between(halfway, to, precondition, 1);
        value_replace_take(&changes, changes_between(from, halfway, precondition, 2));
        json_array_extend(changes, others);
    }
    json_t *patch =
        precondition == REQUIRE_VERSION
            ? json_pack("[o]", operation("add", "/metadata/resourceVersion", doc_get(live, "metadata.resourceVersion")))
            : identity_tests(live);
    json_array_extend(patch, changes);
    return patch;
}
