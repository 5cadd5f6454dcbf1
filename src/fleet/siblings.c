#include "fleet/siblings.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "fleet/reach.h"
#include "io/task.h"
#include "model/project.h"
#include "model/repository.h"
#include "render/source_files.h"

enum {
    SETTLE_MS = 1000,
    RECENT_MS = 2000, /* a resolution of this age will do: it has usually just brought the commit */
    FIRST_LOOK_MS = 50,
    LONGEST_LOOK_MS = 2000,
    PARENT_WAIT_MS = 30000, /* a parent may itself be waiting for this deletion, in an earlier wave */
    OVERDUE_MS = 60000,     /* then a person is told, and may confirm */
    /* An object may move again while we wait. The rounds are few, as a busy repository never stands still. */
    MOST_ROUNDS = 3,
    MOST_DIFFS = 16,
};

struct SiblingCheck {
    SiblingCheckSpec spec;
    Arena arena;
    Task *task;
    int64_t began_ms;
    bool looked; /* no pass waits for its first verdict any more */
    Signal news;
    DeletionReason reason;
    char *sibling;
    json_t *revisions;
};

/* One look at the followers of one target of one repository. */
typedef struct {
    SiblingCheck *check;
    size_t place; /* of our source */
    RevisionName name;
    uint64_t repo;
    char *head;
    bool is_our_branch;
    bool direct_only; /* in a later round, only a change in a sibling's own directory is waited for */
    Map changes;      /* Changes up to the head, by the earlier revision */
    Map cleared;      /* keys */
} Round;

static void changes_free(void *changes)
{
    changes_drop(changes);
    free(changes);
}

static void round_drop(Round *round)
{
    free(round->head);
    map_clear(&round->changes, changes_free);
    map_drop(&round->cleared);
}

static void publish(SiblingCheck *check, DeletionReason reason, const char *sibling)
{
    if (reason == REASON_SIBLING_BEHIND && clock_ms() - check->began_ms > OVERDUE_MS)
        reason = REASON_SIBLING_OVERDUE;
    bool changed = reason != check->reason || (reason != REASON_SIBLING_BEHIND && !text_is(sibling, check->sibling));
    bool awaited = check->looked;
    check->reason = reason;
    text_set(&check->sibling, sibling);
    check->looked = true;
    signal_wake_all(&check->news);
    /* Whoever cancels the check may be on its way out. */
    if (changed && awaited && !task_is_cancelled())
        check->spec.on_change(check->spec.user);
}

static Error *pause_for(SiblingCheck *check, DeletionReason reason, const char *sibling)
{
    publish(check, reason, sibling);
    return task_sleep(MIN(FIRST_LOOK_MS + (clock_ms() - check->began_ms) / 10, LONGEST_LOOK_MS));
}

static void add_paths(Map *paths, const App *app, uint64_t repo)
{
    for (const AppSource *source = app->sources; source < app->sources + app->source_count; source++)
        if (source->repo == repo && source->path)
            map_put(paths, source->path, NULL);
}

/* Waits. Applications may come and go meanwhile. */
static const Changes *changes_since(Round *round, const char *earlier)
{
    static const Changes unknown = {0};
    const SiblingCheckSpec *spec = &round->check->spec;
    const Changes *known = map_get(&round->changes, earlier);
    if (known || map_count(&round->changes) >= MOST_DIFFS || !revision_is_commit(earlier))
        return known ? known : &unknown;
    AUTO(strlist_drop) StrList files = {0};
    Changes *changes = NEW(Changes);
    RenderRequest request = {round->name.repo, .revision = round->head};
    /* A list that would be too long comes back empty. */
    if (text_is(earlier, round->head) ||
        (!error_discard(spec->source->changed_files(spec->source, &request, earlier, &files)) && files.len > 0)) {
        AUTO(map_drop) Map own = {0};
        AUTO(map_drop) Map all = {0};
        add_paths(&own, spec->app, round->repo);
        for (MapIter it = map_iter(apps_all(spec->apps)); map_next(&it);)
            add_paths(&all, it.value, round->repo);
        *changes = changes_of(&files, &own, &all);
    }
    map_put(&round->changes, earlier, changes);
    return changes;
}

/* What is needed of one source of a sibling, copied, as judging it may wait. */
typedef struct {
    const char *key;
    AppSource source;
    bool failing, stuck;
} Sibling;

