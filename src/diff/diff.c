/* Argo CD predicts the result of a sync by patching locally and then running Kubernetes' defaulting code on it. We have
 * the schema but not that code, so a comparison has up to three stages, each dearer and rarer than the one before:
 * 1. live holds the whole target, and was last applied from it;
 * 2. the three-way patch, applied locally, changes nothing, or changes something for certain;
 * 3. the API server is asked what that change would come to. */
#include "diff/diff.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/fields.h"
#include "diff/ignore.h"
#include "diff/likeness.h"
#include "diff/mask.h"
#include "diff/restore.h"
#include "diff/value.h"
#include "model/app.h"

#define SYNC_OPTIONS_ANNOTATION "argocd.argoproj.io/sync-options"

struct Differ {
    Settings *settings;
    DiffOracle oracle;
    json_t *rules;
    bool server_side_diff, server_side_apply, include_webhooks;
    Error *exhausted; /* a jq program passed a limit, which is not worth waiting for again on each object */
};

Differ *differ_new(const Settings *settings, const json_t *application, bool server_side, const DiffOracle *oracle)
{
    const char *options = doc_annotation(application, COMPARE_OPTIONS_ANNOTATION);
    Differ *differ = NEW(Differ);
    differ->settings = settings_ref(settings);
    differ->oracle = oracle ? *oracle : (DiffOracle){0};
    differ->rules = json_array();
    DOC_EACH(rule, doc_get(application, "spec.ignoreDifferences"))
        json_array_append_new(differ->rules, json_deep_copy(rule));
    json_array_extend(differ->rules, (json_t *)settings->ignore_differences);
    differ->server_side_diff = (server_side || text_list_has(options, "ServerSideDiff=true")) &&
                               !text_list_has(options, "ServerSideDiff=false");
    differ->include_webhooks = text_list_has(options, "IncludeMutationWebhook=true");
    differ->server_side_apply =
        doc_array_has(doc_get(application, "spec.syncPolicy.syncOptions"), "ServerSideApply=true");
    return differ;
}

void differ_drop(Differ **differ)
{
    Differ *owned = MOVE(*differ);
    if (!owned)
        return;
    settings_drop(&owned->settings);
    json_decref(owned->rules);
    error_drop(&owned->exhausted);
    free(owned);
}

void diff_drop(Diff *diff)
{
    json_decref(diff->normalized_live);
    json_decref(diff->predicted_live);
    *diff = (Diff){0};
}

static uint64_t hash_value(const json_t *value, uint64_t seed)
{
    AUTO(buf_drop) Buf text = {0};
    doc_write(&text, value);
    return hash_fast(buf_view(&text), seed);
}

uint64_t differ_hash(const Differ *differ)
{
    unsigned modes = differ->server_side_diff + 2U * differ->server_side_apply + 4U * differ->include_webhooks;
    return hash_value(differ->rules, differ->settings->index_hash + modes);
}

static json_t *trusted_managers(const Differ *differ, const json_t *object)
{
    json_t *managers = json_array();
    DOC_EACH(rule, differ->rules) {
        json_t *names = doc_get(rule, "managedFieldsManagers");
        if (names && ignore_rule_covers(rule, object))
            json_array_extend(managers, names);
    }
    return managers;
}

bool differ_needs_managed_fields(const Differ *differ, const json_t *target)
{
    json_auto_t *managers = trusted_managers(differ, target);
    return json_array_size(managers) > 0;
}

static void ignore_managers(const Differ *differ, json_t **target, json_t **live)
{
    json_auto_t *managers = trusted_managers(differ, *target);
    if (json_array_size(managers) > 0)
        fields_ignore_managers(managers, target, live);
}

/* Rules are chosen by subject, as last-applied may lack a namespace and a rule may remove a name. */
static Error *ignore_by_rules(Differ *differ, const json_t *subject, json_t **object)
{
    if (differ->exhausted)
        return error_copy(differ->exhausted);
    Error *err = ignore_fields(differ->rules, subject, differ->oracle.jq, object);
    if (!differ->exhausted && (error_is(err, ERR_TIMEOUT) || error_is(err, ERR_TOO_LARGE)))
        differ->exhausted = error_copy(err);
    return err;
}

