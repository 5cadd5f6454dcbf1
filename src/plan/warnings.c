#include "plan/warnings.h"

#include "model/app_view.h"
#include "sync/hook.h"

static void warn_of_deletion(PlanContext *context, const Change *change, const Pair *pair, const char *label)
{
    bool holds_data =
        text_list_has("Namespace,PersistentVolumeClaim,PersistentVolume,CustomResourceDefinition", pair->kind);
    if (pair->kept)
        plan_warn(context, "kept", change->key, "%s: %s", label, pair->kept);
    else if (pair->held)
        plan_warn(context, "held", change->key, "%s: %s", label, pair->held);
    if (!pair->kept && (holds_data || !pair->held))
        plan_warn(context, holds_data ? "data" : "delete", change->key, "%s", label);
}

/* Whether the object has a field that the sync makes up anew, anywhere or in its Pod template. */
static bool has_generated(const Change *change, const Pair *pair, bool in_template)
{
    DOC_EACH(fields, change->after ? change->after->generated : NULL) {
        DOC_EACH(field, fields) {
            const json_t *path = doc_get(field, "path");
            if (doc_is(field, "kind", pair->kind) && doc_is(field, "name", pair->name) &&
                (!in_template || doc_is(json_array_get(path, 1), "", "template")))
                return true;
        }
    }
    return false;
}

static bool restarts_pods(const Change *change, const Pair *pair)
{
    bool rolls = (text_is(pair->group, "apps") && text_list_has("Deployment,StatefulSet,DaemonSet", pair->kind)) ||
                 (text_is(pair->group, "argoproj.io") && text_is(pair->kind, "Rollout"));
    if (!rolls || !pair->before || doc_is(pair->after, "spec.updateStrategy.type", "OnDelete"))
        return false;
    return has_generated(change, pair, true) ||
           (pair->differs &&
            !doc_equal_ignoring_empty(doc_get(pair->before, "spec.template"), doc_get(pair->after, "spec.template")));
}

static void warn_of_hooks(PlanContext *context, const Change *change)
{
    unsigned due = change->after ? HOOK_PRE_SYNC | HOOK_SYNC | HOOK_POST_SYNC : HOOK_PRE_DELETE | HOOK_POST_DELETE;
    for (size_t i = 0; i < change->hooks.len; i++) {
        const Pair *hook = &change->hooks.items[i];
        unsigned types = hook_types(change->after ? hook->after : hook->before) & due;
        for (unsigned type = 1; type <= types; type <<= 1)
            if (types & type)
                plan_warn(context, "hook", change->key, "%s (%s)", pair_label(context->arena, hook),
                          hook_type_name((HookType)type));
    }
}

static void check_objects(PlanContext *context, const json_t *project, const Change *change, const Pairs *pairs)
{
    ProjectCluster cluster = plan_destination(context, change->after->app);
    for (size_t i = 0; i < pairs->len; i++) {
        const Pair *pair = &pairs->items[i];
        const char *what = NULL;
        if (pair->after && !project_permits_kind(project, pair->group, pair->kind, pair->name, *pair->ns))
            what = "kind";
        else if (pair->after && *pair->ns && !project_permits_destination(project, &cluster, pair->ns))
            what = "namespace";
        if (what)
            plan_warn(context, "refused", change->key, "%s: its %s is not permitted in project %s",
                      pair_label(context->arena, pair), what, app_project(change->after->app));
    }
}

static void check_project(PlanContext *context, Change *change)
{
    const json_t *app = change->after->app, *project = plan_project(context, &context->head, app_project(app));
    size_t known = json_array_size(context->warnings);
    ProjectCluster cluster = plan_destination(context, app);
    if (project) {
        DOC_EACH(message, arena_json_take(context->arena, project_check_app(project, app, &cluster)))
            plan_warn(context, "refused", change->key, "%s", doc_str(message, ""));
        check_objects(context, project, change, &change->objects);
        check_objects(context, project, change, &change->hooks);
    } else if (!json_object_get(context->head.projects, app_project(app)) &&
               (context->in.cluster || json_object_get(context->base.projects, app_project(app)))) {
        plan_warn(context, "refused", change->key, "project %s does not exist", app_project(app));
    }
    change->is_refused = json_array_size(context->warnings) > known;
}

void warnings_add(PlanContext *context, Change *change)
{
    bool syncs = !change->after;
    for (size_t i = 0; i < change->objects.len; i++) {
        const Pair *pair = &change->objects.items[i];
        const char *label = pair_label(context->arena, pair);
        syncs |= (pair_action(pair) && !pair->kept) || has_generated(change, pair, false);
        if (text_is(pair_action(pair), "prune"))
            warn_of_deletion(context, change, pair, label);
        if (pair->moved_from)
            plan_warn(context, "move", change->key, "%s, from %s", label, pair->moved_from);
        if (pair->after && restarts_pods(change, pair))
            plan_warn(context, "restart", change->key, "%s", label);
    }
    if (syncs)
        warn_of_hooks(context, change);
    if (change->after)
        check_project(context, change);
}
