/* A difference is drift for certain if the object is known to have matched these very manifests: the last comparison
 * found so, or the last sync wrote them. Otherwise a commit may be its cause, and only the fields that another manager
 * owns count. */
#include "controller/drift_watch.h"

#include "base/clock.h"
#include "base/hash.h"
#include "compare/resource.h"
#include "compare/verdict.h"
#include "diff/value.h"
#include "report/changed_fields.h"
#include "report/drift.h"

enum { MOST_DRIFTS = 10, MOST_CANDIDATES = 30, MANAGERS_TIMEOUT_MS = 2000 };
#define ONLY_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

typedef struct {
    Pass *pass;
    const Comparison *comparison;
    DriftNotes *notes;
    bool same_manifests; /* as in the last comparison, with no operation since */
    bool synced_these;   /* an operation that is news to us was at these revisions of these sources */
    bool request_failed;
} Look;

static const json_t *find_object(const json_t *objects, LiveKey key)
{
    DOC_EACH(object, objects)
        if (doc_is(object, "name", key.name) && doc_is(object, "kind", key.kind) &&
            text_is(doc_str(object, "namespace"), key.ns) && text_is(doc_str(object, "group"), key.group))
            return object;
    return NULL;
}

static bool was_written(const json_t *state, LiveKey key)
{
    return operation_phase(state) == OPERATION_SUCCEEDED && !operation_request(state).dry_run &&
           doc_is(find_object(doc_get(state, "syncResult.resources"), key), "status", "Synced");
}

static bool is_at(const json_t *holder, const Comparison *comparison)
{
    json_auto_t *revisions = revisions_of(holder);
    return json_equal(revisions, comparison->revisions);
}

static bool has_synced_these(const json_t *state, const Comparison *comparison)
{
    json_auto_t *sources = sources_of(doc_get(state, "syncResult"));
    return is_at(doc_get(state, "syncResult"), comparison) && doc_equal_ignoring_empty(sources, comparison->sources);
}

/* Never 0. Times are in whole seconds, so they alone do not tell two operations apart. */
static uint64_t operation_mark(const json_t *state)
{
    uint64_t mark = (uint64_t)doc_int(state, "operation.sync.autoHealAttemptsCount");
    static const char *const parts[] = {"startedAt", "finishedAt", "syncResult.revision"};
    for (size_t i = 0; i < COUNT(parts); i++)
        mark = hash_fast(str_of(doc_str(state, parts[i])), mark);
    return mark | 1;
}

static bool differs(const Comparison *comparison, const Resource *resource)
{
    return resource->target && resource->modified && verdict_counts(comparison, resource);
}

static bool still_differs(const Comparison *comparison, const json_t *note)
{
    for (const Resource *resource = comparison->resources; resource < comparison->resources + comparison->count;
         resource++)
        if (differs(comparison, resource) && doc_is(note, "name", resource->key.name) &&
            doc_is(note, "kind", resource->key.kind) && text_is(doc_str(note, "namespace"), resource->key.ns))
            return true;
    return false;
}

static void close_what_is_over(const Look *look, bool after_operation)
{
    json_t *objects = look->notes->objects;
    for (size_t i = json_array_size(objects); i-- > 0;) {
        json_t *note = json_array_get(objects, i);
        bool healed = after_operation && was_written(app_operation_state(look->pass->app), live_key_of(note));
        if (healed || !still_differs(look->comparison, note)) {
            drift_end(note, healed);
            doc_remove(note, "seen");
        }
        if (!doc_get(note, "seen") && drift_is_stale(note, clock_wall_s()))
            json_array_remove(objects, i);
    }
}

/* Asked of the server, since the index would keep managedFields from then on. One failure is enough for a pass. */
static Error *get_metadata(Look *look, const Resource *resource, json_t **out)
{
    KubeClient *client = live_client(look->pass->live);
    const KubeResource *type = kube_resource_known(client, resource->key.group, resource->version, resource->key.kind);
    if (!type || look->request_failed)
        return error_new(ERR_UNAVAILABLE, "its field managers cannot be read");
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, type, resource->key.ns, resource->key.name);
    KubeRequest request = {.path = buf_text(&path), .accept = ONLY_METADATA, .timeout_ms = MANAGERS_TIMEOUT_MS};
    Error *err = kube_call(client, &request, out);
    look->request_failed = error_is(err, ERR_TIMEOUT) || error_is(err, ERR_UNAVAILABLE);
    return err;
}

static void keep_those_of_others(json_t *fields)
{
    for (size_t i = json_array_size(fields); i-- > 0;)
        if (doc_is_empty(doc_get(json_array_get(fields, i), "managers")))
            json_array_remove(fields, i);
}

static size_t count_drifts(const json_t *objects)
{
    size_t count = 0;
    DOC_EACH(note, objects)
        count += doc_bool(note, "current");
    return count;
}

/* The Event is not staged: the drift has happened, whether or not this pass gets to store anything. */
static void announce(const Pass *pass, json_t *note, const json_t *fields)
{
    drift_note(note, fields, clock_wall_s());
    AUTO_FREE char *sentence = drift_sentence(note);
    json_auto_t *rule = drift_rule(note);
    AUTO_FREE char *message =
        rule ? text_printf("%s `flotilla explain %s` prints the rule that ends this.", sentence, pass->key)
             : text_dup(sentence);
    json_auto_t *events = json_pack("[o]", staged_event_new("DriftDetected", rule != NULL, message));
    events_send(pass->services->events, &(EventSubject){pass->app, pass->project, pass->settings, pass->key}, events);
}