static bool is_at_or_past(const Round *round, uint64_t revision, const char *other)
{
    return revisions_is_at_or_past(round->check->spec.revisions, round->name, revision, revision_hash(other));
}

/* Whether the commits that took the objects from us also changed the failing sibling. Waits. */
static bool was_touched(Round *round, const Sibling *sibling)
{
    const SiblingCheckSpec *spec = &round->check->spec;
    const char *base = doc_str(json_array_get(spec->base_revisions, round->place), "");
    if (text_is(sibling->key, spec->known_broken))
        return true;
    if (!round->is_our_branch || !revision_is_commit(base) || text_is(base, round->head))
        return false;
    const Changes *changes = changes_since(round, base);
    Reach reach = changes_reach(changes, &sibling->source);
    if (reach == REACH_DIRECT || (reach == REACH_POSSIBLE && is_at_or_past(round, sibling->source.rendered, base)))
        return true;
    if (changes->known || !sibling->source.path || text_is(sibling->source.path, "."))
        return false;
    AUTO(strlist_drop) StrList paths = strlist_of(sibling->source.path);
    bool differ = true;
    error_discard(source_files_differ(spec->source, round->name.repo, base, round->head, &paths, &differ));
    return differ;
}

/* Waits. */
static DeletionReason judge(Round *round, const Sibling *sibling)
{
    const char *revision = sibling->source.revision;
    bool current = is_at_or_past(round, revision_hash(revision), round->head);
    if (sibling->failing && !was_touched(round, sibling))
        return REASON_NONE;
    if (sibling->failing)
        return current || sibling->stuck || !revision || !revision_is_commit(revision) ? REASON_SIBLING_BROKEN
                                                                                       : REASON_SIBLING_BEHIND;
    if (!revision)
        return REASON_SIBLING_BEHIND;
    if (current)
        return REASON_NONE;
    const Changes *changes = changes_since(round, revision);
    Reach reach = changes_reach(changes, &sibling->source);
    bool counts = reach == REACH_DIRECT || (reach == REACH_POSSIBLE && (!round->direct_only || !changes->known));
    return counts ? REASON_SIBLING_BEHIND : REASON_NONE;
}

static bool project_allows_any(const SiblingCheckSpec *spec, const App *app)
{
    json_auto_t *project = NULL;
    if (error_discard(config_project(spec->config, app->project, &project)) || !project)
        return true;
    DOC_EACH(object, spec->objects) {
        LiveKey key = live_key_of(object);
        /* It may want something in a Namespace that it may not have itself. */
        bool inside = text_is(key.kind, "Namespace") && project_permits_destination(project, &spec->cluster, key.name);
        if (inside || project_permits_object(project, &spec->cluster, key.group, key.kind, key.ns, key.name))
            return true;
    }
    return false;
}

static bool is_being_pruned(const SiblingCheckSpec *spec, const App *app)
{
    DOC_EACH(object, spec->objects) {
        LiveKey key = live_key_of(object);
        AUTO_FREE char *name = text_is(key.kind, "Application") ? text_printf("%s/%s", key.ns, key.name) : NULL;
        if (name && text_is(key.group, "argoproj.io") && text_is(name, app->key))
            return true;
    }
    return false;
}

/* One that deploys Applications may make a new sibling, wherever it deploys to. */
static bool is_sibling(const SiblingCheckSpec *spec, const App *app)
{
    if (app->deleted || (app == spec->app ? !spec->own_revisions : is_being_pruned(spec, app)))
        return false;
    return app->children.len > 0 || (app->cluster == spec->app->cluster && project_allows_any(spec, app));
}

static bool follows(const Round *round, const AppSource *source)
{
    return source->repo == round->repo && targets_are_equal(source->target, round->name.target);
}

typedef VEC(Sibling) Siblings;

static Siblings uncleared_siblings(Round *round, Arena *arena)
{
    const SiblingCheckSpec *spec = &round->check->spec;
    Siblings siblings = {0};
    for (MapIter it = map_iter(apps_all(spec->apps)); map_next(&it);) {
        const App *app = it.value;
        if (!app_follows(app, round->repo, round->name.target, NULL) || map_has(&round->cleared, app->key) ||
            !is_sibling(spec, app))
            continue;
        for (uint32_t i = 0; i < app->source_count; i++) {
            Sibling sibling = {arena_text(arena, app->key), app->sources[i], app->failing, app->stuck};
            const char *own = app == spec->app ? json_string_value(json_array_get(spec->own_revisions, i)) : NULL;
            /* Our own status is stored after the step that asks. */
            if (own && !is_at_or_past(round, revision_hash(sibling.source.revision), round->head)) {
                sibling.source.revision = (char *)own;
                sibling.failing = false;
            }
            sibling.source.path = sibling.source.path ? arena_text(arena, sibling.source.path) : NULL;
            sibling.source.revision = sibling.source.revision ? arena_text(arena, sibling.source.revision) : NULL;
            if (follows(round, &app->sources[i]))
                vec_push(&siblings, sibling);
        }
    }
    return siblings;
}