static Error *normalize(Differ *differ, const json_t *subject, json_t **object)
{
    if (!*object)
        return NULL;
    canonical_object(object, differ->settings->ignore_aggregated_roles);
    return ignore_by_rules(differ, subject, object);
}

/* An object that was tracked by label is not out of sync merely because the method has changed. */
static void migrate_tracking(const Tracking *tracking, const json_t *target, json_t **live)
{
    const char *id = doc_annotation(target, TRACKING_ID_ANNOTATION);
    if (tracking->method == TRACK_LABEL || !id || text_empty(doc_label(*live, tracking->label_key)))
        return;
    value_set_annotation_take(live, TRACKING_ID_ANNOTATION, json_string(id));
    if (text_empty(doc_label(target, tracking->label_key)))
        value_remove_mark(live, "labels", tracking->label_key);
}

static Error *fetch_schema(const Differ *differ, const char *api_version, Schema **out)
{
    if (!differ->oracle.schema || !schema_is_wanted(api_version))
        return NULL;
    return error_wrap(differ->oracle.schema(differ->oracle.user, api_version, out), "reading the schema of %s",
                      api_version);
}

/* The three inputs of a patch. */
typedef struct {
    json_t *original, *target, *live;
} Sides;

static void sides_drop(Sides *sides)
{
    json_decref(sides->original);
    json_decref(sides->target);
    json_decref(sides->live);
}

static void strip_placement(json_t **manifest)
{
    value_remove_metadata(manifest, "namespace");
    value_remove_mark(manifest, "annotations", LAST_APPLIED_ANNOTATION);
    if (doc_is_empty(doc_get(*manifest, "metadata.annotations")))
        value_remove_metadata(manifest, "annotations");
}

static Error *prepare_sides(Differ *differ, const json_t *target, const json_t *live, Sides *sides)
{
    *sides = (Sides){apply_last_applied(live), value_share(target), value_share(live)};
    migrate_tracking(&differ->settings->tracking, target, &sides->live);
    ignore_managers(differ, &sides->target, &sides->live);
    bool applied_as_is = value_equal(sides->original, sides->target);
    TRY(normalize(differ, target, &sides->target));
    TRY(normalize(differ, target, &sides->live));
    strip_placement(&sides->target);
    if (applied_as_is || !sides->original) {
        value_replace_take(&sides->original, value_share(sides->target));
        return NULL;
    }
    TRY(normalize(differ, target, &sides->original));
    strip_placement(&sides->original);
    return NULL;
}

static Error *respell_sides(const Differ *differ, const json_t *subject, const SchemaNode *type, Sides *sides)
{
    Str group = object_api_group(subject);
    AUTO_FREE char *key = text_printf(STR_FMT "%s%s", STR_ARG(group), group.len ? "/" : "", doc_str(subject, "kind"));
    const json_t *known = json_object_get(differ->settings->known_type_fields, key);
    AUTO(schema_drop) Schema *core = NULL;
    if (known)
        TRY(fetch_schema(differ, "v1", &core));
    json_t **slots[] = {&sides->original, &sides->target, &sides->live};
    for (size_t i = 0; i < COUNT(slots); i++) {
        value_replace_take(slots[i], canonical_value(type, *slots[i]));
        value_replace_take(slots[i], canonical_known_fields(core, known, *slots[i]));
    }
    return NULL;
}

static Error *predict_strategic(const SchemaNode *type, const Sides *sides, json_t **out)
{
    /* Claim templates cannot be patched, so what the server added to them must not count as a change. */
    json_auto_t *current = value_share(sides->live), *patch = NULL;
    const json_t *written = doc_get(sides->original, "spec.volumeClaimTemplates");
    const json_t *stored = doc_get(sides->live, "spec.volumeClaimTemplates");
    if (written && stored)
        json_object_set_new(value_own_map(value_own(&current), "spec"), "volumeClaimTemplates",
                            value_cut_to(written, stored));
    TRY(strategic_patch_three_way(type, sides->original, sides->target, current, &patch));
    return strategic_patch_apply(type, sides->live, patch, out);
}

