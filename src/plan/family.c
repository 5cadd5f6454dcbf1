#include "plan/family.h"

#include "base/fs.h"
#include "io/task.h"
#include "model/app_view.h"

/* Applications that render ever new ones must come to an end. */
enum { MAX_MEMBERS = 100000, MAX_GENERATIONS = 1000 };

typedef VEC(PlanMember *) Members;

typedef struct {
    PlanContext *context;
    Side *side;
    Members waiting; /* found or given, and not known to be anybody's child */
    Members batch;   /* admitted, and yet to be asked for their children */
} Gathering;

static void gathering_drop(Gathering *g)
{
    vec_drop(&g->waiting);
    vec_drop(&g->batch);
}

/* Records a Project or an ApplicationSet. For an Application, returns a member that is yet to be admitted. */
static PlanMember *take_object(Gathering *g, json_t *object, const char *ns)
{
    const char *name = app_name(object), *own = *app_namespace(object) ? app_namespace(object) : ns;
    if (!*name)
        return NULL;
    if (object_is_kind(object, "argoproj.io", "AppProject"))
        json_object_set(g->side->projects, name, object);
    if (object_is_kind(object, "argoproj.io", "ApplicationSet"))
        json_object_set(g->side->sets, arena_printf(g->context->arena, "%s/%s", own, name), object);
    /* Without a destination it is a patch for another file. */
    return object_is_kind(object, "argoproj.io", "Application") && doc_get(object, "spec.destination")
               ? plan_member_new(g->context, g->side, object, ns)
               : NULL;
}

static bool descends_from(const PlanMember *member, const char *key)
{
    for (; member; member = member->parent)
        if (text_is(member->key, key))
            return true;
    return false;
}

static void note_namesake(Gathering *g, const PlanMember *known, const PlanMember *other)
{
    if (!json_equal(doc_get(known->app, "spec"), doc_get(other->app, "spec")))
        plan_not_covered(g->context, known->key,
                         "it is defined twice, and the definition in %s is left out: choose with --applications",
                         other->parent ? other->parent->key
                         : other->file ? other->file
                                       : "the given Applications");
}

/* What a parent renders replaces what was found. */
static void admit(Gathering *g, PlanMember *member)
{
    PlanMember *known = map_get(&g->side->members, member->key);
    if (known && member->parent && descends_from(member->parent, member->key)) {
        known->as_rendered = known->parent ? known->as_rendered : member->as_rendered;
        return;
    }
    if (known && known->parent && !member->parent)
        return;
    if (known && (!member->parent || (known->parent && !text_is(known->parent->key, member->parent->key)))) {
        note_namesake(g, known, member);
        return;
    }
    map_put(&g->side->members, member->key, member);
    vec_push(&g->batch, member);
}

static void survey_waiting(void *user, size_t index)
{
    Gathering *g = user;
    plan_member_survey(g->context, g->waiting.items[index]);
}

static void examine(void *user, size_t index)
{
    Gathering *g = user;
    PlanMember *member = g->batch.items[index];
    if (!member->survey)
        plan_member_survey(g->context, member);
    if (member->survey->may_be_parent)
        plan_member_render(g->context, member);
}

/* With --live, a child keeps the spec that it has in the cluster, overrides included, unless the change edits it. */
static PlanMember *as_in_cluster(Gathering *g, PlanMember *child)
{
    PlanContext *context = g->context;
    const json_t *live = json_object_get(context->live_applications, child->key);
    const PlanMember *before = g->side == &context->head ? map_get(&context->base.members, child->key) : child;
    child->as_rendered = child->app;
    if (!live || !before || !json_equal(before->as_rendered, child->as_rendered))
        return child;
    PlanMember *member = plan_member_new(context, g->side, live, "");
    member->as_rendered = child->as_rendered;
    return member;
}

static void admit_children(Gathering *g, const PlanMember *parent)
{
    for (size_t i = 0; parent->renders && i < json_array_size(parent->sources); i++) {
        Str line;
        for (size_t at = 0; render_result_next(parent->renders[i], &at, &line);) {
            json_auto_t *object = str_contains(line, APP_API_VERSION) ? doc_load(line) : NULL;
            PlanMember *child = take_object(g, object, app_destination_namespace(parent->app));
            if (child) {
                child = as_in_cluster(g, child);
                child->parent = parent;
                admit(g, child);
            }
        }
    }
}

