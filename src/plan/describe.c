#include "plan/describe.h"

#include "base/doc.h"
#include "base/yaml.h"
#include "diff/mask.h"
#include "diff/unified.h"
#include "sync/generated.h"

static void write_object(Buf *out, const json_t *object)
{
    if (object)
        yamldoc_write(out, object);
}

/* Two diffs are alike if the same lines change in the same fields. The lines around them hold each object's names. */
static Digest likeness_of(const Pair *pair, const json_t *before, const json_t *after, Str hunks)
{
    AUTO(buf_drop) Buf text = {0};
    buf_printf(&text, "%s/%s %s\n", pair->group, pair->kind, pair_action(pair));
    for (Str line; str_next(&hunks, '\n', &line);)
        if (str_starts(line, "+") || str_starts(line, "-"))
            buf_printf(&text, STR_FMT "\n", STR_ARG(line));
    if (before && after) {
        AUTO_FREE char *was = doc_dump(before), *is = doc_dump(after);
        json_auto_t *fields = generated_find(str_of(was), str_of(is));
        DOC_EACH(field, fields)
            doc_write(&text, doc_get(field, "path"));
    }
    return sha256_of(buf_view(&text));
}

static json_t *describe_pair(const PlanContext *context, const Pair *pair)
{
    json_auto_t *before = json_incref(pair->before), *after = json_incref(pair->after);
    /* A change cannot unmask an annotation by editing the settings. */
    if (!pair->is_masked) {
        mask_secret(context->base.settings, &after, &before, NULL);
        if (!json_equal(context->base.settings->masked_annotations, context->head.settings->masked_annotations))
            mask_secret(context->head.settings, &after, &before, NULL);
    }
    AUTO(buf_drop) Buf was = {0};
    AUTO(buf_drop) Buf is = {0};
    AUTO(buf_drop) Buf hunks = {0};
    write_object(&was, before);
    write_object(&is, after);
    unified_diff(&hunks, buf_view(&was), buf_view(&is));
    json_t *entry =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:o}", "group", pair->group, "kind", pair->kind, "namespace", pair->ns, "name",
                  pair->name, "action", pair_action(pair), "diff", doc_string(buf_view(&hunks)));
    doc_set_str(entry, "likeness", likeness_of(pair, before, after, buf_view(&hunks)).hex);
    doc_set_nonempty(entry, "movedFrom", pair->moved_from);
    doc_set_nonempty(entry, "kept", pair->kept);
    doc_set_nonempty(entry, "held", pair->kept ? NULL : pair->held);
    doc_set_nonempty(entry, "error", pair->refusal);
    return entry;
}

static int by_names(const json_t *a, const json_t *b)
{
    static const char *const fields[] = {"group", "kind", "namespace", "name"};
    int order = 0;
    for (size_t i = 0; order == 0 && i < COUNT(fields); i++)
        order = strcmp(doc_str(a, fields[i]), doc_str(b, fields[i]));
    return order;
}

static json_t *describe_pairs(const PlanContext *context, const Pairs *pairs)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < pairs->len; i++)
        if (pair_action(&pairs->items[i]))
            json_array_append_new(entries, describe_pair(context, &pairs->items[i]));
    doc_array_sort(entries, by_names);
    return entries;
}

json_t *describe_change(PlanContext *context, const Change *change)
{
    json_auto_t *resources = describe_pairs(context, &change->objects);
    json_auto_t *hooks = change->after ? describe_pairs(context, &change->hooks) : NULL;
    bool affected = !change->before || !change->after || change->error || change->is_refused ||
                    json_array_size(resources) + json_array_size(hooks) > 0;
    for (size_t i = 0; i < change->objects.len; i++)
        affected |= change->objects.items[i].moves_away;
    if (!affected)
        return NULL;
    const char *action = !change->before ? "create" : change->after ? "update" : "prune";
    return json_pack("{s:s,s:s,s:o,s:O,s:O*}", "name", change->key, "action", action, "error",
                     change->error ? doc_string(str_of(change->error)) : json_null(), "resources", resources, "hooks",
                     json_array_size(hooks) > 0 ? hooks : NULL);
}
