#include "plan/forecast.h"

#include "model/app.h"
#include "plan/catalog.h"
#include "plan/deletions.h"
#include "plan/describe.h"
#include "plan/family.h"
#include "plan/live.h"
#include "plan/pairs.h"
#include "plan/rehearsal.h"
#include "plan/warnings.h"

static void context_drop(PlanContext *context)
{
    side_drop(&context->base);
    side_drop(&context->head);
}

static bool may_differ(const PlanContext *context, const PlanMember *before, const PlanMember *after)
{
    if (!before || !text_is(before->survey->key.hex, after->survey->key.hex) || (after->error && !before->error))
        return true;
    const json_t *was = json_object_get(context->base.projects, app_project(after->app));
    const json_t *is = json_object_get(context->head.projects, app_project(after->app));
    return (was || is) && !json_equal(doc_get(was, "spec"), doc_get(is, "spec"));
}

static int by_key(const void *left, const void *right)
{
    return strcmp(((const Change *)left)->key, ((const Change *)right)->key);
}

static ChangeList find_changes(const PlanContext *context)
{
    ChangeList changes = {0};
    for (MapIter it = map_iter(&context->head.members); map_next(&it);) {
        PlanMember *before = map_get(&context->base.members, it.key), *after = it.value;
        if (may_differ(context, before, after))
            vec_push(&changes, (Change){after->key, before, after});
    }
    for (MapIter it = map_iter(&context->base.members); map_next(&it);)
        if (!map_has(&context->head.members, it.key))
            vec_push(&changes, (Change){((PlanMember *)it.value)->key, it.value});
    mem_sort(changes.items, changes.len, sizeof(Change), by_key);
    return changes;
}

static int by_name(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static int by_application(const json_t *a, const json_t *b)
{
    int order = strcmp(doc_str(a, "application"), doc_str(b, "application"));
    return order ? order : strcmp(doc_str(a, "message"), doc_str(b, "message"));
}

Error *forecast_make(const PlanInput *in, json_t **out)
{
    AUTO(arena_drop) Arena arena = {0};
    AUTO(context_drop)
    PlanContext context = {&arena, *in, {in->copy->base}, {in->copy->head}};
    json_t **lists[] = {&context.secrets, &context.clusters, &context.not_covered, &context.warnings};
    for (size_t i = 0; i < COUNT(lists); i++)
        *lists[i] = arena_json_take(&arena, json_array());
    in->on_step(in->user, "Finding the Applications and their inputs");
    TRY(catalog_load(&context));
    TRY(family_gather(&context));
    AUTO(change_list_drop) ChangeList changes = find_changes(&context);
    in->on_step(in->user, arena_printf(&arena, "Rendering %zu of %zu Applications", changes.len,
                                       MAX(changes.len, map_count(&context.head.members))));
    TRY(pairs_make(&context, &changes));
    if (in->cluster) {
        in->on_step(in->user, "Comparing with the cluster");
        TRY(plan_live_compare(&context, &changes));
    }
    deletions_judge(&context, &changes);

    json_t *applications = json_array();
    for (size_t i = 0; i < changes.len; i++) {
        if (changes.items[i].is_live) {
            rehearse_prunes(&context, &changes.items[i]);
            rehearsal_conclude(&context, &changes.items[i]);
        }
        warnings_add(&context, &changes.items[i]);
        json_t *entry = describe_change(&context, &changes.items[i]);
        if (entry)
            json_array_append_new(applications, entry);
    }
    doc_array_sort(context.not_covered, by_name);
    doc_array_sort(context.warnings, by_application);
    *out = json_pack("{s:o,s:O,s:O*}", "applications", applications, "notCovered", context.not_covered, "warnings",
                     json_array_size(context.warnings) > 0 ? context.warnings : NULL);
    return NULL;
}

void forecast_strip(json_t *plan)
{
    DOC_EACH(application, doc_get(plan, "applications")) {
        DOC_EACH(resource, doc_get(application, "resources"))
            doc_remove(resource, "likeness");
        DOC_EACH(hook, doc_get(application, "hooks"))
            doc_remove(hook, "likeness");
    }
}
