#include "controller/calm.h"

#include "base/clock.h"
#include "base/hash.h"
#include "controller/queue.h"
#include "model/app.h"

/* While a pass compares. No mark is even. */
enum { CALM_UNDECIDED = 2 };

static uint64_t mix_members(uint64_t hash, json_t *object)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value)
        if (!text_is(key, REFRESH_ANNOTATION) || !doc_is(value, "", "normal"))
            hash = hash_fast(str_of(doc_str(value, "")), hash_fast(str_of(key), hash));
    return hash;
}

uint64_t calm_mark(const json_t *app)
{
    /* The CRD has no status subresource, so the generation counts every change outside the metadata. */
    uint64_t hash = (uint64_t)doc_int(app, "metadata.generation") * 2;
    hash = mix_members(mix_members(hash, doc_get(app, "metadata.annotations")), doc_get(app, "metadata.labels"));
    DOC_EACH(finalizer, doc_get(app, "metadata.finalizers"))
        hash = hash_fast(str_of(doc_str(finalizer, "")), hash);
    return hash_fast(str_of(doc_str(app, "metadata.deletionTimestamp")), hash) | 1;
}

bool calm_holds(const AppEntry *entry)
{
    return entry->work->calm == entry->mark;
}

void calm_end(AppEntry *entry)
{
    entry->work->calm = 0;
}

void calm_begin(AppEntry *entry)
{
    entry->work->calm = CALM_UNDECIDED;
}

/* Whether we would hear of anything that changes its verdict. A health script may read the clock. */
static bool is_watched(const Pass *pass, const Resource *resource)
{
    json_auto_t *indexed = live_lookup(pass->live, resource->key);
    return indexed && !health_has_script(pass->settings, resource->key.group, resource->key.kind);
}

void calm_judge(Pass *pass, const Comparison *comparison)
{
    const json_t *app = pass->app;
    /* The same manifests may come from a commit that is not signed. */
    pass->is_calm = doc_is(app, "status.sync.status", "Synced") && !doc_get(app, "operation") && !app_is_deleted(app) &&
                    json_array_size(comparison->conditions) == 0 && !project_requires_signature(pass->project) &&
                    !doc_get(app, "status.operationState.operation.sync.manifests");
    for (size_t i = 0; pass->is_calm && i < comparison->count; i++)
        pass->is_calm = is_watched(pass, &comparison->resources[i]);
}

void calm_settle(Pass *pass)
{
    AppWork *work = pass->entry->work;
    work->calm = pass->is_calm && work->calm == CALM_UNDECIDED ? pass->entry->mark : 0;
}

Error *calm_confirm(Pass *pass, const Rendered *rendered)
{
    int64_t now_s = clock_wall_s();
    json_auto_t *patch = json_object(), *revisions = json_array();
    for (size_t i = 0; i < rendered->count; i++)
        json_array_append_new(revisions, doc_string(str_of(rendered->results[i]->revision)));
    bool multiple = app_has_multiple_sources(pass->app);
    doc_set_copy(patch, multiple ? "status.sync.revisions" : "status.sync.revision",
                 multiple ? revisions : json_array_get(revisions, 0));
    doc_set_str(patch, "status.reconciledAt", time_format(now_s).text);
    if (doc_annotation(pass->app, REFRESH_ANNOTATION))
        json_object_set_new(doc_ensure(patch, "metadata.annotations"), REFRESH_ANNOTATION, json_null());
    TRY(pass_commit_patch(pass, patch));
    queue_schedule_poll(pass->entry, now_s);
    /* An edit that came meanwhile has asked for a comparison. */
    if (pass->entry->work->calm != 0)
        pass->entry->work->calm = pass->entry->mark;
    return NULL;
}