/* *waited says whether anybody had to be waited for. */
static Error *run_round(Round *round, bool *waited)
{
    for (;; *waited = true) {
        AUTO(arena_drop) Arena arena = {0};
        AUTO(vec_drop) Siblings siblings = uncleared_siblings(round, &arena);
        DeletionVerdict worst = {REASON_NONE};
        AUTO(map_drop) Map uncleared = {0};
        for (const Sibling *sibling = siblings.items; sibling < siblings.items + siblings.len; sibling++) {
            DeletionReason reason = judge(round, sibling);
            if (reason != REASON_NONE)
                map_put(&uncleared, sibling->key, NULL);
            if (reason > worst.reason)
                worst = (DeletionVerdict){reason, sibling->key};
        }
        for (size_t i = 0; i < siblings.len; i++)
            if (!map_has(&uncleared, siblings.items[i].key))
                map_put(&round->cleared, siblings.items[i].key, NULL);
        if (worst.reason == REASON_NONE)
            return task_is_cancelled() ? error_new(ERR_CANCELLED, "cancelled") : NULL;
        TRY(pause_for(round->check, worst.reason, worst.subject));
    }
}

/* *head stays NULL where there is nothing to wait for. */
static Error *resolve(SiblingCheck *check, RevisionName name, bool is_ours, int64_t since_ms, char **head)
{
    for (;; since_ms = clock_ms()) {
        AUTO(error_drop) Error *err = revisions_await(check->spec.revisions, name, since_ms, head);
        if (!err || task_is_cancelled())
            return MOVE(err);
        /* Argo CD's repo-server does not tell a deleted branch from an outage. And an Application must be able to go
         * after its repository has. */
        if (err->kind == ERR_NOT_FOUND || !is_ours || check->spec.is_cascade)
            return NULL;
        TRY(pause_for(check, REASON_SIBLING_BEHIND, check->spec.app->key));
        TRY(task_sleep(SECOND_MS));
    }
}

static Error *await_followers(SiblingCheck *check, size_t place, RevisionName name, int64_t since_ms)
{
    bool is_ours = targets_are_equal(name.target, source_view(name.source).target);
    AUTO_FREE char *last_head = NULL;
    bool again = true;
    for (int number = 0; again && number < MOST_ROUNDS; number++) {
        AUTO(round_drop) Round round = {check, place, name, source_repo_hash(name.source), .direct_only = number > 0};
        TRY(resolve(check, name, is_ours, number == 0 ? since_ms : clock_ms(), &round.head));
        if (!round.head || text_is(round.head, last_head))
            return NULL;
        text_set(&last_head, round.head);
        if (is_ours)
            json_array_set_new(check->revisions, place, json_string(round.head));
        round.is_our_branch = doc_is(json_array_get(check->revisions, place), "", round.head);
        again = false;
        TRY(run_round(&round, &again));
    }
    return NULL;
}

/* Ours comes first. */
static StrList targets_in_use(const SiblingCheckSpec *spec, const json_t *source)
{
    StrList targets = strlist_of(source_view(source).target);
    uint64_t repo = source_repo_hash(source);
    for (MapIter it = map_iter(apps_all(spec->apps)); map_next(&it);) {
        const App *app = it.value;
        for (const AppSource *other = app->sources; other < app->sources + app->source_count; other++)
            if (other->repo == repo && !strlist_has(&targets, other->target) && is_sibling(spec, app))
                strlist_add(&targets, other->target);
    }
    return targets;
}

