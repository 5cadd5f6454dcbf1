#include "plan/deletions.h"

#include "base/fs.h"
#include "model/app_view.h"
#include "sync/damage.h"
#include "sync/deletion.h"
#include "sync/plan.h"

/* YAML and JSON, however their extension is spelt. */
#define MANIFESTS "*.[yYjJ]*"

typedef struct {
    PlanContext *context;
    ChangeList *changes;
    Map wanted;  /* of Change, by the id of an object that it wants */
    Map by_key;  /* of Change */
    Map removed; /* of Pair: the Applications that a parent deletes, by key */
} Judge;

static void judge_drop(Judge *j)
{
    map_drop(&j->wanted);
    map_drop(&j->by_key);
    map_drop(&j->removed);
}

static void find_moves(Judge *j)
{
    AUTO(map_drop) Map had = {0};
    AUTO(map_drop) Map had_by = {0};
    for (size_t c = 0; c < j->changes->len; c++) {
        Change *change = &j->changes->items[c];
        map_put(&j->by_key, change->key, change);
        for (size_t i = 0; i < change->objects.len; i++) {
            Pair *pair = &change->objects.items[i];
            map_put(pair->after ? &j->wanted : &had_by, pair->id, change);
            if (!pair->after)
                map_put(&had, pair->id, pair);
        }
    }
    for (size_t c = 0; c < j->changes->len; c++) {
        Change *change = &j->changes->items[c];
        for (size_t i = 0; i < change->objects.len; i++) {
            Pair *pair = &change->objects.items[i], *old = pair->after ? map_get(&had, pair->id) : NULL;
            if (!old)
                continue;
            old->moves_away = true;
            pair->moved_from = ((const Change *)map_get(&had_by, pair->id))->key;
            if (!pair->before) {
                pair->before = old->before;
                pair->differs = !json_equal(pair->before, pair->after);
            }
        }
    }
}

static bool is_lost(const Pair *pair)
{
    return !pair->after && !pair->moves_away;
}

static Error *find_damage(PlanContext *context, const Change *change)
{
    const PlanMember *member = change->after;
    ManifestSource *renderer = renderer_source(context->in.renderer);
    AUTO(vec_drop) VEC(LostObject) lost = {0};
    for (size_t i = 0; i < change->objects.len; i++)
        if (is_lost(&change->objects.items[i]))
            vec_push(&lost, (LostObject){change->objects.items[i].kind, change->objects.items[i].name});
    DOC_EACH(source, lost.len > 0 ? member->sources : NULL) {
        SourceType type = member->renders[source_index]->source_type;
        if (!working_copy_serves(context->in.copy, source) || type == SOURCE_NONE || type == SOURCE_PLUGIN)
            continue;
        const json_t *repo = member->requests[source_index].repo;
        const char *pattern =
            type != SOURCE_DIRECTORY || doc_bool(source, "directory.recurse") ? "**/" MANIFESTS : MANIFESTS;
        AUTO_FREE char *dir = path_clean(source_view(source).path);
        json_auto_t *before = NULL, *after = NULL;
        if (error_discard(renderer->read_files(renderer, &(RenderRequest){repo, .revision = context->head.commit}, dir,
                                               pattern, &after)))
            continue;
        error_discard(renderer->read_files(renderer, &(RenderRequest){repo, .revision = context->base.commit}, dir,
                                           pattern, &before));
        TRY(damage_find(&(DamageSearch){before, after, type != SOURCE_DIRECTORY, lost.items, lost.len}));
    }
    return NULL;
}

/* The key of the Application that the object is, or NULL. */
static const char *child_key(const Judge *j, const Pair *pair)
{
    return text_is(pair->kind, "Application") && text_is(pair->group, "argoproj.io")
               ? arena_printf(j->context->arena, "%s/%s", pair->ns, pair->name)
               : NULL;
}