/* readers holds, by path, the member that reads it, or NULL if several do. */
static void add_reader(Map *readers, PlanMember *member)
{
    for (size_t i = 0; member->survey->may_be_parent && i < member->survey->paths.len; i++) {
        const char *path = member->survey->paths.items[i];
        map_put(readers, path, !map_has(readers, path) || map_get(readers, path) == member ? member : NULL);
    }
}

/* Whether anyone but `except`, which may be NULL, reads the file or a directory above it. */
static bool is_read(const Map *readers, const char *file, const PlanMember *except)
{
    AUTO_FREE char *path = text_dup(file);
    while (file) {
        if (map_has(readers, path) && (!except || map_get(readers, path) != except))
            return true;
        if (text_is(path, "."))
            break;
        AUTO_FREE char *below = path;
        path = path_dir(below);
    }
    return false;
}

static Error *follow_children(Gathering *g)
{
    for (int generation = 0; g->batch.len > 0; generation++) {
        if (generation > MAX_GENERATIONS || map_count(&g->side->members) > MAX_MEMBERS)
            return error_new(ERR_TOO_LARGE, "more than %d Applications, or %d generations of them, at %s", MAX_MEMBERS,
                             MAX_GENERATIONS, g->batch.items[0]->key);
        TRY(task_each(g->batch.len, PLAN_TASKS, examine, g));
        AUTO(vec_drop) Members parents = g->batch;
        g->batch = (Members){0};
        for (size_t i = 0; i < parents.len; i++) {
            add_reader(&g->side->inputs, parents.items[i]);
            admit_children(g, parents.items[i]);
        }
    }
    return NULL;
}

/* A file that a parent reads counts only as that parent renders it, which may be under another name or not at all. So
 * parents go first, from the top. */
static void admit_roots(Gathering *g)
{
    size_t kept = 0;
    PlanMember *any_parent = NULL;
    AUTO(map_drop) Map readers = {0};
    for (size_t i = 0; i < g->waiting.len; i++) {
        PlanMember *member = g->waiting.items[i];
        if (is_read(&g->side->inputs, member->file, NULL))
            continue;
        g->waiting.items[kept++] = member;
        add_reader(&readers, member);
    }
    g->waiting.len = kept;
    Members rest = {0};
    for (size_t i = 0; i < g->waiting.len; i++) {
        PlanMember *member = g->waiting.items[i];
        any_parent = !any_parent && member->survey->may_be_parent ? member : any_parent;
        if (member->survey->may_be_parent && !is_read(&readers, member->file, member))
            admit(g, member);
        else
            vec_push(&rest, member);
    }
    bool found_top = rest.len < g->waiting.len;
    vec_drop(&g->waiting);
    for (size_t i = 0; i < rest.len; i++) {
        if (!found_top && (!any_parent || rest.items[i] == any_parent))
            admit(g, rest.items[i]);
        else
            vec_push(&g->waiting, rest.items[i]);
    }
    vec_drop(&rest);
}

static void add_waiting(Gathering *g, json_t *object, const char *file)
{
    PlanMember *member = take_object(g, object, g->context->in.argocd_namespace);
    const PlanMember *before = member ? map_get(&g->context->base.members, member->key) : NULL;
    /* Whether a child lives on is its parent's to say. */
    if (!member || (before && before->parent))
        return;
    member->file = file;
    vec_push(&g->waiting, member);
}

/* Whether an Application that the head does not define stays as it is, since nothing that is known removes it. */
static bool lives_on(const PlanContext *context, const PlanMember *before)
{
    if (!before->parent)
        return false;
    const PlanMember *parent = map_get(&context->head.members, before->parent->key);
    return parent ? parent->error || parent->unknown
                  : !plan_member_cascades(before->parent) && !lives_on(context, before->parent);
}

static void carry_over(Gathering *g)
{
    PlanContext *context = g->context;
    for (MapIter it = map_iter(&context->base.members); map_next(&it);) {
        const PlanMember *before = it.value;
        const json_t *file = before->file ? json_object_get(context->head.files, before->file) : NULL;
        if (map_has(&context->head.members, it.key) || !(doc_get(file, "error") || lives_on(context, before)))
            continue;
        PlanMember *member = plan_member_new(context, g->side, before->app, "");
        if (doc_get(file, "error"))
            member->error = arena_printf(context->arena, "%s: %s", before->file, doc_str(file, "error"));
        admit(g, member);
    }
}

