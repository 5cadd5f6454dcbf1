#include "report/preview.h"

#include "base/yaml.h"
#include "compare/resource.h"
#include "compare/verdict.h"
#include "diff/apply.h"
#include "diff/unified.h"
#include "io/task.h"
#include "model/app.h"

/* Lives on its caller's stack. */
typedef struct Preview {
    LIST_ENTRY(Preview) siblings;
    uint64_t uid;
    json_t *result;
    Signal made;
} Preview;

json_t *preview_await(Previews *previews, uint64_t uid, int64_t timeout_ms)
{
    Preview preview = {.uid = uid};
    LIST_INSERT_HEAD(previews, &preview, siblings);
    error_discard(signal_wait(&preview.made, timeout_ms));
    LIST_REMOVE(&preview, siblings);
    return preview.result; // NOLINT(clang-analyzer-core.StackAddressEscape): it has left the list
}

json_t *preview_tidy(const json_t *object)
{
    static const char *const bookkeeping[] = {"metadata.managedFields", "metadata.resourceVersion", "metadata.uid",
                                              "metadata.generation", "metadata.creationTimestamp"};
    if (!object)
        return NULL;
    json_t *copy = json_deep_copy(object);
    for (size_t i = 0; i < COUNT(bookkeeping); i++)
        doc_remove(copy, bookkeeping[i]);
    json_object_del(doc_get(copy, "metadata.annotations"), LAST_APPLIED_ANNOTATION);
    if (doc_is_empty(doc_get(copy, "metadata.annotations")))
        doc_remove(copy, "metadata.annotations");
    return copy;
}

static void write_object(Buf *out, const json_t *object)
{
    json_auto_t *tidy = preview_tidy(object);
    if (tidy)
        yamldoc_write(out, tidy);
}

static json_t *describe_change(const Resource *resource, const Shown *shown)
{
    const json_t *target = shown->target, *live = shown->live;
    Diff diff = shown->diff;
    AUTO(buf_drop) Buf before = {0};
    AUTO(buf_drop) Buf after = {0};
    AUTO(buf_drop) Buf hunks = {0};
    write_object(&before, target && live ? diff.normalized_live : live);
    write_object(&after, target && live ? diff.predicted_live : target);
    unified_diff(&hunks, buf_view(&before), buf_view(&after));
    const char *action = !live ? "create" : target ? "update" : "prune";
    return json_pack("{s:s,s:s,s:s,s:s,s:s,s:o}", "group", resource->key.group, "kind", resource->key.kind, "namespace",
                     resource->key.ns, "name", resource->key.name, "action", action, "diff",
                     doc_string(buf_view(&hunks)));
}

static json_t *describe(const Comparison *comparison)
{
    json_t *changes = json_array();
    json_t *result = json_pack("{s:o,s:o}", "revisions", json_copy(comparison->revisions), "resources", changes);
    doc_set_nonempty(result, "error", comparison_failure(comparison));
    for (size_t i = 0; !comparison->failed && i < comparison->count; i++) {
        const Resource *resource = &comparison->resources[i];
        if (!verdict_counts(comparison, resource))
            continue;
        AUTO(shown_drop) Shown shown = {0};
        AUTO(error_drop) Error *err = resource_show(comparison, resource, &shown);
        if (err) {
            json_array_clear(changes);
            doc_set_str(result, "error", err->message);
            break;
        }
        json_array_append_new(changes, describe_change(resource, &shown));
    }
    return result;
}

static Preview *find_waiting(Previews *previews, uint64_t uid)
{
    Preview *preview = LIST_FIRST(previews);
    while (preview && (preview->uid != uid || preview->result))
        preview = LIST_NEXT(preview, siblings);
    return preview;
}

void preview_offer(Previews *previews, uint64_t uid, const Comparison *comparison)
{
    json_auto_t *result = find_waiting(previews, uid) ? describe(comparison) : NULL;
    for (Preview *preview; result && !task_is_cancelled() && (preview = find_waiting(previews, uid));) {
        preview->result = json_incref(result);
        signal_wake_all(&preview->made);
    }
}