static size_t count_descendants(const Judge *j, const Pair *pair, int depth)
{
    enum { MAX_DEPTH = 8 };
    const char *key = child_key(j, pair);
    PlanMember *child = key && depth < MAX_DEPTH ? map_get(&j->context->base.members, key) : NULL;
    size_t count = 0;
    if (child)
        plan_member_render(j->context, child);
    for (size_t i = 0; child && child->renders && i < json_array_size(child->sources); i++) {
        Str line;
        for (size_t at = 0; render_result_next(child->renders[i], &at, &line); count++) {
            json_auto_t *object = str_contains(line, APP_API_VERSION) ? doc_load(line) : NULL;
            Pair inner = pair_of(j->context, (ProjectCluster){"", "", ""}, object);
            inner.ns = *inner.ns ? inner.ns : app_destination_namespace(child->app);
            count += count_descendants(j, &inner, depth + 1);
        }
    }
    return count;
}

static bool is_same_cluster(PlanContext *context, const PlanMember *a, const PlanMember *b)
{
    ProjectCluster x = plan_destination(context, a->app), y = plan_destination(context, b->app);
    return *x.server || *y.server ? text_is(x.server, y.server) : text_is(x.name, y.name);
}

static bool lies_in(const Pair *pair, const char *container)
{
    AUTO_FREE char *kind = text_printf("%s/%s", pair->group, pair->kind);
    return text_is(pair->ns, container) || text_is(kind, container);
}

/* What stays in a Namespace or of a CRD. Of an Application that was not rendered, only the destination is known. */
static const char *contents_wanted(const Judge *j, const Change *change, const Pair *pair)
{
    AUTO_FREE char *container = deletion_container(pair->before);
    if (!container)
        return NULL;
    for (MapIter it = map_iter(&j->context->head.members); map_next(&it);) {
        const PlanMember *member = it.value;
        const Change *other = map_get(&j->by_key, it.key);
        bool is_inside = (!other || other->objects.len == 0) && other != change &&
                         text_is(app_destination_namespace(member->app), container);
        for (size_t i = 0; other && i < other->objects.len; i++)
            is_inside |= other->objects.items[i].after && lies_in(&other->objects.items[i], container);
        if (is_inside && is_same_cluster(j->context, member, change_member(change)))
            return arena_printf(j->context->arena, "objects of Application %s", it.key);
    }
    return NULL;
}

/* As the controller, which holds a deletion while another Application of the same commit does not render. */
static DeletionVerdict broken_sibling(const Judge *j, const Change *change)
{
    for (size_t i = 0; i < j->changes->len; i++) {
        const Change *other = &j->changes->items[i];
        if (other != change && other->error && other->after && other->after->survey->follows &&
            is_same_cluster(j->context, other->after, change_member(change)))
            return (DeletionVerdict){REASON_SIBLING_BROKEN, other->key};
    }
    return (DeletionVerdict){REASON_NONE};
}

