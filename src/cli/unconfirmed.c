#include "cli/unconfirmed.h"

#include "base/clock.h"
#include "base/map.h"
#include "model/app_view.h"
#include "sync/deletion_marks.h"

#define BEFORE_TIME DELETION_APPROVED_ANNOTATION "="
#define BEFORE_LIST "It covers: "
#define AFTER_REASON ". To confirm it"

/* What deletion_held_message says. The message is the one place that has a time together with the names it covers. */
typedef struct {
    int64_t listed_s;
    Str reason;
    const char *names; /* "Kind/name, Kind/name", or NULL if there were too many to list */
} Held;

static Held held_parse(const char *message)
{
    const char *reason_end = message ? strstr(message, AFTER_REASON) : NULL;
    const char *time = reason_end ? strstr(reason_end, BEFORE_TIME) : NULL,
               *list = time ? strstr(time, BEFORE_LIST) : NULL;
    if (!list)
        return (Held){0};
    time += strlen(BEFORE_TIME);
    AUTO_FREE char *text = str_dup((Str){time, strcspn(time, "`")});
    Held held = {.reason = {message, (size_t)(reason_end - message)},
                 .names = strstr(list, " more, which ") ? NULL : list + strlen(BEFORE_LIST)};
    return time_parse(text, &held.listed_s) ? held : (Held){0};
}

/* A person's sync has the message itself, and may be of another revision than the condition. */
static Held held_by_operation(const json_t *app)
{
    return held_parse(app_operation(app) ? doc_str(app_operation_state(app), "message") : NULL);
}

static Held held_by_condition(const json_t *app)
{
    DOC_EACH(condition, doc_get(app, "status.conditions")) {
        Held held = held_parse(doc_str(condition, "message"));
        if (held.listed_s > 0 && doc_is(condition, "type", app_is_deleted(app) ? "DeletionError" : "SyncError"))
            return held;
    }
    return (Held){0};
}

bool confirmation_is_unanswered(const json_t *app)
{
    int64_t listed_s = held_by_condition(app).listed_s;
    return listed_s > 0 && listed_s <= deletion_approval_s(app);
}

static bool any_needs_confirmation(const json_t *app, bool only_prunes)
{
    DOC_EACH(resource, app_resources(app))
        if (doc_bool(resource, "requiresDeletionConfirmation") &&
            (!only_prunes || doc_bool(resource, "requiresPruning")))
            return true;
    return false;
}

/* What a confirmation lets go. */
typedef struct {
    bool all, prunes;
    Held held[2];
} Reach;

static bool reaches(const Reach *reach, const json_t *resource)
{
    AUTO_FREE char *name = text_printf("%s/%s", doc_str(resource, "kind"), doc_str(resource, "name"));
    bool left_git = doc_bool(resource, "requiresPruning") && !doc_bool(resource, "hook");
    bool is_held = false;
    for (const Held *held = reach->held; held < reach->held + COUNT(reach->held); held++)
        is_held |= left_git && held->listed_s > 0 && (!held->names || text_list_has(held->names, name));
    return reach->all || is_held || (reach->prunes && left_git);
}

static json_t *list_objects(const json_t *app, const Reach *reach)
{
    json_t *objects = json_array();
    AUTO(map_drop) Map listed = {0};
    DOC_EACH(resource, app_resources(app)) {
        if (!reaches(reach, resource))
            continue;
        AUTO_FREE char *name = text_printf("%s/%s", doc_str(resource, "kind"), doc_str(resource, "name"));
        map_put(&listed, name, NULL);
        json_array_append_new(objects, json_pack("{s:s,s:s,s:s,s:s}", "group", doc_str(resource, "group"), "kind",
                                                 doc_str(resource, "kind"), "namespace", doc_str(resource, "namespace"),
                                                 "name", doc_str(resource, "name")));
    }
    /* After a failed comparison, the status may lack what the message names. */
    for (const Held *held = reach->held; held < reach->held + COUNT(reach->held); held++) {
        Str names = str_of(held->names), kind, name;
        for (Str item; str_next(&names, ',', &item);) {
            AUTO_FREE char *key = str_dup(str_trim(item));
            if (map_has(&listed, key) || !str_cut(str_of(key), '/', &kind, &name))
                continue;
            map_put(&listed, key, NULL);
            json_array_append_new(objects, json_pack("{s:s,s:o,s:s,s:o}", "group", "", "kind", doc_string(kind),
                                                     "namespace", "", "name", doc_string(name)));
        }
    }
    return objects;
}

static void wait_for(Unconfirmed *found, int64_t given_s, int64_t needed_s, Str reason)
{
    if (needed_s <= given_s)
        return;
    found->approval_s = MAX(found->approval_s, needed_s);
    if (!found->reason)
        found->reason = str_dup(reason);
}

Unconfirmed unconfirmed_find(const json_t *app)
{
    const json_t *state = app_operation_state(app);
    SyncRequest request = operation_request(state);
    bool pruning =
        app_operation(app) && operation_phase(state) == OPERATION_RUNNING && request.prune && !request.dry_run;
    int64_t given_s = deletion_approval_s(app), started_s = operation_started_s(state), deleted_s = 0;
    time_parse(doc_str(app, "metadata.deletionTimestamp"), &deleted_s);

    Unconfirmed found = {0};
    Reach reach = {.held = {held_by_operation(app), held_by_condition(app)}};
    for (Held *held = reach.held; held < reach.held + COUNT(reach.held); held++) {
        wait_for(&found, given_s, held->listed_s, held->reason);
        if (held->listed_s <= given_s)
            *held = (Held){0};
    }
    if (pruning && (strstr(doc_str(state, "message"), "pruning confirmation") || any_needs_confirmation(app, true)))
        wait_for(&found, given_s, started_s, STR("Its sync waits for a confirmation before it prunes"));
    if (!app_operation(app) && any_needs_confirmation(app, false))
        wait_for(&found, given_s, deleted_s, STR("It is being deleted, and that waits for a confirmation"));
    if (found.approval_s == 0)
        return found;

    /* Whatever it was asked for, the time also releases an operation or a cascade that began by then. An automated sync
     * spares what the status shows to be wanted, so it prunes no more than the status shows. */
    reach.prunes = pruning && started_s <= found.approval_s;
    found.upper_bound = reach.prunes && !request.automated && !app_operation_is_current(app);
    reach.all = found.upper_bound || (deleted_s > 0 && deleted_s <= found.approval_s);
    found.objects = list_objects(app, &reach);
    return found;
}

bool unconfirmed_is_within(const Unconfirmed *part, const Unconfirmed *whole)
{
    AUTO(map_drop) Map listed = {0};
    DOC_EACH(object, whole->objects) {
        AUTO_FREE char *key = doc_dump(object);
        map_put(&listed, key, NULL);
    }
    DOC_EACH(object, part->objects) {
        AUTO_FREE char *key = doc_dump(object);
        if (!map_has(&listed, key))
            return false;
    }
    return true;
}

void unconfirmed_drop(Unconfirmed *unconfirmed)
{
    json_decref(MOVE(unconfirmed->objects));
    mem_drop(&unconfirmed->reason);
}
