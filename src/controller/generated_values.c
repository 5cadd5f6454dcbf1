#include "controller/generated_values.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/render_requests.h"
#include "diff/apply.h"
#include "diff/value.h"
#include "io/task.h"
#include "render/source_files.h"
#include "sync/generated.h"
#include "sync/plan.h"

/* So that a time in whole seconds differs too. */
enum { RENDERS_APART_MS = 1100 };

static bool may_generate(const Pass *pass, SourceType type)
{
    /* Kustomize does only through Helm and plugins, which a build option turns on. */
    AUTO_FREE char *options = type == SOURCE_KUSTOMIZE ? doc_dump(pass->settings->kustomize_options) : NULL;
    return !pass->options->shadow &&
           (type == SOURCE_HELM || type == SOURCE_PLUGIN || (options && strstr(options, "enable")));
}

/* What the source at `reader` is known to read of the one at `index`: its own directory, or a reference's files. */
static StrList paths_read(const RenderRequest *requests, size_t reader, size_t index)
{
    SourceView own = source_view(requests[reader].source);
    AUTO_FREE char *reference = text_printf("$%s/", source_view(requests[index].source).ref);
    StrList paths = {0};
    if (reader == index) {
        strlist_add_take(&paths, path_clean(own.path));
        json_auto_t *declared = render_generate_paths(requests[reader].generate_paths, own.path);
        DOC_EACH(path, declared)
            strlist_add_take(&paths, path_clean(doc_str(path, "")));
    }
    DOC_EACH(item, doc_get(requests[reader].source, "helm.valueFiles")) {
        const char *file = doc_str(item, "");
        if (text_starts(file, reference))
            strlist_add_take(&paths, path_clean(file + strlen(reference)));
        else if (reader == index && *file != '$' && !strstr(file, "://"))
            strlist_add_take(&paths, path_join(*file == '/' ? "." : own.path, file + (*file == '/')));
    }
    return paths;
}

/* Whether the files that a source is known to read are as they were at those revisions. Waits. */
static Error *files_are_the_same(Pass *pass, const RenderRequest *requests, size_t count, size_t reader,
                                 const json_t *earlier, bool *same)
{
    *same = json_array_size(earlier) == count;
    for (size_t i = 0; *same && i < count; i++) {
        AUTO(strlist_drop) StrList paths = paths_read(requests, reader, i);
        bool differ = false;
        if (paths.len > 0)
            TRY(source_files_differ(pass->services->source, requests[i].repo, doc_str(json_array_get(earlier, i), ""),
                                    requests[i].revision, &paths, &differ));
        *same = !differ;
    }
    return NULL;
}

/* Which branch or tag names a commit is no input of its render. */
static json_t *without_target(const json_t *source)
{
    json_t *copy = json_copy((json_t *)source);
    json_object_del(copy, "targetRevision");
    return copy;
}

static Error *inherit_source(Pass *pass, const Rendered *before, Rendered *rendered, const RenderRequest *requests,
                             size_t i, RenderPurpose purpose)
{
    const RenderResult *old = before->results[i];
    RenderResult *result = rendered->results[i];
    const Generated *known = &before->generated[i];
    Generated *generated = &rendered->generated[i];
    if (known->source != generated->source)
        return NULL;
    AUTO(buf_drop) Buf recovered = {0};
    bool has_text = !before->evicted || rendered_recover(before, i, result, &recovered);
    Str text = buf_view(before->evicted ? &recovered : &old->manifests);
    bool same = has_text && str_eq(text, buf_view(&result->manifests));
    if (!same && *old->files && *result->files && !text_is(old->files, result->files)) {
        /* An operation may be of an earlier revision, whose values the cluster has already. */
        generated->doubt = purpose == RENDER_FOR_OPERATION ? DOUBT_ALL : DOUBT_NONE;
        return NULL;
    }
    if (!same && has_text && json_array_size(known->fields) > 0) {
        json_auto_t *differing = generated_find(text, buf_view(&result->manifests));
        json_auto_t *earlier = json_array();
        for (size_t k = 0; k < before->count; k++)
            json_array_append_new(earlier, json_string(before->results[k]->revision));
        if (generated_covers(known->fields, differing))
            TRY(files_are_the_same(pass, requests, rendered->count, i, earlier, &same));
        if (same) {
            buf_resize(&result->manifests, 0);
            buf_append(&result->manifests, text);
        }
    }
    if (same)
        *generated = (Generated){known->source, known->doubt, json_incref(known->fields)};
    return NULL;
}

Error *generated_values_inherit(Pass *pass, const Rendered *before, Rendered *rendered, const RenderRequest *requests,
                                RenderPurpose purpose)
{
    for (size_t i = 0; i < rendered->count; i++) {
        json_auto_t *inputs = without_target(requests[i].source);
        AUTO_FREE char *source = doc_dump(inputs);
        bool in_doubt = purpose != RENDER_TO_REGENERATE && may_generate(pass, rendered->results[i]->source_type);
        rendered->generated[i] = (Generated){hash_fast(str_of(source), 0), in_doubt ? DOUBT_ALL : DOUBT_NONE};
        if (in_doubt && before && before->count == rendered->count)
            TRY(inherit_source(pass, before, rendered, requests, i, purpose));
    }
    return NULL;
}

