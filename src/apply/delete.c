/* Deletes, and the small patches that go with them. */
#include "apply/writer.h"
#include "base/clock.h"
#include "base/doc.h"
#include "diff/apply.h"
#include "diff/value.h"
#include "kube/skim.h"
#include "live/outline.h"
#include "sync/plan.h"

#define FENCE_ANNOTATION "flotilla.dev/kept-at"

/* One try against the object as it is believed to be. */
typedef struct {
    const Writer *writer;
    const KubeResource *resource;
    json_t **live;
    Precondition precondition;
} Attempt;

typedef Error *Change(const Attempt *attempt, const char *argument);

static const char *const deciding_annotations[] = {
    TRACKING_ID_ANNOTATION,
    "argocd.argoproj.io/sync-options",
    "argocd.argoproj.io/sync-wave",
    "argocd.argoproj.io/hook",
    "helm.sh/hook",
    "helm.sh/resource-policy",
};

static bool is_judged_alike(const Writer *writer, const json_t *old, const json_t *fresh)
{
    const Tracking *tracking = writer->tracking;
    for (size_t i = 0; i < COUNT(deciding_annotations); i++)
        if (!text_is(doc_annotation(old, deciding_annotations[i]), doc_annotation(fresh, deciding_annotations[i])))
            return false;
    return doc_is(fresh, "metadata.uid", doc_str(old, "metadata.uid")) &&
           str_eq(tracking_object_owner(tracking, old), tracking_object_owner(tracking, fresh)) &&
           doc_equal_ignoring_empty(doc_get(old, "metadata.ownerReferences"),
                                    doc_get(fresh, "metadata.ownerReferences"));
}

static void note_gone(const Writer *writer, json_t **live)
{
    live_record_gone(writer->live, writer_key(writer, *live), doc_str(*live, "metadata.uid"));
    *live = NULL;
}

/* The reply to a write that completes a deletion still shows the object, and must not bring it back into the index. */
static void note_reply(const Writer *writer, const KubeReply *reply, json_t **live)
{
    json_t *outline = NULL;
    error_discard(outline_of_live(buf_view(&reply->body), &outline));
    *live = arena_json_take(writer->arena, outline);
    if (!doc_get(*live, "metadata.deletionTimestamp") || json_array_size(doc_get(*live, "metadata.finalizers")) > 0)
        live_record(writer->live, buf_view(&reply->body));
}

static Error *change_with_retries(const Writer *writer, json_t **live, Change *change, const char *argument)
{
    const KubeResource *resource = NULL;
    LiveKey key = writer_key(writer, *live);
    TRY(kube_resource(live_client(writer->live), key.group, object_version(*live), key.kind, &resource));
    for (int tries = 1; *live; tries++) {
        const json_t *old = *live;
        AUTO(error_drop) Error *err = change(&(Attempt){writer, resource, live, write_precondition(tries)}, argument);
        if (error_is(err, ERR_NOT_FOUND)) {
            note_gone(writer, live);
            break;
        }
        if (!error_is(err, ERR_CONFLICT) || tries == WRITE_ATTEMPTS)
            return MOVE(err);
        json_t *fresh = NULL;
        TRY(writer_reread(writer, old, &fresh));
        if (fresh && !is_judged_alike(writer, old, fresh))
            return error_new(ERR_CONFLICT, "%s was changed by someone else", writer_label(writer, old));
        *live = fresh;
    }
    return NULL;
}

static Error *delete_once(const Attempt *attempt, const char *propagation)
{
    const Writer *writer = attempt->writer;
    json_t **live = attempt->live;
    if (doc_get(*live, "metadata.deletionTimestamp"))
        return NULL;
    json_auto_t *options =
        json_pack("{s:s,s:s,s:s,s:{s:s}}", "apiVersion", "v1", "kind", "DeleteOptions", "propagationPolicy",
                  propagation, "preconditions", "uid", doc_str(*live, "metadata.uid"));
    if (attempt->precondition != REQUIRE_IDENTITY)
        doc_set_str(options, "preconditions.resourceVersion", doc_str(*live, "metadata.resourceVersion"));
    AUTO(kube_reply_drop) KubeReply reply = {0};
    TRY(writer_send(writer, attempt->resource, *live, (KubeRequest){.method = "DELETE", .json = options}, NULL,
                    &reply));
    if (skim_plain(skim_get(skim_get(str_trim(buf_view(&reply.body)), "metadata"), "deletionTimestamp")).len > 0)
        note_reply(writer, &reply, live);
    else
        note_gone(writer, live);
    return NULL;
}

