#include "sync/plan.h"

#include <ctype.h>

#include "base/doc.h"
#include "base/map.h"
#include "sync/order.h"
#include "sync/result.h"

enum { SHORT_REVISION = 7, SYNC_PHASE_COUNT = 4 };

Str object_group(const json_t *object)
{
    Str group, version;
    return str_cut(str_of(doc_str(object, "apiVersion")), '/', &group, &version) ? group : STR("");
}

bool object_is_crd(const json_t *object)
{
    return doc_is(object, "kind", "CustomResourceDefinition") && str_is(object_group(object), "apiextensions.k8s.io");
}

const char *object_version(const json_t *object)
{
    const char *api_version = doc_str(object, "apiVersion"), *slash = strchr(api_version, '/');
    return slash ? slash + 1 : api_version;
}

json_t *object_with_own_metadata(Arena *arena, const json_t *object)
{
    json_t *copy = arena_json_take(arena, json_copy((json_t *)object)), *metadata = doc_get(object, "metadata");
    json_object_set_new(copy, "metadata", json_is_object(metadata) ? json_copy(metadata) : json_object());
    return copy;
}

static SyncTask *add_task(SyncPlan *plan, HookType phase, json_t *target, json_t *live)
{
    const json_t *object = target ? target : live;
    SyncTask *task = ARENA_NEW(plan->arena, SyncTask, 1);
    *task = (SyncTask){.target = target,
                       .live = live,
                       .group = arena_copy(plan->arena, object_group(object)),
                       .version = object_version(object),
                       .kind = doc_str(object, "kind"),
                       .ns = doc_str(object, "metadata.namespace"),
                       .name = doc_str(object, "metadata.name"),
                       .phase = phase,
                       .wave = sync_wave(object),
                       .modified = true};
    /* Argo CD files the result of a cluster-scoped target under the destination namespace. */
    if (target && !*task->ns)
        task->ns = plan->ns;
    plan->tasks.items[plan->tasks.count++] = task;
    return task;
}

static char *selection_key(Str group, const char *kind, const char *ns, const char *name)
{
    return text_printf(STR_FMT "/%s/%s/%s", STR_ARG(group), kind, ns, name);
}

static Map selection_of(const json_t *entries)
{
    Map selection = {0};
    DOC_EACH(entry, entries) {
        AUTO_FREE char *key = selection_key(str_of(doc_str(entry, "group")), doc_str(entry, "kind"),
                                            doc_str(entry, "namespace"), doc_str(entry, "name"));
        map_put(&selection, key, NULL);
    }
    return selection;
}

/* An empty selection takes everything, and an entry without a namespace takes the name in any. */
static bool is_selected(const Map *selection, const json_t *object)
{
    if (map_count(selection) == 0)
        return true;
    const char *kind = doc_str(object, "kind"), *name = doc_str(object, "metadata.name");
    AUTO_FREE char *here = selection_key(object_group(object), kind, doc_str(object, "metadata.namespace"), name);
    AUTO_FREE char *anywhere = selection_key(object_group(object), kind, "", name);
    return map_has(selection, here) || map_has(selection, anywhere);
}

static void add_resources(SyncPlan *plan, const SyncInput *in)
{
    AUTO(map_drop) Map selection = selection_of(plan->request.selection);
    for (size_t i = 0; i < in->pair_count; i++) {
        const SyncPair *pair = &in->pairs[i];
        const json_t *object = pair->target ? pair->target : pair->live;
        if (!object || hook_is(object) || hook_is_skipped(object) || !is_selected(&selection, object))
            continue;
        SyncTask *task = add_task(plan, HOOK_SYNC, pair->target, pair->live);
        task->modified = pair->modified || !pair->live;
        task->deletion = pair->deletion;
    }
}

static json_t *find_live(const SyncInput *in, const SyncTask *task)
{
    for (size_t i = 0; i < in->pair_count; i++) {
        json_t *live = in->pairs[i].live;
        const char *ns = doc_str(live, "metadata.namespace");
        if (live && doc_is(live, "metadata.name", task->name) && doc_is(live, "kind", task->kind) &&
            str_is(object_group(live), task->group) && (!*ns || text_is(ns, task->ns)))
            return live;
    }
    return NULL;
}

/* The name follows from the operation alone, so whoever resumes it finds the same hook. */
static void name_hook(const SyncPlan *plan, json_t *hook, HookType phase)
{
    const char *prefix = doc_str(hook, "metadata.generateName");
    AUTO_FREE char *name =
        text_printf("%s%.*s-%s-%lld", prefix, SHORT_REVISION, doc_str(plan->state, "syncResult.revision"),
                    hook_type_name(phase), (long long)operation_started_s(plan->state));
    for (char *c = name + strlen(prefix); *c; c++)
        *c = (char)tolower((unsigned char)*c);
    doc_set_str(hook, "metadata.name", name);
}

