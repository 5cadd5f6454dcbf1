#include "diff/differ.h"

#include <stdlib.h>

#include "base/doc.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/fields.h"
#include "diff/ignore.h"
#include "diff/restore.h"
#include "diff/value.h"
#include "model/app.h"

#define SYNC_OPTIONS_ANNOTATION "argocd.argoproj.io/sync-options"

Differ *differ_new(const Settings *settings, const json_t *application, bool server_side, const DiffLookups *lookups)
{
    const char *options = doc_annotation(application, COMPARE_OPTIONS_ANNOTATION);
    Differ *differ = NEW(Differ);
    differ->settings = settings_ref(settings);
    differ->lookups = lookups ? *lookups : (DiffLookups){0};
    differ->rules = json_array();
    DOC_EACH(rule, doc_get(application, "spec.ignoreDifferences"))
        json_array_append_new(differ->rules, json_deep_copy(rule));
    json_array_extend(differ->rules, (json_t *)settings->ignore_differences);
    differ->server_side_diff = (server_side || text_list_has(options, "ServerSideDiff=true")) &&
                               !text_list_has(options, "ServerSideDiff=false");
    differ->include_webhooks = text_list_has(options, "IncludeMutationWebhook=true");
    differ->server_side_apply =
        doc_array_has(doc_get(application, "spec.syncPolicy.syncOptions"), "ServerSideApply=true");
    unsigned modes = differ->server_side_diff + 2U * differ->server_side_apply + 4U * differ->include_webhooks;
    differ->hash = value_hash(differ->rules, settings->index_hash + modes);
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

uint64_t differ_hash(const Differ *differ)
{
    return differ->hash;
}

bool differ_applies_server_side(const Differ *differ, const json_t *target)
{
    const char *options = doc_annotation(target, SYNC_OPTIONS_ANNOTATION);
    return (differ->server_side_apply || text_list_has(options, "ServerSideApply=true")) &&
           !text_list_has(options, "ServerSideApply=false");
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

bool differ_needs_managed_fields(const Differ *differ, const json_t *target, bool has_last_applied)
{
    json_auto_t *managers = trusted_managers(differ, target);
    return !has_last_applied || differ_applies_server_side(differ, target) || json_array_size(managers) > 0;
}

bool differ_ignores_status(const Differ *differ, const json_t *object)
{
    bool ignored = false;
    DOC_EACH(rule, differ->rules) {
        if (!ignore_rule_covers(rule, object))
            continue;
        /* A program may choose what to ignore by the status. */
        if (json_array_size(doc_get(rule, "jqPathExpressions")) > 0)
            return false;
        ignored = ignored || doc_array_has(doc_get(rule, "jsonPointers"), "/status");
    }
    return ignored;
}

void differ_ignore_managers(const Differ *differ, json_t **target, json_t **live)
{
    json_auto_t *managers = trusted_managers(differ, *target);
    if (json_array_size(managers) > 0)
        fields_ignore_managers(managers, target, live);
}

static Error *ignore_by_rules(Differ *differ, const json_t *subject, json_t **object)
{
    if (differ->exhausted)
        return error_copy(differ->exhausted);
    Error *err = ignore_fields(differ->rules, subject, differ->lookups.jq, object);
    if (!differ->exhausted && (error_is(err, ERR_TIMEOUT) || error_is(err, ERR_TOO_LARGE)))
        differ->exhausted = error_copy(err);
    return err;
}

Error *differ_normalize(Differ *differ, const json_t *subject, json_t **object)
{
    if (!*object)
        return NULL;
    canonical_object(object, differ->settings->ignore_aggregated_roles);
    return ignore_by_rules(differ, subject, object);
}

/* An object that was tracked by label is not out of sync merely because the method has changed. A chart may set that
 * label too, so an annotation that is there stands: it may name another Application. */
static void migrate_tracking(const Tracking *tracking, const json_t *target, json_t **live)
{
    const char *id = doc_annotation(target, TRACKING_ID_ANNOTATION);
    if (tracking->method == TRACK_LABEL || !id || text_empty(doc_label(*live, tracking->label_key)))
        return;
    if (text_empty(doc_annotation(*live, TRACKING_ID_ANNOTATION)))
        value_set_annotation_take(live, TRACKING_ID_ANNOTATION, json_string(id));
    if (text_empty(doc_label(target, tracking->label_key)))
        value_remove_mark(live, "labels", tracking->label_key);
}

Error *differ_schema(const Differ *differ, const char *api_version, Schema **out)
{
    if (!differ->lookups.schema || !schema_is_wanted(api_version))
        return NULL;
    return differ->lookups.schema(differ->lookups.user, api_version, out);
}

void sides_drop(Sides *sides)
{
    json_decref(sides->original);
    json_decref(sides->target);
    json_decref(sides->live);
    *sides = (Sides){0};
}

static void strip_placement(json_t **manifest)
{
    value_remove_metadata(manifest, "namespace");
    value_remove_mark(manifest, "annotations", LAST_APPLIED_ANNOTATION);
    if (doc_is_empty(doc_get(*manifest, "metadata.annotations")))
        value_remove_metadata(manifest, "annotations");
}

Error *sides_prepare(Differ *differ, const json_t *original, const json_t *target, const json_t *live, Sides *out)
{
    *out = (Sides){value_share(original), value_share(target), value_share(live)};
    migrate_tracking(&differ->settings->tracking, target, &out->live);
    differ_ignore_managers(differ, &out->target, &out->live);
    bool applied_as_is = value_equal(out->original, out->target);
    TRY(differ_normalize(differ, target, &out->target));
    TRY(differ_normalize(differ, target, &out->live));
    strip_placement(&out->target);
    if (applied_as_is) {
        value_replace_take(&out->original, value_share(out->target));
        return NULL;
    }
    TRY(differ_normalize(differ, target, &out->original));
    strip_placement(&out->original);
    return NULL;
}

Error *sides_respell(const Differ *differ, const json_t *subject, const SchemaNode *type, Sides *sides)
{
    Str group = object_api_group(subject);
    AUTO_FREE char *key = text_printf(STR_FMT "%s%s", STR_ARG(group), group.len ? "/" : "", doc_str(subject, "kind"));
    const json_t *known = json_object_get(differ->settings->known_type_fields, key);
    AUTO(schema_drop) Schema *core = NULL;
    if (known)
        TRY(differ_schema(differ, "v1", &core));
    json_t **places[] = {&sides->original, &sides->target, &sides->live};
    for (size_t i = 0; i < COUNT(places); i++) {
        value_replace_take(places[i], canonical_value(type, *places[i]));
        value_replace_take(places[i], canonical_known_fields(core, known, *places[i]));
    }
    return NULL;
}

Error *diff_keep_ignored(Differ *differ, const json_t *target, const json_t *live, json_t **out)
{
    json_auto_t *whole = canonical_data(target), *wanted = value_share(whole), *stripped = value_share(live);
    differ_ignore_managers(differ, &wanted, &stripped);
    TRY(ignore_by_rules(differ, target, &wanted));
    TRY(ignore_by_rules(differ, target, &stripped));
    AUTO(schema_drop) Schema *schema = NULL;
    TRY(differ_schema(differ, doc_str(target, "apiVersion"), &schema));
    *out = restore_ignored(schema_kind(schema, doc_str(target, "kind")), (Filtered){whole, wanted},
                           (Filtered){live, stripped});
    return NULL;
}

uint64_t diff_update_hash(const Settings *settings, const json_t *live)
{
    json_auto_t *object = value_share(live);
    if (settings->ignore_resource_updates)
        error_discard(ignore_fields(settings->ignore_updates, live, NULL, &object));
    return value_hash(object, 0);
}
