#include "controller/damaged_files.h"

#include "base/fs.h"
#include "base/hash.h"
#include "base/log.h"
#include "io/pool.h"
#include "model/repository.h"
#include "render/source_files.h"
#include "sync/damage.h"
#include "sync/hook.h"

/* YAML and JSON, however their extension is spelt. */
#define MANIFESTS "*.[yYjJ]*"

typedef VEC(LostObject) LostObjects;

static LostObjects lost_objects(Pass *pass, const Comparison *comparison, uint64_t *hash)
{
    const App *app = pass->owned->app;
    LostObjects lost = {0};
    for (const Resource *r = comparison->resources; r < comparison->resources + comparison->count; r++) {
        if (r->target || !r->self_referenced || hook_is(r->live) || doc_get(r->live, "metadata.deletionTimestamp") ||
            apps_wanting(pass->services->apps, app->cluster, r->key, app))
            continue;
        vec_push(&lost, (LostObject){r->key.kind, r->key.name});
        *hash = hash_fast(str_of(doc_str(r->live, "metadata.uid")), *hash);
    }
    return lost;
}

/* *out stays NULL for files that can never be had, such as those of a commit that was pushed away. */
static Error *read_files(Pass *pass, const RenderRequest *request, const char *revision, bool recursive, json_t **out)
{
    ManifestSource *source = pass->services->source;
    AUTO_FREE char *dir = path_clean(source_view(request->source).path);
    AUTO(error_drop)
    Error *err = source->read_files(source, &(RenderRequest){request->repo, .revision = revision}, dir,
                                    recursive ? "**/" MANIFESTS : MANIFESTS, out);
    if (source_files_may_come_later(err, text_is(revision, request->revision)))
        return MOVE(err);
    if (err)
        log_app(LOG_DEBUG, pass->key, "looking for damaged files at %s: %s", revision, err->message);
    return NULL;
}

static Error *search_on_pool(void *search)
{
    return damage_find(search);
}

static Error *check_source(Pass *pass, const RenderRequest *request, SourceType type, const char *deployed,
                           const LostObjects *lost)
{
    if (!source_view(request->source).is_git || type == SOURCE_NONE || type == SOURCE_PLUGIN ||
        text_is(deployed, request->revision))
        return NULL;
    bool recursive = type != SOURCE_DIRECTORY || doc_bool(request->source, "directory.recurse");
    json_auto_t *before = NULL, *after = NULL;
    TRY(read_files(pass, request, request->revision, recursive, &after));
    if (json_object_size(after) > 0 && revision_is_commit(deployed))
        TRY(read_files(pass, request, deployed, recursive, &before));
    return pool_run(search_on_pool, &(DamageSearch){before, after, type != SOURCE_DIRECTORY, lost->items, lost->len});
}

static Error *check_sources(Pass *pass, const Obtained *obtained, const LostObjects *lost)
{
    json_auto_t *deployed = revisions_of(app_last_deployment(pass->app));
    for (size_t i = 0; i < obtained->rendered->count; i++)
        TRY(check_source(pass, &obtained->requests[i], obtained->rendered->results[i]->source_type,
                         doc_str(json_array_get(deployed, i), ""), lost));
    return NULL;
}

Error *damaged_files_check(Pass *pass, const Comparison *comparison, const Obtained *obtained)
{
    DamageMemo *memo = &pass->owned->damage;
    uint64_t subject = obtained->rendered->content;
    AUTO(vec_drop) LostObjects lost = lost_objects(pass, comparison, &subject);
    /* Objects that were found to be out of Git stay so. A damaged file may be deleted without changing the render. */
    uint64_t at_revisions = subject + obtained->rendered->inputs;
    if (lost.len == 0 || subject == memo->sound)
        return NULL;
    if (at_revisions == memo->damaged)
        return error_copy(memo->damage);
    Error *err = check_sources(pass, obtained, &lost);
    if (!err)
        memo->sound = subject;
    if (error_is(err, ERR_INVALID)) {
        error_drop(&memo->damage);
        memo->damage = error_copy(err);
        memo->damaged = at_revisions;
    }
    return err;
}