static Error *await_siblings(SiblingCheck *check)
{
    const SiblingCheckSpec *spec = &check->spec;
    DOC_EACH(source, spec->sources) {
        json_auto_t *repo = NULL;
        if (!source_view(source).is_git ||
            error_discard(
                repository_lookup(config_secrets(spec->config), source_view(source).url, spec->app->project, &repo)))
            continue;
        AUTO(strlist_drop) StrList targets = targets_in_use(spec, source);
        int64_t since_ms = clock_ms() - RECENT_MS;
        /* All are asked for at once, so that they share one listing of the refs. */
        for (size_t i = 0; i < targets.len; i++)
            revisions_ask(spec->revisions, (RevisionName){repo, source, targets.items[i]}, since_ms, NULL);
        for (size_t i = 0; i < targets.len; i++)
            TRY(await_followers(check, source_index, (RevisionName){repo, source, targets.items[i]}, since_ms));
    }
    return NULL;
}

static bool shares_a_repository(const App *a, const App *b)
{
    for (uint32_t i = 0; i < a->source_count; i++)
        for (uint32_t k = 0; k < b->source_count; k++)
            if (a->sources[i].repo == b->sources[k].repo)
                return true;
    return false;
}

/* A parent that is about to create or repoint a child; or, for a cascade, a new Application of any repository. */
static const App *find_newcomer(const SiblingCheckSpec *spec)
{
    for (MapIter it = map_iter(apps_all(spec->apps)); map_next(&it);) {
        const App *app = it.value;
        if (app == spec->app || (!spec->is_cascade && !shares_a_repository(app, spec->app)))
            continue;
        bool is_new = app->source_count > 0 && !app->sources[0].revision && !app->failing;
        if ((app->operating && app->children_differ) || (is_new && is_sibling(spec, app)))
            return app;
    }
    return NULL;
}

static Error *await_newcomers(SiblingCheck *check, bool *waited)
{
    int64_t until_ms = clock_ms() + PARENT_WAIT_MS;
    for (const App *app; clock_ms() < until_ms && (app = find_newcomer(&check->spec)); *waited = true)
        TRY(pause_for(check, REASON_SIBLING_BEHIND, app->key));
    return NULL;
}

static void run_check(void *user)
{
    SiblingCheck *check = user;
    bool waited = false;
    if (error_discard(await_siblings(check)) || error_discard(await_newcomers(check, &waited)))
        return;
    /* A child that has just been made may have failed to render. */
    if (!waited || !error_discard(await_siblings(check)))
        publish(check, REASON_NONE, NULL);
}

static const json_t *copy_into(Arena *arena, const json_t *value)
{
    return arena_json_take(arena, json_deep_copy(value));
}

SiblingCheck *sibling_check_start(const SiblingCheckSpec *spec)
{
    SiblingCheck *check = NEW(SiblingCheck);
    *check = (SiblingCheck){*spec, .began_ms = clock_ms(), .reason = REASON_SIBLING_BEHIND,
                            .sibling = text_dup(spec->app->key)};
    Arena *arena = &check->arena;
    check->spec.sources = copy_into(arena, spec->sources);
    check->spec.base_revisions = copy_into(arena, spec->base_revisions);
    check->spec.own_revisions = copy_into(arena, spec->own_revisions);
    check->spec.objects = copy_into(arena, spec->objects);
    check->spec.known_broken = arena_text(arena, spec->known_broken);
    check->spec.cluster =
        (ProjectCluster){arena_text(arena, spec->cluster.server), arena_text(arena, spec->cluster.name),
                         arena_text(arena, spec->cluster.project)};
    check->revisions = arena_json_take(arena, json_array());
    DOC_EACH(source, spec->sources)
        json_array_append_new(check->revisions, json_string(""));
    check->task = task_start(run_check, check);
    return check;
}

void sibling_check_drop(SiblingCheck **handle)
{
    SiblingCheck *check = *handle;
    if (!check)
        return;
    task_drop(&check->task);
    arena_drop(&check->arena);
    free(check->sibling);
    mem_drop(handle);
}

Error *sibling_check_settle(SiblingCheck *check)
{
    int64_t left_ms = check->began_ms + SETTLE_MS - clock_ms();
    Error *err = check->looked || left_ms <= 0 ? NULL : signal_wait(&check->news, left_ms);
    if (error_is(err, ERR_TIMEOUT))
        error_drop(&err);
    check->looked = true;
    return err;
}

DeletionVerdict sibling_check_verdict(const SiblingCheck *check)
{
    return (DeletionVerdict){check->reason, check->sibling};
}

const json_t *sibling_check_revisions(const SiblingCheck *check)
{
    return check->revisions;
}
