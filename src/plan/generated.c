#include "plan/generated.h"

#include "base/clock.h"
#include "base/redact.h"
#include "io/task.h"
#include "sync/generated.h"

static json_t *find_at_base(void *user, const json_t *manifest, const char *name_prefix)
{
    const PlanMember *before = user;
    for (size_t i = 0; before && before->renders && i < json_array_size(before->sources); i++) {
        Str line;
        for (size_t at = 0; render_result_next(before->renders[i], &at, &line);) {
            json_auto_t *object = str_contains(line, doc_str(manifest, "kind")) ? doc_load(line) : NULL;
            const char *name = doc_str(object, "metadata.name");
            if (object && doc_is(object, "kind", doc_str(manifest, "kind")) &&
                text_is(doc_str(object, "metadata.namespace"), doc_str(manifest, "metadata.namespace")) &&
                (name_prefix ? text_starts(name, name_prefix) : doc_is(manifest, "metadata.name", name)))
                return MOVE(object);
        }
    }
    return NULL;
}

static Error *render_again(PlanContext *context, const PlanMember *member, size_t source, json_t **fields)
{
    ManifestSource *renderer = renderer_source(context->in.renderer);
    RenderRequest trial = member->requests[source];
    trial.revision = member->renders[source]->revision;
    trial.no_cache = trial.trial = true;
    AUTO(render_result_drop) RenderResult *second = NULL;
    TRY(renderer->generate(renderer, &trial, &second));
    json_decref(*fields);
    *fields = generated_find(buf_view(&member->renders[source]->manifests), buf_view(&second->manifests));
    return NULL;
}

/* A value made from the time is equal in two renders of one second. It can pass for a change only if the base is from
 * an earlier second, and then the base shows whether it is worth waiting for the next. */
static Error *find_fields(PlanContext *context, const Change *change, size_t source, const RenderResult *base,
                          json_t **fields)
{
    if (!context->in.cluster) {
        TRY(render_again(context, change->after, source, fields));
        json_auto_t *at_base = NULL;
        if (base && base->source_type == change->after->renders[source]->source_type &&
            (base->cached || change->before->rendered_s < clock_wall_s()))
            error_discard(render_again(context, change->before, source, &at_base));
        if (json_array_size(at_base) == 0)
            return NULL;
    }
    TRY(task_sleep(SECOND_MS - clock_wall_ms() % SECOND_MS + 1));
    return render_again(context, change->after, source, fields);
}

static Error *settle_source(PlanContext *context, Change *change, size_t source, json_t *fields)
{
    const PlanMember *before = change->before;
    const RenderResult *base =
        before && before->renders && source < json_array_size(before->sources) ? before->renders[source] : NULL;
    RenderResult *render = change->after->renders[source];
    if ((render->source_type != SOURCE_HELM && render->source_type != SOURCE_PLUGIN) ||
        (!context->in.cluster && base && str_eq(buf_view(&base->manifests), buf_view(&render->manifests))))
        return NULL;
    json_auto_t *found = NULL;
    TRY(find_fields(context, change, source, base, &found));
    if (json_array_size(found) == 0)
        return NULL;
    json_array_extend(fields, found);
    Buf settled = {0};
    generated_keep(buf_view(&render->manifests), fields, find_at_base, change->before, &settled);
    buf_drop(&render->manifests);
    render->manifests = settled;
    AUTO(strlist_drop) StrList names = generated_describe(fields);
    for (size_t i = 0; i < names.len; i++)
        plan_warn(context, "generated", change->key, "%s", names.items[i]);
    return NULL;
}

void generated_settle(PlanContext *context, Change *change)
{
    PlanMember *after = change->after;
    if (!after || !after->renders)
        return;
    after->generated = arena_json_take(context->arena, json_array());
    for (size_t i = 0; i < json_array_size(after->sources) && !after->error; i++) {
        json_t *fields = json_array();
        json_array_append_new(after->generated, fields);
        AUTO(error_drop) Error *err = settle_source(context, change, i, fields);
        AUTO_FREE char *cause = err ? redact_quoted_input(str_of(err->message)) : NULL;
        if (cause)
            after->error = arena_printf(context->arena, "a second render failed: %s", cause);
    }
}