static void ask_policy(Judge *j, Change *change)
{
    PlanContext *context = j->context;
    SyncPolicy policy = app_sync_policy(change_member(change)->app);
    json_auto_t *new_objects = json_array();
    DeletionFacts facts = {!change->after ? BY_CASCADE
                           : policy.prune ? BY_AUTOMATED_SYNC
                                          : BY_MANUAL_SYNC,
                           "(none)",
                           .prune = true,
                           .options = policy.options,
                           .max_prune = context->in.max_prune,
                           .empty_source = change->empty_source,
                           .empty_source_is_plugin = change->empty_source_is_plugin,
                           .allow_empty = policy.allow_empty,
                           .siblings = broken_sibling(j, change),
                           .new_objects = new_objects};
    AUTO(vec_drop) VEC(DeletionCandidate) candidates = {0};
    size_t weight = 0;
    for (size_t i = 0; i < change->objects.len; i++) {
        const Pair *pair = &change->objects.items[i];
        const Change *taker = map_get(&j->wanted, pair->id);
        if (pair->after)
            continue;
        vec_push(&candidates, (DeletionCandidate){.live = pair->before,
                                                  .wanted_by = taker ? taker->key : NULL,
                                                  .contents_wanted = contents_wanted(j, change, pair),
                                                  .descendants = count_descendants(j, pair, 0)});
        weight += 1 + candidates.items[candidates.len - 1].descendants;
    }
    /* The children that stay are rendered only if their size can matter. */
    for (size_t i = 0; i < change->objects.len; i++) {
        const Pair *pair = &change->objects.items[i];
        if (pair->after && pair->before)
            facts.staying +=
                1 + (weight > MASS_DELETION_FLOOR && facts.staying < weight ? count_descendants(j, pair, 0) : 0);
        else if (pair->after)
            json_array_append(new_objects, pair->after);
    }
    deletion_decide(&facts, candidates.items, candidates.len);
    for (size_t i = 0, next = 0; i < change->objects.len && next < candidates.len; i++) {
        Pair *pair = &change->objects.items[i];
        if (pair->after)
            continue;
        DeletionVerdict verdict = candidates.items[next++].verdict;
        AUTO_FREE char *reason = deletion_describe(verdict);
        if (verdict.reason == REASON_OPTION)
            pair->kept = change->after ? "it has Prune=false" : "it has Delete=false";
        else if (deletion_action(verdict) == DELETION_KEEP)
            pair->kept = arena_text(context->arena, reason);
        else if (!change->is_live && object_is_crd(pair->before))
            pair->kept = "a CRD gets no tracking mark; deleting it by hand deletes all objects of its kind";
        else if (deletion_action(verdict) != DELETION_GO)
            pair->held = arena_text(context->arena, reason);
        else if (change->after && !policy.prune)
            pair->held = "the Application does not prune by itself";
    }
}

/* Takes out the objects that are left where they are, with nobody to manage them. */
static void abandon(Judge *j, Change *change, const char *why)
{
    size_t kept = 0, left = 0;
    for (size_t i = 0; i < change->objects.len; i++) {
        if (is_lost(&change->objects.items[i]))
            left++;
        else
            change->objects.items[kept++] = change->objects.items[i];
    }
    change->objects.len = kept;
    if (left > 0)
        plan_warn(j->context, "kept", change->key, "%zu object%s left behind: %s", left, left == 1 ? " is" : "s are",
                  why);
}

static void judge_one(Judge *j, Change *change)
{
    if (!change->after && !plan_member_cascades(change->before))
        abandon(j, change, "the Application has no resources finalizer");
    else if (change->before && change->after && !is_same_cluster(j->context, change->before, change->after))
        abandon(j, change, "the Application moves to another cluster");
    ask_policy(j, change);
    const Pair *own = map_get(&j->removed, change->key);
    for (size_t i = 0; i < change->objects.len; i++) {
        Pair *pair = &change->objects.items[i];
        if (!is_lost(pair))
            continue;
        if (own && own->kept && !pair->kept)
            pair->kept = "its Application stays";
        else if (own && own->held && !pair->kept && !pair->held)
            pair->held = "the deletion of its Application is held";
        if (child_key(j, pair))
            map_put(&j->removed, child_key(j, pair), pair);
    }
}

static size_t depth_of(const Change *change)
{
    size_t depth = 0;
    for (const PlanMember *member = change->before; member && member->parent; member = member->parent)
        depth++;
    return depth;
}

void deletions_judge(PlanContext *context, ChangeList *changes)
{
    AUTO(judge_drop) Judge j = {context, changes};
    find_moves(&j);
    size_t deepest = 0;
    for (size_t i = 0; i < changes->len; i++) {
        Change *change = &changes->items[i];
        AUTO(error_drop) Error *err = change->after && !change->error ? find_damage(context, change) : NULL;
        if (err) {
            change->error = arena_text(context->arena, err->message);
            change->objects.len = change->hooks.len = 0;
        }
        deepest = MAX(deepest, depth_of(change));
    }
    /* A child's objects go only if its parent deletes it. */
    for (size_t depth = 0; depth <= deepest; depth++)
        for (size_t i = 0; i < changes->len; i++)
            if (depth_of(&changes->items[i]) == depth)
                judge_one(&j, &changes->items[i]);
}
