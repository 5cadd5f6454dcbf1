#include "report/brief.h"

#include <ctype.h>

#include "base/clock.h"
#include "health/health.h"
#include "model/app_view.h"
#include "model/trouble.h"
#include "report/cause.h"

enum { OBJECTS_SHOWN = 60, OPERATIONS_SHOWN = 6, LONGEST_NAME = 253, LONGEST_VERSION = 24, SHORT_COMMIT = 7 };

typedef bool ObjectTest(const json_t *object);

static bool is_degraded(const json_t *resource)
{
    return doc_is(resource, "health.status", "Degraded");
}

static bool is_progressing(const json_t *resource)
{
    return doc_is(resource, "health.status", "Progressing");
}

static bool has_unknown_health(const json_t *resource)
{
    return doc_is(resource, "health.status", "Unknown");
}

static bool is_out_of_sync(const json_t *resource)
{
    return sync_status_of(resource) == SYNC_OUT_OF_SYNC;
}

static bool is_to_be_pruned(const json_t *resource)
{
    return doc_bool(resource, "requiresPruning") && is_out_of_sync(resource);
}

static bool is_running(const json_t *result)
{
    return operation_phase_parse(doc_str(result, "hookPhase")) == OPERATION_RUNNING;
}

static bool is_any(const json_t *resource)
{
    return resource != NULL;
}

static json_t *name_at(const json_t *object, const char *path)
{
    const char *name = doc_str(object, path);
    return doc_string((Str){name, strnlen(name, LONGEST_NAME)});
}

/* Appends "Deployment web" for the first that passes the test, and returns it. *others counts the rest. */
static const json_t *add_first(Buf *out, const json_t *objects, ObjectTest *test, size_t *others)
{
    const json_t *first = NULL;
    DOC_EACH(object, objects) {
        if (!test(object))
            continue;
        *others += first != NULL;
        first = first ? first : object;
    }
    if (first)
        buf_printf(out, "%s%.*s %.*s", doc_get(first, "hookType") ? "Hook " : "", LONGEST_NAME, doc_str(first, "kind"),
                   LONGEST_NAME, doc_str(first, "name"));
    return first;
}

/* "Deployment web and 2 more are Degraded". The words are for one object, for several, and for none. */
static void add_objects(Buf *out, const json_t *objects, ObjectTest *test, const char *one, const char *several,
                        const char *none)
{
    size_t others = 0;
    if (!add_first(out, objects, test, &others))
        buf_add(out, none);
    else if (others > 0)
        buf_printf(out, " and %zu more %s", others, several);
    else
        buf_printf(out, " %s", one);
}

static void add_degraded(Buf *out, const json_t *resources)
{
    size_t others = 0;
    const json_t *first = add_first(out, resources, is_degraded, &others);
    const char *phrase = cause_phrase_of_health(doc_str(first, "health.message"));
    buf_printf(out, "%s is Degraded%s%s", first ? "" : "One of its objects", phrase ? ": " : "", phrase ? phrase : "");
    if (others > 0)
        buf_printf(out, ". So %s %zu more", others > 1 ? "are" : "is", others);
}

static void add_phrase(Buf *out, const char *message, const char *otherwise)
{
    const char *phrase = cause_phrase_of_message(message);
    phrase = phrase ? phrase : otherwise;
    buf_printf(out, "%c%s", toupper((unsigned char)*phrase), phrase + 1);
}

static void add_failed_sync(Buf *out, const json_t *state)
{
    size_t others = 0;
    const json_t *first = add_first(out, doc_get(state, "syncResult.resources"), cause_is_failed_result, &others);
    bool is_trying = operation_is_under_way(state) && !operation_awaits_retry(state);
    if (first)
        buf_printf(out, " %s", cause_phrase_of_result(first));
    else if (is_trying)
        buf_add(out, "An earlier attempt failed");
    else
        add_phrase(out, doc_str(state, "message"), "it failed before it wrote anything");
    if (others > 0)
        buf_printf(out, ", and %zu more failed", others);
    if (operation_is_under_way(state))
        buf_printf(out, ". Retry %lld is %s", (long long)doc_int(state, "retryCount"),
                   is_trying ? "under way" : "still to come");
}