bool writer_is_foreign(const Writer *writer, const json_t *live)
{
    AUTO_FREE char *owner = str_dup(tracking_object_owner(writer->tracking, live));
    return *owner && !text_is(owner, writer->instance) &&
           (!writer->application_exists || writer->application_exists(writer->guard_user, owner));
}

Error *writer_delete(const Writer *writer, json_t **live, const char *propagation)
{
    /* The server takes a DELETE's options from its body, and would overlook the dry run. */
    if (writer->dry_run)
        return error_new(ERR_INVALID, "%s is not deleted in a dry run", writer_label(writer, *live));
    Str owner = tracking_object_owner(writer->tracking, *live);
    if (writer_is_foreign(writer, *live))
        return error_new(ERR_DENIED, "%s is not deleted, as it belongs to Application " STR_FMT,
                         writer_label(writer, *live), STR_ARG(owner));
    return change_with_retries(writer, live, delete_once, propagation);
}

static Error *send_patch(const Attempt *attempt, const char *content_type, const json_t *patch)
{
    AUTO(kube_reply_drop) KubeReply reply = {0};
    KubeRequest request = {.method = "PATCH", .content_type = content_type, .json = patch};
    TRY(writer_send(attempt->writer, attempt->resource, *attempt->live, request, "fieldManager=" FIELD_MANAGER,
                    &reply));
    note_reply(attempt->writer, &reply, attempt->live);
    return NULL;
}

/* It never requires less than the old list, so that no other writer's finalizer is lost. */
static Error *remove_finalizer(const Attempt *attempt, const char *finalizer)
{
    const json_t *held = doc_get(*attempt->live, "metadata.finalizers");
    if (!doc_array_has(held, finalizer))
        return NULL;
    json_auto_t *kept = json_array();
    DOC_EACH(item, held)
        if (!text_is(json_string_value(item), finalizer))
            json_array_append(kept, item);
    json_auto_t *wanted = json_copy(*attempt->live);
    json_object_set(value_own_map(wanted, "metadata"), "finalizers", kept);
    json_auto_t *patch = patch_between(*attempt->live, wanted, MIN(attempt->precondition, REQUIRE_VALUES));
    return send_patch(attempt, KUBE_JSON_PATCH, patch);
}

Error *writer_release_hook(const Writer *writer, json_t **live)
{
    if (!doc_array_has(doc_get(*live, "metadata.finalizers"), HOOK_FINALIZER) || writer_is_foreign(writer, *live))
        return NULL;
    return change_with_retries(writer, live, remove_finalizer, HOOK_FINALIZER);
}

static Error *set_fence(const Attempt *attempt, const char *value)
{
    const char *required = attempt->precondition == REQUIRE_VERSION ? "resourceVersion" : "uid";
    json_auto_t *patch =
        json_pack("{s:{s:s,s:{s:s?}}}", "metadata", required, doc_str(doc_get(*attempt->live, "metadata"), required),
                  "annotations", FENCE_ANNOTATION, value);
    return send_patch(attempt, KUBE_MERGE_PATCH, patch);
}

Error *writer_fence(const Writer *writer, json_t **live)
{
    if (*live && !doc_get(*live, "metadata.deletionTimestamp"))
        TRY(change_with_retries(writer, live, set_fence, time_format_micro(clock_wall_ms()).text));
    if (!doc_annotation(*live, FENCE_ANNOTATION))
        return NULL;
    return change_with_retries(writer, live, set_fence, NULL);
}
