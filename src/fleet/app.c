#include "fleet/app.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/hash.h"
#include "base/names.h"
#include "fleet/claims.h"
#include "model/repository.h"
#include "render/source.h"
#include "sync/failure.h"
#include "sync/overtake.h"

uint64_t source_repo_hash(const json_t *source)
{
    SourceView view = source_view(source);
    AUTO_FREE char *url = repository_normalize_url(view.url);
    uint64_t hash = hash_fast(str_of(view.chart), hash_fast(str_of(*url ? url : view.url), 0));
    return hash_fast(str_of(doc_str(source, "tagPrefix")), hash);
}

uint64_t revision_hash(const char *revision)
{
    return text_empty(revision) ? 0 : hash_fast(str_of(revision), 0) | 1;
}

uint64_t server_hash(const char *server)
{
    return hash_fast(str_of(server), 0);
}

uint64_t resource_version_number(const char *text)
{
    return strtoull(text, NULL, 10);
}

const char *app_operation_owner(const json_t *app)
{
    DOC_EACH(item, doc_get(app_operation(app), "info"))
        if (doc_is(item, "name", OPERATION_OWNER_INFO))
            return doc_str(item, "value");
    return NULL;
}

bool targets_are_equal(const char *a, const char *b)
{
    return text_is(text_empty(a) ? "HEAD" : a, text_empty(b) ? "HEAD" : b);
}

bool app_follows(const App *app, uint64_t repo, const char *target, const Map *directories)
{
    for (const AppSource *source = app->sources; source < app->sources + app->source_count; source++)
        if (source->repo == repo && targets_are_equal(source->target, target) &&
            (!directories || (source->path && map_has(directories, source->path))))
            return true;
    return false;
}

static void drop_sources(App *summary)
{
    for (uint32_t i = 0; i < summary->source_count; i++) {
        shared_text_set(&summary->sources[i].target, NULL);
        free(summary->sources[i].path);
        shared_text_set(&summary->sources[i].revision, NULL);
    }
    mem_drop(&summary->sources);
    summary->source_count = 0;
}

static void summarize_sources(App *summary, const json_t *app)
{
    json_auto_t *sources = app_sources(app);
    json_auto_t *revisions = app_compared_sources(app) ? revisions_of(doc_get(app, "status.sync")) : NULL;
    json_auto_t *types = app_one_or_many(doc_get(app, "status"), "sourceType", "sourceTypes");
    uint32_t count = (uint32_t)json_array_size(sources);
    AppSource *fresh = mem_new(count, sizeof *fresh);
    summary->failing |= revisions && summary->sync == SYNC_UNKNOWN;
    for (uint32_t i = 0; i < count; i++) {
        SourceView view = source_view(json_array_get(sources, i));
        const char *revision = doc_str(json_array_get(revisions, i), "");
        uint64_t rendered = i < summary->source_count ? summary->sources[i].rendered : 0;
        fresh[i] = (AppSource){
            .repo = source_repo_hash(json_array_get(sources, i)),
            .path = *view.path || !*view.ref ? path_clean(view.path) : NULL,
            .rendered = summary->failing || !*revision ? rendered : revision_hash(revision),
            .is_directory = source_type_parse(str_of(doc_str(json_array_get(types, i), ""))) == SOURCE_DIRECTORY,
        };
        shared_text_set(&fresh[i].target, view.target);
        shared_text_set(&fresh[i].revision, *revision ? revision : NULL);
    }
    drop_sources(summary);
    summary->sources = fresh;
    summary->source_count = count;
}

static void summarize_resources(App *summary, const json_t *app)
{
    strlist_drop(&summary->children);
    summary->children_differ = false;
    summary->object_count = (uint32_t)json_array_size(app_resources(app));
    DOC_EACH(resource, app_resources(app)) {
        if (!doc_is(resource, "kind", "Application") || !doc_is(resource, "group", "argoproj.io") ||
            !resource_is_wanted(resource))
            continue;
        strlist_addf(&summary->children, "%s/%s", doc_str(resource, "namespace"), doc_str(resource, "name"));
        summary->children_differ |= sync_status_of(resource) == SYNC_OUT_OF_SYNC;
    }
}

void app_summarize(App *summary, const json_t *app, uint64_t cluster)
{
    shared_text_set(&summary->project, app_project(app));
    shared_text_set(&summary->depends_on, doc_annotation(app, "flotilla/depends-on"));
    text_set(&summary->operation_owner, app_operation_owner(app));
    summary->cluster = cluster;
    summary->version = resource_version_number(doc_str(app, "metadata.resourceVersion"));
    summary->edit_mark = app_edit_mark(app);
    summary->sync = app_sync_status(app);
    summary->health = health_parse(doc_str(app, "status.health.status"));
    summary->trouble = app_trouble(app);
    summary->skipped = annotations_skip_reconcile(doc_get(app, "metadata.annotations"));
    summary->operating = app_operation(app) != NULL;
    summary->sync_follows = overtake_is_marked(app_operation_state(app)) && app_sync_policy(app).automated;
    json_auto_t *failure = failure_standing(app_operation_state(app)),
                *present = failure ? failure_of_present(app) : NULL;
    summary->sync_failed = present != NULL;
    summary->deleted = app_is_deleted(app);
    summary->failing = summary->stuck = summary->skipped || app_spec_error(app);
    summarize_sources(summary, app);
    summarize_resources(summary, app);
}

void app_drop(App *summary)
{
    drop_sources(summary);
    strlist_drop(&summary->children);
    shared_text_set(&summary->project, NULL);
    shared_text_set(&summary->depends_on, NULL);
    free(summary->operation_owner);
}