static Error *gather_side(PlanContext *context, Side *side)
{
    AUTO(gathering_drop) Gathering g = {context, side};
    side->projects = arena_json_take(context->arena, json_object());
    side->sets = arena_json_take(context->arena, json_object());
    const char *path = NULL;
    json_t *file = NULL;
    json_object_foreach(side->files, path, file)
        DOC_EACH(object, doc_get(file, "objects"))
            if (doc_bool(file, "listed") || doc_is(object, "kind", "AppProject"))
                add_waiting(&g, object, path);
    DOC_EACH(object, side->given)
        add_waiting(&g, object, NULL);
    TRY(task_each(g.waiting.len, PLAN_TASKS, survey_waiting, &g));
    while (g.waiting.len > 0) {
        admit_roots(&g);
        TRY(follow_children(&g));
    }
    for (bool grew = side == &context->head; grew;) {
        carry_over(&g);
        grew = g.batch.len > 0;
        TRY(follow_children(&g));
    }
    return NULL;
}

static bool has_given_applications(const PlanContext *context, const json_t *set)
{
    DOC_EACH(object, context->head.given)
        DOC_EACH(owner, doc_get(object, "metadata.ownerReferences"))
            if (doc_is(owner, "kind", "ApplicationSet") && doc_is(owner, "name", app_name(set)))
                return true;
    return false;
}

static void note_sets(PlanContext *context, json_t *sets)
{
    const char *key = NULL;
    json_t *set = NULL;
    json_object_foreach(sets, key, set) {
        const char *name = arena_printf(context->arena, "ApplicationSet %s", key);
        AUTO_FREE char *generators = doc_dump(doc_get(set, "spec.generators"));
        if (!json_equal(doc_get(json_object_get(context->base.sets, key), "spec"),
                        doc_get(json_object_get(context->head.sets, key), "spec")))
            plan_not_covered(context, name, "it changes, and is not expanded");
        else if (!has_given_applications(context, set))
            plan_not_covered(context, name, "it is not expanded: pass its Applications with --applications, or --live");
        else if (strstr(generators, "\"git\":"))
            plan_not_covered(context, name, "its Git generator may add, change or remove Applications");
    }
}

/* A root that manages itself is planned with the spec that it was found or given with. */
static void note_self_edit(PlanContext *context, const PlanMember *after)
{
    const PlanMember *before = map_get(&context->base.members, after->key);
    const json_t *spec = doc_get(after->as_rendered, "spec");
    if (spec && before && !after->parent && !json_equal(spec, doc_get(before->as_rendered, "spec")) &&
        json_equal(doc_get(after->app, "spec"), doc_get(before->app, "spec")))
        plan_not_covered(context, after->key, "it changes its own spec, and what the new one renders is left out");
}

static void note_gaps(PlanContext *context)
{
    note_sets(context, context->head.sets);
    note_sets(context, context->base.sets);
    const char *path = NULL;
    json_t *file = NULL;
    json_object_foreach(context->head.files, path, file) {
        if (!doc_bool(file, "listed") || is_read(&context->head.inputs, path, NULL))
            continue;
        if (doc_bool(file, "template"))
            plan_not_covered(context, path, "it is a template of Applications that no known Application renders");
        else if (doc_get(file, "error"))
            plan_not_covered(context, path, "it cannot be read: %s", doc_str(file, "error"));
    }
    bool any_follows = false;
    const Side *sides[] = {&context->head, &context->base};
    for (size_t i = 0; i < COUNT(sides); i++) {
        for (MapIter it = map_iter(&sides[i]->members); map_next(&it);) {
            const PlanMember *member = it.value;
            if (member->side == &context->head)
                note_self_edit(context, member);
            any_follows |= member->survey->follows;
            if (member->unknown || (member->error && member->survey->may_be_parent))
                plan_not_covered(context, it.key, "any Applications that it renders are unknown: %s",
                                 member->unknown ? member->unknown : member->error);
        }
    }
    if (!any_follows)
        plan_not_covered(context, "this checkout",
                         "none of the %zu known Applications follows its branch %s: see --applications, --repo-url and "
                         "--branch",
                         map_count(&context->head.members), context->in.copy->branch);
}

Error *family_gather(PlanContext *context)
{
    TRY(gather_side(context, &context->base));
    TRY(gather_side(context, &context->head));
    note_gaps(context);
    return NULL;
}
