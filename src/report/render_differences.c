#include "report/render_differences.h"

#include "base/arena.h"
#include "base/map.h"
#include "diff/mask.h"
#include "diff/value.h"
#include "io/task.h"
#include "kube/skim.h"
#include "report/changed_fields.h"

/* Fills a Map of Str. Objects with one identity, such as hooks with a generateName, pair up in their order. */
static void index_manifests(Arena *arena, const RenderResult *result, Map *out)
{
    AUTO(map_drop) Map counts = {0};
    Str manifest;
    for (size_t at = 0; render_result_next(result, &at, &manifest);) {
        Str metadata = skim_get(manifest, "metadata"), group, version;
        if (!str_cut(skim_plain(skim_get(manifest, "apiVersion")), '/', &group, &version))
            group = STR("");
        Str parts[] = {group, skim_get(manifest, "kind"), skim_get(metadata, "namespace"), skim_get(metadata, "name")};
        AUTO(buf_drop) Buf key = {0};
        for (size_t i = 0; i < COUNT(parts); i++)
            buf_printf(&key, STR_FMT "/", STR_ARG(parts[i]));
        size_t *count = map_get(&counts, buf_text(&key));
        if (!count)
            map_put(&counts, buf_text(&key), count = ARENA_NEW(arena, size_t, 1));
        buf_printf(&key, "%zu", (*count)++);
        Str *kept = ARENA_NEW(arena, Str, 1);
        *kept = manifest;
        map_put(out, buf_text(&key), kept);
    }
}

static void add_difference(const Settings *settings, const Str *our_text, const Str *their_text, json_t *out)
{
    if (our_text && their_text && str_eq(*our_text, *their_text))
        return;
    json_auto_t *ours = our_text ? doc_load(*our_text) : NULL, *theirs = their_text ? doc_load(*their_text) : NULL;
    if (value_equal(ours, theirs))
        return;
    mask_secret(settings, &ours, &theirs, NULL);
    const json_t *object = ours ? ours : theirs;
    const char *name = doc_str(object, doc_get(object, "metadata.name") ? "metadata.name" : "metadata.generateName");
    json_t *difference = json_pack("{s:s,s:s,s:s}", "kind", doc_str(object, "kind"), "namespace",
                                   doc_str(object, "metadata.namespace"), "name", name);
    if (ours && theirs)
        doc_set_take(difference, "fields", changed_fields_find(&(ChangedFieldsQuery){theirs, ours}));
    else
        doc_set_str(difference, "only", ours ? "Flotilla" : "Argo CD");
    json_array_append_new(out, difference);
}

Error *render_differences_find(const Settings *settings, const RenderResult *ours, const RenderResult *theirs,
                               json_t *out)
{
    AUTO(arena_drop) Arena arena = {0};
    AUTO(map_drop) Map our_texts = {0};
    AUTO(map_drop) Map their_texts = {0};
    index_manifests(&arena, ours, &our_texts);
    index_manifests(&arena, theirs, &their_texts);
    for (MapIter it = map_iter(&our_texts); map_next(&it);) {
        add_difference(settings, it.value, map_remove(&their_texts, it.key), out);
        TRY(task_share_loop());
    }
    for (MapIter it = map_iter(&their_texts); map_next(&it);) {
        add_difference(settings, NULL, it.value, out);
        TRY(task_share_loop());
    }
    return NULL;
}