static void add_hook(SyncPlan *plan, const SyncInput *in, json_t *manifest, HookType phase)
{
    json_t *hook = object_with_own_metadata(plan->arena, manifest), *finalizers = json_array();
    if (!*doc_str(hook, "metadata.name"))
        name_hook(plan, hook, phase);
    json_array_extend(finalizers, doc_get(hook, "metadata.finalizers"));
    if (!doc_array_has(finalizers, HOOK_FINALIZER))
        json_array_append_new(finalizers, json_string(HOOK_FINALIZER));
    doc_set_take(hook, "metadata.finalizers", finalizers);
    SyncTask *task = add_task(plan, phase, hook, NULL);
    task->is_hook = true;
    task->live = find_live(in, task);
}

static void add_hooks(SyncPlan *plan, const SyncInput *in)
{
    if (plan->request.skips_hooks || plan->request.selection)
        return;
    DOC_EACH(hook, in->hooks)
        for (unsigned phase = HOOK_PRE_SYNC; phase <= HOOK_SYNC_FAIL; phase <<= 1)
            if (hook_types(hook) & phase)
                add_hook(plan, in, hook, phase);
}

static bool has_namespace_target(const SyncPlan *plan, const SyncInput *in)
{
    for (size_t i = 0; i < in->pair_count; i++) {
        const json_t *target = in->pairs[i].target;
        if (doc_is(target, "kind", "Namespace") && doc_is(target, "apiVersion", "v1") &&
            doc_is(target, "metadata.name", plan->ns))
            return true;
    }
    return false;
}

json_t *implied_namespace(Arena *arena, const json_t *app)
{
    const json_t *managed = doc_get(app, "spec.syncPolicy.managedNamespaceMetadata");
    json_t *target = json_pack("{s:s,s:s,s:{s:s}}", "apiVersion", "v1", "kind", "Namespace", "metadata", "name",
                               doc_str(app, "spec.destination.namespace"));
    if (managed) {
        doc_set_copy(target, "metadata.labels", doc_get(managed, "labels"));
        doc_set_copy(target, "metadata.annotations", doc_get(managed, "annotations"));
        json_object_set_new(doc_ensure(target, "metadata.annotations"), "argocd.argoproj.io/sync-options",
                            json_string("ServerSideApply=true"));
    }
    return arena_json_take(arena, target);
}

static void add_namespace(SyncPlan *plan, const SyncInput *in)
{
    const json_t *managed = doc_get(in->app, "spec.syncPolicy.managedNamespaceMetadata");
    if (!plan->request.options.create_namespace || !*plan->ns || (in->live_namespace && !managed) ||
        has_namespace_target(plan, in))
        return;
    json_t *target = implied_namespace(plan->arena, in->app);
    /* Argo CD sends these, and they show in the last-applied annotation. */
    doc_ensure(target, "spec");
    doc_ensure(target, "status");
    SyncTask *task = add_task(plan, HOOK_PRE_SYNC, target, in->live_namespace);
    task->ns = "";
    task->is_implied = true;
}

static bool is_definition(const SyncPlan *plan, const SyncTask *task)
{
    (void)plan;
    return object_is_crd(task->target);
}

SyncPlan *sync_plan(Arena *arena, const SyncInput *in)
{
    SyncPlan *plan = ARENA_NEW(arena, SyncPlan, 1);
    size_t most = in->pair_count + SYNC_PHASE_COUNT * json_array_size(in->hooks) + 1;
    *plan = (SyncPlan){.arena = arena,
                       .state = in->state,
                       .request = operation_request(in->state),
                       .ns = arena_text(arena, doc_str(in->app, "spec.destination.namespace")),
                       .tasks.items = ARENA_NEW(arena, SyncTask *, most)};
    add_resources(plan, in);
    add_hooks(plan, in);
    add_namespace(plan, in);
    sync_order(plan);
    plan->definitions = sync_select(plan, plan->tasks, is_definition);
    sync_load_results(plan);
    return plan;
}

SyncTasks sync_select(const SyncPlan *plan, SyncTasks from, TaskTest *test)
{
    SyncTasks chosen = {.items = ARENA_NEW(plan->arena, SyncTask *, from.count)};
    for (size_t i = 0; i < from.count; i++)
        if (test(plan, from.items[i]))
            chosen.items[chosen.count++] = from.items[i];
    return chosen;
}

bool sync_any(const SyncPlan *plan, SyncTasks from, TaskTest *test)
{
    for (size_t i = 0; i < from.count; i++)
        if (test(plan, from.items[i]))
            return true;
    return false;
}

bool sync_defines_kind(const SyncPlan *plan, const SyncTask *task)
{
    for (size_t i = 0; i < plan->definitions.count; i++) {
        const json_t *target = plan->definitions.items[i]->target;
        if (doc_is(target, "spec.group", task->group) && doc_is(target, "spec.names.kind", task->kind))
            return true;
    }
    return false;
}

bool sync_same_object(const SyncTask *a, const SyncTask *b)
{
    return text_is(a->name, b->name) && text_is(a->kind, b->kind) && text_is(a->group, b->group) &&
           text_is(a->ns, b->ns);
}