static bool is_in_doubt(const Generated *generated, bool for_operation)
{
    return generated->doubt == DOUBT_ALL || (for_operation && generated->doubt == DOUBT_UNCOMPARED);
}

bool generated_values_are_in_doubt(const Pass *pass, const Rendered *rendered, bool for_operation)
{
    for (size_t i = 0; i < rendered->count; i++)
        if (is_in_doubt(&rendered->generated[i], for_operation))
            return true;
    return pass->owned->renders.trial_wanted;
}

/* One source of a comparison. */
typedef struct {
    Pass *pass;
    const Comparison *comparison;
    Rendered *rendered;
    const RenderRequest *requests;
    size_t index;
    bool for_operation;     /* then hooks and ignored fields count too, as a sync writes them */
    const json_t *baseline; /* the sync whose inputs were the same: an entry of the history, or a syncResult */
    Map renamed;            /* the uids of live objects that a generated name has been matched with */
    Error *error;
} Keeper;

static void keeper_drop(Keeper *k)
{
    map_drop(&k->renamed);
    error_drop(&k->error);
}

static bool has_object_to_prune(const Comparison *comparison, const char *kind)
{
    for (const Resource *r = comparison->resources; r < comparison->resources + comparison->count; r++)
        if (!r->target && r->self_referenced && text_is(r->key.kind, kind))
            return true;
    return false;
}

static bool would_change_an_object(const Keeper *k)
{
    for (const Resource *r = k->comparison->resources; r < k->comparison->resources + k->comparison->count; r++)
        if (r->target && r->source == k->index &&
            (r->live ? r->modified : has_object_to_prune(k->comparison, r->key.kind)))
            return true;
    return false;
}

static Error *try_baseline(Keeper *k, const json_t *holder)
{
    json_auto_t *sources = sources_of(holder), *revisions = revisions_of(holder);
    json_auto_t *then = without_target(json_array_get(sources, k->index));
    json_auto_t *now = without_target(k->requests[k->index].source);
    bool same = false;
    if (!k->baseline && holder && doc_equal_ignoring_empty(then, now))
        TRY(files_are_the_same(k->pass, k->requests, k->rendered->count, k->index, revisions, &same));
    k->baseline = same ? holder : k->baseline;
    return NULL;
}

/* A sync that did not end well has applied only some of its objects, and the others still need the new values. */
static bool baseline_applied(const Keeper *k, const Resource *resource)
{
    DOC_EACH(result, doc_get(k->baseline, "resources"))
        if (doc_is(result, "status", "Synced") && doc_is(result, "kind", resource->key.kind) &&
            doc_is(result, "name", resource->key.name))
            return true;
    return k->baseline == app_last_deployment(k->pass->app);
}

static const Resource *find_resource(Keeper *k, const json_t *manifest, const char *name_prefix)
{
    const char *ns = doc_str(manifest, "metadata.namespace");
    for (const Resource *r = k->comparison->resources; r < k->comparison->resources + k->comparison->count; r++) {
        if (!r->live || !doc_is(manifest, "kind", r->key.kind) || !str_is(object_group(manifest), r->key.group) ||
            (*ns && *r->key.ns && !text_is(ns, r->key.ns)))
            continue;
        if (!name_prefix && doc_is(manifest, "metadata.name", r->key.name))
            return r;
        const char *uid = doc_str(r->live, "metadata.uid");
        if (name_prefix && !r->target && text_starts(r->key.name, name_prefix) && !map_has(&k->renamed, uid)) {
            map_put(&k->renamed, uid, NULL);
            return r;
        }
    }
    return NULL;
}

/* What was last applied counts before what is live, so that an edit by hand is still drift. Waits. */
static json_t *look_up_earlier(void *user, const json_t *manifest, const char *name_prefix)
{
    Keeper *k = user;
    const Resource *resource = find_resource(k, manifest, name_prefix);
    json_auto_t *live = NULL;
    if (resource && !k->error && (!k->baseline || baseline_applied(k, resource)))
        k->error = live_get(k->pass->live, resource->key, resource->version, 0, &live);
    json_t *applied = doc_load(str_of(doc_annotation(live, LAST_APPLIED_ANNOTATION)));
    return applied ? applied : MOVE(live);
}