/* Returns the verb of the command that helps most. */
static const char *add_cause(Buf *out, const json_t *app, TroubleKind kind)
{
    const json_t *resources = app_resources(app), *state = app_operation_state(app);
    switch (kind) {
    case TROUBLE_NONE:
        break;
    case TROUBLE_DEGRADED:
        add_degraded(out, resources);
        break;
    case TROUBLE_SYNC_FAILED:
    case TROUBLE_SYNC_RETRYING:
    case TROUBLE_LAST_SYNC_FAILED:
        add_failed_sync(out, state);
        break;
    case TROUBLE_INVALID:
        add_phrase(out, app_spec_error(app), "its spec cannot be used");
        break;
    case TROUBLE_UNCOMPARED:
        add_phrase(out, app_condition(app, "ComparisonError"), "its manifests or its objects cannot be read");
        break;
    case TROUBLE_UNDELETABLE:
        add_phrase(out, app_condition(app, "DeletionError"), "its objects cannot be deleted");
        break;
    case TROUBLE_SYNC_BLOCKED:
        add_phrase(out, app_condition(app, "SyncError"), "automated sync refuses to start");
        break;
    case TROUBLE_DELETION_HELD:
        add_objects(out, resources, is_to_be_pruned, "is deleted once a person confirms it",
                    "are deleted once a person confirms it", "A deletion waits for a person to confirm it");
        return "confirm";
    case TROUBLE_KEEPS_DRIFTING:
        add_objects(out, resources, is_out_of_sync, "has", "have", "It has");
        buf_printf(out, " changed again after %lld self-heals", (long long)operation_request(state).heal_count);
        break;
    case TROUBLE_SHARED:
        buf_add(out, "Another Application wants one of its objects too");
        break;
    case TROUBLE_SLOW_SYNC:
        add_objects(out, doc_get(state, "syncResult.resources"), is_running, "is not ready", "are not ready",
                    "Its sync has not ended");
        break;
    case TROUBLE_SLOW_DELETION:
        add_objects(out, resources, is_any, "may still exist", "may still exist", "It still has a finalizer");
        break;
    case TROUBLE_SLOW_ROLLOUT:
        add_objects(out, resources, is_progressing, "is still Progressing", "are still Progressing",
                    "One of its objects is still Progressing");
        break;
    case TROUBLE_OUT_OF_SYNC:
        add_objects(out, resources, is_out_of_sync, "differs from Git", "differ from Git", "It differs from Git");
        if (!app_sync_policy(app).automated)
            buf_add(out, ", and automated sync is off");
        return "diff";
    case TROUBLE_HEALTH_UNKNOWN:
        add_objects(out, resources, has_unknown_health, "has no known health", "have no known health",
                    "The health of its objects is not known");
        break;
    }
    return NULL;
}

static json_t *describe_object(const json_t *object, const json_t *resource, const char *note)
{
    json_t *row = json_pack("{s:o,s:o,s:o}", "kind", name_at(object, "kind"), "namespace", name_at(object, "namespace"),
                            "name", name_at(object, "name"));
    doc_set_str(row, "sync", doc_get(resource, "status") ? sync_status_name(sync_status_of(resource)) : NULL);
    doc_set_nonempty(row, "health", health_name(health_parse(doc_str(resource, "health.status"))));
    doc_set_str(row, "note", note);
    return row;
}

static const json_t *find_same(const json_t *objects, const json_t *like, ObjectTest *test)
{
    static const char *const parts[] = {"name", "kind", "namespace", "group"};
    DOC_EACH(object, objects) {
        size_t same = 0;
        while (same < COUNT(parts) && doc_is(object, parts[same], doc_str(like, parts[same])))
            same++;
        if (same == COUNT(parts) && test(object))
            return object;
    }
    return NULL;
}