static Error *predict(const SchemaNode *type, Sides *sides, json_t **out)
{
    if (!type) {
        json_auto_t *current = value_cut_to(sides->original, sides->live);
        json_auto_t *patch = merge_patch_three_way(sides->original, sides->target, current);
        *out = merge_patch_apply(sides->live, patch);
        return NULL;
    }
    if (!error_discard(predict_strategic(type, sides, out)))
        return NULL;
    /* The fault may lie in last-applied alone. */
    value_replace_take(&sides->original, value_share(sides->target));
    return predict_strategic(type, sides, out);
}

static void strip_bookkeeping(json_t **object)
{
    value_remove_metadata(object, "managedFields");
    value_remove_metadata(object, "resourceVersion");
    value_remove_metadata(object, "generation");
    value_remove_mark(object, "annotations", LAST_APPLIED_ANNOTATION);
}

/* Where the memo holds this question. It covers the whole normalized object, uid included, so only a change that the
 * rules ignore, such as one of status, leaves it the same. */
static uint64_t *memo_slot(const Differ *differ, const json_t *body, const json_t *normalized_live, uint64_t *question)
{
    if (!differ->oracle.memo)
        return NULL;
    *question = hash_value(body, hash_value(normalized_live, differ_hash(differ))) | 1;
    return &differ->oracle.memo->harmless[(*question >> 1) % COUNT(differ->oracle.memo->harmless)];
}

/* Sends body as a dry run, and compares the answer with live. */
static Error *ask_server(Differ *differ, const json_t *target, const json_t *live, PatchType type, const json_t *body,
                         Diff *out)
{
    const Tracking *tracking = &differ->settings->tracking;
    json_auto_t *before = value_share(live), *after = NULL;
    migrate_tracking(tracking, target, &before);
    TRY(normalize(differ, target, &before));
    strip_bookkeeping(&before);
    uint64_t question = 0, *slot = memo_slot(differ, body, before, &question);
    if (slot && *slot == question) {
        *out = (Diff){false, value_share(before), value_share(before)};
        return NULL;
    }
    TRY(differ->oracle.dry_run(differ->oracle.user, live, type, body, &after));
    /* If the object has moved on, the answer says nothing lasting about the version in hand. */
    bool current = doc_is(after, "metadata.resourceVersion", doc_str(live, "metadata.resourceVersion"));
    if (differ->server_side_diff && !differ->include_webhooks)
        value_replace_take(&after, fields_revert_foreign(after, live, FIELD_MANAGER));
    migrate_tracking(tracking, target, &after);
    TRY(normalize(differ, target, &after));
    strip_bookkeeping(&after);
    *out = (Diff){!value_equal(before, after), value_share(before), value_share(after)};
    if (!out->modified && slot)
        *slot = question;
    out->provisional = out->modified && !current;
    return NULL;
}

/* The dry run carries only the predicted change, so it touches no ignored field. */
static Error *confirm_with_server(Differ *differ, const json_t *target, const json_t *live, const SchemaNode *type,
                                  Diff *diff)
{
    json_auto_t *patch = NULL;
    if (type)
        TRY(strategic_patch_three_way(type, diff->normalized_live, diff->predicted_live, diff->normalized_live,
                                      &patch));
    else
        patch = doc_merge_diff(diff->normalized_live, diff->predicted_live);
    AUTO(diff_drop) Diff answer = {0};
    Error *err = ask_server(differ, target, live, type ? PATCH_STRATEGIC : PATCH_MERGE, patch, &answer);
    if (error_is(err, ERR_CANCELLED))
        return err;
    /* A change that the server refuses is still a change. */
    diff->provisional = err ? err->kind != ERR_INVALID : answer.provisional;
    diff->modified = error_discard(err) || answer.modified;
    return NULL;
}