/* Whether the objects that differ were applied from these very manifests, and have been edited since. Waits. */
static bool is_only_drift(Keeper *k)
{
    Str line;
    for (size_t at = 0; render_result_next(k->rendered->results[k->index], &at, &line);) {
        json_auto_t *manifest = doc_load(line);
        const Resource *resource = find_resource(k, manifest, NULL);
        if (!resource && has_object_to_prune(k->comparison, doc_str(manifest, "kind")))
            return false;
        bool in_doubt =
            resource && (resource->modified ? k->rendered->generated[k->index].doubt == DOUBT_ALL : k->for_operation);
        json_auto_t *earlier = in_doubt ? look_up_earlier(k, manifest, NULL) : NULL;
        doc_remove(manifest, "metadata.namespace");
        doc_remove(earlier, "metadata.namespace");
        if (earlier && !doc_equal_ignoring_empty(manifest, earlier) &&
            (resource->modified || !value_covers(earlier, manifest)))
            return false;
    }
    return true;
}

/* *differing compares `first` with a new render, which becomes *out. */
static Error *render_again(Keeper *k, const char *revision, const RenderResult *first, RenderResult **out,
                           json_t **differing)
{
    log_app(LOG_INFO, k->pass->key, "rendering source %zu again, to look for generated values", k->index + 1);
    TRY(render_request_try(k->pass, &k->requests[k->index], revision, out));
    *differing = generated_find(buf_view(&first->manifests), buf_view(&(*out)->manifests));
    return NULL;
}

static Error *find_fields(Keeper *k)
{
    const RenderResult *first = k->rendered->results[k->index];
    AUTO(render_result_drop) RenderResult *second = NULL;
    AUTO(render_result_drop) RenderResult *third = NULL;
    json_auto_t *fields = NULL, *again = NULL;
    TRY(task_sleep(RENDERS_APART_MS));
    TRY(render_again(k, first->revision, first, &second, &fields));
    if (json_array_size(fields) > 0) {
        TRY(task_sleep(RENDERS_APART_MS));
        TRY(render_again(k, first->revision, second, &third, &again));
        generated_confirm(fields, again);
    }
    k->rendered->generated[k->index].fields = MOVE(fields);
    return NULL;
}

/* A source may read more than is known, and then a commit since the baseline shows in the other fields. */
static Error *renders_alike_at_baseline(Keeper *k, bool *alike)
{
    const RenderResult *result = k->rendered->results[k->index];
    json_auto_t *revisions = revisions_of(k->baseline), *differing = NULL;
    const char *earlier = doc_str(json_array_get(revisions, k->index), "");
    AUTO(render_result_drop) RenderResult *old = NULL;
    if (!text_is(earlier, result->revision))
        TRY(render_again(k, earlier, result, &old, &differing));
    bool files_differ = old && *old->files && *result->files && !text_is(old->files, result->files);
    *alike = !files_differ && generated_covers(k->rendered->generated[k->index].fields, differing);
    return NULL;
}

/* *left is the doubt that remains. */
static Error *keep_source(Keeper *k, bool *changed, Doubt *left)
{
    *left = k->for_operation ? DOUBT_NONE : DOUBT_UNCOMPARED;
    if (!k->for_operation && !would_change_an_object(k))
        return NULL;
    if (is_only_drift(k))
        return MOVE(k->error);
    *left = DOUBT_NONE;
    TRY(try_baseline(k, app_last_deployment(k->pass->app)));
    TRY(try_baseline(k, doc_get(app_operation_state(k->pass->stored), "syncResult.resources")
                            ? doc_get(app_operation_state(k->pass->stored), "syncResult")
                            : NULL));
    if (!k->baseline)
        return NULL;
    Generated *generated = &k->rendered->generated[k->index];
    if (!generated->fields)
        TRY(find_fields(k));
    bool alike = false;
    if (json_array_size(generated->fields) > 0)
        TRY(renders_alike_at_baseline(k, &alike));
    if (!alike)
        return NULL;
    Buf *manifests = &k->rendered->results[k->index]->manifests;
    AUTO(buf_drop) Buf kept = {0};
    generated_keep(buf_view(manifests), generated->fields, look_up_earlier, k, &kept);
    TRY(MOVE(k->error));
    buf_resize(manifests, 0);
    buf_append(manifests, buf_view(&kept));
    rendered_measure(k->rendered);
    *changed = true;
    return NULL;
}

Error *generated_values_keep(Pass *pass, const Comparison *comparison, Rendered *rendered,
                             const RenderRequest *requests, bool for_operation, bool *changed)
{
    for (size_t i = 0; i < rendered->count; i++) {
        AUTO(keeper_drop) Keeper keeper = {pass, comparison, rendered, requests, i, for_operation};
        Doubt left = rendered->generated[i].doubt;
        if (is_in_doubt(&rendered->generated[i], for_operation))
            TRY(error_wrap(keep_source(&keeper, changed, &left), "looking for generated values in source %zu", i + 1));
        rendered->generated[i].doubt = left;
        /* Only `flotilla explain` would miss the answer. */
        if (pass->owned->renders.trial_wanted && rendered_can_try(rendered, i))
            error_discard(find_fields(&keeper));
    }
    pass->owned->renders.trial_wanted = false;
    return task_share_loop();
}