static size_t rank_of(const json_t *resource)
{
    static ObjectTest *const worst_first[] = {is_degraded, is_out_of_sync, is_progressing, has_unknown_health, is_any};
    size_t rank = 0;
    while (!worst_first[rank](resource))
        rank++;
    return rank;
}

static json_t *list_objects(const json_t *app)
{
    json_t *rows = json_array();
    json_auto_t *failed = json_array();
    DOC_EACH(result, doc_get(app_operation_state(app), "syncResult.resources")) {
        if (!cause_is_failed_result(result) || json_array_size(rows) == OBJECTS_SHOWN)
            continue;
        json_array_append(failed, result);
        json_t *row =
            describe_object(result, find_same(app_resources(app), result, is_any), cause_phrase_of_result(result));
        doc_set_take(row, "failed", json_true());
        json_array_append_new(rows, row);
    }
    for (size_t rank = 0; rank <= rank_of(json_null()); rank++)
        DOC_EACH(resource, app_resources(app))
            if (json_array_size(rows) < OBJECTS_SHOWN && rank_of(resource) == rank &&
                !find_same(failed, resource, is_any))
                json_array_append_new(
                    rows, describe_object(resource, resource, is_to_be_pruned(resource) ? "has left Git" : NULL));
    return rows;
}

/* Before it is resolved, a revision is whatever somebody typed. */
static json_t *short_revision(const json_t *holder)
{
    json_auto_t *revisions = revisions_of(holder);
    const char *text = doc_str(json_array_get(revisions, 0), "");
    size_t length = strlen(text);
    if (length > LONGEST_VERSION && strspn(text, "0123456789abcdef") == length)
        return json_stringn(text, SHORT_COMMIT);
    bool is_version = length <= LONGEST_VERSION && strspn(text, "0123456789.v") > 1 && !strpbrk(text, ":/@ ");
    return json_string(is_version ? text : "");
}

static json_t *describe_operation(OperationPhase phase, const char *time, const json_t *result, const char *by)
{
    int64_t at_s = 0;
    return json_pack("{s:s,s:I,s:o,s:s}", "phase", operation_phase_name(phase), "at",
                     (json_int_t)(time_parse(time, &at_s) ? at_s : 0), "revision", short_revision(result), "by", by);
}

static json_t *list_operations(const json_t *app)
{
    const json_t *state = app_operation_state(app), *history = doc_get(app, "status.history");
    SyncRequest request = operation_request(state);
    json_t *rows = json_array();
    if (state) {
        const char *by = request.heal_count > 0 ? "self-heal" : request.automated ? "automated sync" : "a person";
        json_t *row = describe_operation(operation_phase(state), doc_str(state, "startedAt"),
                                         doc_get(state, "syncResult"), request.dry_run ? "a dry run" : by);
        doc_set_take(row, "retries", json_integer(doc_int(state, "retryCount")));
        json_array_append_new(rows, row);
    }
    size_t left = json_array_size(history);
    /* The history has an entry for the last operation too, if that was whole and succeeded. */
    if (left > 0 && operation_phase(state) == OPERATION_SUCCEEDED && !request.dry_run && !request.selection)
        left--;
    while (left > 0 && json_array_size(rows) < OPERATIONS_SHOWN) {
        const json_t *entry = json_array_get(history, --left);
        const char *by = doc_bool(entry, "initiatedBy.automated") ? "automated sync" : "a person";
        json_array_append_new(rows,
                              describe_operation(OPERATION_SUCCEEDED, doc_str(entry, "deployStartedAt"), entry, by));
    }
    return rows;
}

json_t *brief_new(const json_t *app)
{
    json_t *brief = json_pack("{s:I,s:o,s:o}", "objectCount", (json_int_t)json_array_size(app_resources(app)),
                              "objects", list_objects(app), "operations", list_operations(app));
    AUTO(buf_drop) Buf cause = {0};
    doc_set_str(brief, "verb", add_cause(&cause, app, app_trouble(app).kind));
    if (cause.len > 0)
        buf_add_char(&cause, '.');
    doc_set_nonempty(brief, "cause", buf_text(&cause));
    return brief;
}