static Error *compare_locally(Differ *differ, const json_t *target, const json_t *live, Diff *out)
{
    AUTO(sides_drop) Sides sides = {0};
    TRY(prepare_sides(differ, target, live, &sides));
    if (value_equal(sides.original, sides.target) && likeness_is_covered(sides.target, sides.live)) {
        *out = (Diff){false, value_share(sides.live), value_share(sides.live)};
        return NULL;
    }
    AUTO(schema_drop) Schema *schema = NULL;
    TRY(fetch_schema(differ, doc_str(target, "apiVersion"), &schema));
    const SchemaNode *type = schema_kind(schema, doc_str(target, "kind"));
    TRY(respell_sides(differ, target, type, &sides));
    AUTO(diff_drop) Diff diff = {.normalized_live = value_share(sides.live)};
    TRY(predict(type, &sides, &diff.predicted_live));
    Likeness likeness = likeness_of(type, diff.predicted_live, diff.normalized_live);
    diff.modified = likeness != LIKENESS_SAME;
    if (likeness == LIKENESS_UNSURE && differ->oracle.dry_run)
        TRY(confirm_with_server(differ, target, live, type, &diff));
    if (!diff.modified)
        value_replace_take(&diff.predicted_live, value_share(diff.normalized_live));
    *out = diff;
    diff = (Diff){0};
    return NULL;
}

static Error *compare_by_apply(Differ *differ, const json_t *target, const json_t *live, Diff *out)
{
    json_auto_t *body = value_share(target), *unused = value_share(live);
    ignore_managers(differ, &body, &unused);
    value_remove_metadata(&body, "creationTimestamp");
    Error *err = ask_server(differ, target, live, PATCH_APPLY, body, out);
    if (error_is(err, ERR_INVALID) && mask_is_needed(target)) /* the server's reason may quote a value */
        text_set(&err->message, "the API server refused the Secret as invalid");
    return err;
}

static bool applies_server_side(const Differ *differ, const json_t *target)
{
    const char *options = doc_annotation(target, SYNC_OPTIONS_ANNOTATION);
    return (differ->server_side_apply || text_list_has(options, "ServerSideApply=true")) &&
           !text_list_has(options, "ServerSideApply=false");
}

Error *diff_compare(Differ *differ, const json_t *target, const json_t *live, Diff *out)
{
    if (!target || !live) {
        json_auto_t *only = value_share(target ? target : live);
        TRY(normalize(differ, target ? target : live, &only));
        *out = target ? (Diff){true, NULL, value_share(only)} : (Diff){false, value_share(only), NULL};
        return NULL;
    }
    if (!differ->oracle.dry_run || (!differ->server_side_diff && !applies_server_side(differ, target)))
        return compare_locally(differ, target, live, out);
    AUTO(error_drop) Error *err = compare_by_apply(differ, target, live, out);
    if (!err || err->kind == ERR_CANCELLED || differ->server_side_diff)
        return error_wrap(MOVE(err), "server-side diff of %s %s", doc_str(target, "kind"),
                          doc_str(target, "metadata.name"));
    /* Argo CD compares these without the server, so a manifest that it refuses is out of sync, not an error. */
    TRY(compare_locally(differ, target, live, out));
    out->provisional = out->provisional || err->kind != ERR_INVALID;
    return NULL;
}

Error *diff_keep_ignored(Differ *differ, const json_t *target, const json_t *live, json_t **out)
{
    if (!live) {
        *out = json_deep_copy(target);
        return NULL;
    }
    json_auto_t *wanted = value_share(target), *stripped = value_share(live);
    ignore_managers(differ, &wanted, &stripped);
    TRY(ignore_by_rules(differ, target, &wanted));
    TRY(ignore_by_rules(differ, target, &stripped));
    AUTO(schema_drop) Schema *schema = NULL;
    TRY(fetch_schema(differ, doc_str(target, "apiVersion"), &schema));
    json_auto_t *result = restore_ignored(schema_kind(schema, doc_str(target, "kind")), wanted, stripped, live);
    *out = json_deep_copy(result);
    return NULL;
}

uint64_t diff_update_hash(const Settings *settings, const json_t *live)
{
    json_auto_t *object = value_share(live);
    if (settings->ignore_resource_updates)
        error_discard(ignore_fields(settings->ignore_updates, live, NULL, &object));
    return hash_value(object, 0);
}