/* Fails if it is to be tried again. Sets "seen.fields", by which a change that leaves the same fields different costs
 * no request. */
static Error *examine(Look *look, const Resource *resource, json_t *note, bool is_certain)
{
    AUTO(shown_drop) Shown shown = {0};
    TRY(resource_show(look->comparison, resource, &shown));
    ChangedFieldsQuery query = {shown.diff.normalized_live, shown.diff.predicted_live};
    json_auto_t *fields = changed_fields_find(&query), *metadata = NULL;
    AUTO_FREE char *text = doc_dump(fields);
    json_int_t mark = (json_int_t)(hash_fast(str_of(text), shown.live != NULL) >> 1) | 1;
    if (doc_int(note, "seen.fields") == mark || (shown.live && json_array_size(fields) == 0))
        return NULL;
    AUTO(error_drop) Error *err = shown.live ? get_metadata(look, resource, &metadata) : NULL;
    if (error_is(err, ERR_CANCELLED) || (err && !is_certain))
        return MOVE(err);
    /* A heal is about to wipe out the evidence, so what is known is said now. */
    DOC_EACH(field, err ? fields : NULL)
        doc_set_take(field, "managersUnknown", json_true());
    query.managed_fields = doc_get(metadata, "metadata.managedFields");
    if (metadata)
        value_replace_take(&fields, changed_fields_find(&query));
    if (!is_certain)
        keep_those_of_others(fields);
    doc_set_take(note, "seen.fields", json_integer(mark));
    if (shown.live ? json_array_size(fields) > 0 : is_certain)
        announce(look->pass, note, shown.live ? fields : NULL);
    return NULL;
}

static json_t *note_for(const Look *look, LiveKey key)
{
    json_t **objects = &look->notes->objects;
    json_t *note = (json_t *)find_object(*objects, key);
    if (note)
        return note;
    *objects = *objects ? *objects : json_array();
    for (size_t i = 0; json_array_size(*objects) >= MOST_CANDIDATES && i < json_array_size(*objects); i++)
        if (!doc_get(json_array_get(*objects, i), "seen"))
            json_array_remove(*objects, i);
    if (json_array_size(*objects) >= MOST_CANDIDATES)
        return NULL;
    note = json_pack("{s:s,s:s,s:s,s:s}", "group", key.group ? key.group : "", "kind", key.kind, "namespace",
                     key.ns ? key.ns : "", "name", key.name);
    json_array_append_new(*objects, note);
    return note;
}

static Error *consider(Look *look, const Resource *resource)
{
    const json_t *app = look->pass->app, *earlier = find_object(look->notes->objects, resource->key);
    SyncStatus before = sync_status_of(find_object(app_resources(app), resource->key));
    bool is_certain = (look->synced_these && was_written(app_operation_state(app), resource->key)) ||
                      (look->same_manifests && (before == SYNC_SYNCED || doc_bool(earlier, "seen.certain")));
    /* What was never synced has only the fields of others. */
    if (!is_certain && (before != SYNC_OUT_OF_SYNC || !resource->live || !app_operation_state(app)))
        return NULL;
    if (!doc_bool(earlier, "current") && count_drifts(look->notes->objects) >= MOST_DRIFTS)
        return NULL;
    json_t *note = note_for(look, resource->key);
    const char *version = doc_str(resource->live, "metadata.resourceVersion");
    if (!note || (doc_get(note, "seen.version") && doc_is(note, "seen.version", version)))
        return NULL;
    doc_set_take(note, "seen.certain", json_boolean(is_certain));
    AUTO(error_drop) Error *err = examine(look, resource, note, is_certain);
    if (!err)
        doc_set_str(note, "seen.version", version);
    return error_is(err, ERR_CANCELLED) ? MOVE(err) : NULL;
}

static bool has_same_manifests(const Pass *pass, const Comparison *comparison)
{
    uint64_t compared = pass->owned->renders.compared;
    return app_compared_sources(pass->app) && app_compared_destination(pass->app) &&
           (compared != 0 ? compared == comparison->content : is_at(doc_get(pass->app, "status.sync"), comparison));
}

Error *drift_watch_look(Pass *pass, const Comparison *comparison)
{
    if (comparison->failed || app_operation(pass->app) || app_is_deleted(pass->app))
        return NULL;
    const json_t *state = app_operation_state(pass->app);
    Look look = {pass, comparison, &pass->owned->report.drift};
    bool is_news = look.notes->operation != operation_mark(state);
    bool after_operation = is_news && look.notes->operation != 0;
    look.notes->operation = operation_mark(state);
    close_what_is_over(&look, after_operation);

    for (size_t i = 0, candidates = 0; i < comparison->count && candidates < MOST_CANDIDATES; i++) {
        if (!differs(comparison, &comparison->resources[i]))
            continue;
        if (candidates++ == 0) {
            look.same_manifests = !after_operation && has_same_manifests(pass, comparison);
            look.synced_these = is_news && has_synced_these(state, comparison) && app_compared_destination(pass->app);
        }
        TRY(consider(&look, &comparison->resources[i]));
    }
    return NULL;
}
