#include "fleet/revisions.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "fleet/pushes.h"
#include "io/loop.h"
#include "io/task.h"
#include "model/repository.h"

/* Hints come in hundreds after a push. */
enum { HINT_DELAY_MS = 250, PAUSE_STEP_MS = 50, LONGEST_PAUSE_MS = 400, MOVES_KEPT = 256 };

typedef struct {
    Revisions *revisions;
    json_t *repo, *source;
    uint64_t repo_hash;
    unsigned push_group;
    bool was_pushed; /* since the last call began */
    char *revision;
    Error *error;
    int64_t resolved_ms, failed_ms; /* when the calls that gave them began */
    int64_t needed_ms, used_ms, answered_ms;
    int64_t repeats;     /* of one answer, in quick succession */
    VEC(uint64_t) moves; /* the revisions that it has pointed at, oldest first */
    Map waiters;
    Signal answered;
    Task *task;
    Timer *hint;
} Watch;

struct Revisions {
    ManifestSource *source;
    RevisionsEvents events;
    Map watches; /* by repository, credentials and target */
};

static const char *target_of(const Watch *watch)
{
    return doc_str(watch->source, "targetRevision");
}

/* Only the order of work depends on them. */
static Map changed_directories(const Watch *watch, const char *revision)
{
    ManifestSource *source = watch->revisions->source;
    AUTO(strlist_drop) StrList files = {0};
    if (revision_is_commit(revision))
        error_discard(source->changed_files(source, &(RenderRequest){watch->repo, .revision = revision},
                                            watch->revision, &files));
    Map directories = {0};
    for (size_t i = 0; i < files.len; i++)
        for (char *slash; (slash = strrchr(files.items[i], '/'));) {
            *slash = '\0';
            map_put(&directories, files.items[i], NULL);
        }
    return directories;
}

static void announce_move(Watch *watch, const Map *changed, bool was_pushed)
{
    Revisions *revisions = watch->revisions;
    AUTO_FREE char *url = repository_display_url(doc_str(watch->source, "repoURL"));
    log_info("%s %s is now at %s", url, *target_of(watch) ? target_of(watch) : "HEAD", watch->revision);
    revisions->events.on_move(revisions->events.user,
                              &(RevisionMove){watch->repo_hash, target_of(watch), changed, was_pushed});
    for (MapIter it = map_iter(&revisions->watches); map_next(&it);) {
        Watch *other = it.value;
        if (other != watch && other->repo_hash == watch->repo_hash && !text_is(other->revision, watch->revision))
            timer_start_by(other->hint, HINT_DELAY_MS);
    }
}

static void point_at(Watch *watch, const char *revision)
{
    if (text_is(watch->revision, revision))
        return;
    text_set(&watch->revision, revision);
    if (watch->moves.len == MOVES_KEPT)
        memmove(watch->moves.items, watch->moves.items + 1, --watch->moves.len * sizeof(uint64_t));
    vec_push(&watch->moves, revision_hash(revision));
}

static void resolve_once(Watch *watch)
{
    ManifestSource *source = watch->revisions->source;
    int64_t began = clock_ms();
    bool was_pushed = watch->was_pushed;
    watch->was_pushed = false;
    RenderRequest request = {.repo = watch->repo, .source = watch->source, .fresh_since_ms = watch->needed_ms};
    AUTO_FREE char *revision = NULL;
    Error *err = source->resolve(source, &request, &revision);
    /* The source may answer from any call that began after the time we named, so no more than that is known. */
    int64_t valid_ms = MIN(began, request.fresh_since_ms);
    error_drop(&watch->error);
    watch->error = err;
    if (err) {
        watch->failed_ms = valid_ms;
        return;
    }
    bool moved = watch->revision && !text_is(watch->revision, revision);
    AUTO(map_drop) Map changed = moved ? changed_directories(watch, revision) : (Map){0};
    if (task_is_cancelled())
        return;
    watch->repeats = moved || began - watch->answered_ms > SECOND_MS ? 0 : watch->repeats + 1;
    watch->answered_ms = clock_ms();
    point_at(watch, revision);
    watch->resolved_ms = valid_ms;
    if (moved)
        announce_move(watch, &changed, was_pushed);
}

static void run_resolve(void *user)
{
    Watch *watch = user;
    const RevisionsEvents *events = &watch->revisions->events;
    while (MAX(watch->resolved_ms, watch->failed_ms) < watch->needed_ms || map_count(&watch->waiters) > 0) {
        /* A webhook's refreshes come in for seconds, and each demands a later resolution than the last. */
        int64_t pause_ms = watch->answered_ms + MIN(watch->repeats * PAUSE_STEP_MS, LONGEST_PAUSE_MS) - clock_ms();
        if (pause_ms > 0 && error_discard(task_sleep(pause_ms)))
            return;
        watch->needed_ms = clock_ms();
        resolve_once(watch);
        if (task_is_cancelled())
            return;
        for (MapIter it = map_iter(&watch->waiters); map_next(&it);)
            events->on_answer(events->user, it.key);
        map_drop(&watch->waiters);
        signal_wake_all(&watch->answered);
    }
    task_drop(&watch->task);
}

static void resolve_since(Watch *watch, int64_t since_ms)
{
    watch->needed_ms = MAX(watch->needed_ms, since_ms);
    if (!watch->task)
        watch->task = task_start(run_resolve, watch);
}

static void on_hint(void *user)
{
    resolve_since(user, clock_ms());
}

static Watch *watch_of(Revisions *revisions, RevisionName name)
{
    SourceView view = source_view(name.source);
    const char *tag_prefix = doc_str(name.source, "tagPrefix");
    AUTO_FREE char *key =
        text_printf("%s %s %s %s", repository_identity(name.repo).hex, view.chart, tag_prefix, name.target);
    Watch *watch = map_get(&revisions->watches, key);
    if (!watch) {
        watch = NEW(Watch);
        *watch = (Watch){.revisions = revisions,
                         .repo = json_deep_copy(name.repo),
                         .source = json_object(),
                         .repo_hash = source_repo_hash(name.source),
                         .push_group = push_group_of(view.url),
                         .hint = timer_new(on_hint, watch)};
        doc_set_str(watch->source, "repoURL", view.url);
        doc_set_nonempty(watch->source, "chart", view.chart);
        doc_set_nonempty(watch->source, "tagPrefix", tag_prefix);
        doc_set_nonempty(watch->source, "targetRevision", name.target);
        map_put(&revisions->watches, key, watch);
    }
    watch->used_ms = clock_ms();
    return watch;
}

RevisionAnswer revisions_ask(Revisions *revisions, RevisionName name, int64_t since_ms, const char *key)
{
    if (revision_is_commit(name.target))
        return (RevisionAnswer){.revision = name.target};
    Watch *watch = watch_of(revisions, name);
    if (watch->revision && watch->resolved_ms >= since_ms)
        return (RevisionAnswer){.revision = watch->revision};
    if (watch->error && watch->failed_ms >= since_ms)
        return (RevisionAnswer){.error = watch->error};
    if (key)
        map_put(&watch->waiters, key, NULL);
    resolve_since(watch, since_ms);
    return (RevisionAnswer){0};
}

Error *revisions_await(Revisions *revisions, RevisionName name, int64_t since_ms, char **out)
{
    RevisionAnswer answer;
    while (answer = revisions_ask(revisions, name, since_ms, NULL), !answer.revision && !answer.error)
        TRY(signal_wait(&watch_of(revisions, name)->answered, NO_TIMEOUT));
    if (answer.error)
        return error_copy(answer.error);
    *out = text_dup(answer.revision);
    return NULL;
}

bool revisions_renew_for(Revisions *revisions, const App *app)
{
    bool any = false;
    for (MapIter it = map_iter(&revisions->watches); map_next(&it);) {
        Watch *watch = it.value;
        if (app_follows(app, watch->repo_hash, target_of(watch), NULL)) {
            map_put(&watch->waiters, app->key, NULL);
            resolve_since(watch, clock_ms());
            any = true;
        }
    }
    return any;
}

bool revisions_is_at_or_past(Revisions *revisions, RevisionName name, uint64_t revision, uint64_t other)
{
    if (revision == other || revision_is_commit(name.target))
        return revision != 0 && revision == other;
    const Watch *watch = watch_of(revisions, name);
    bool seen_later = false;
    for (size_t i = watch->moves.len; i-- > 0;) {
        if (watch->moves.items[i] == other)
            return seen_later;
        seen_later |= watch->moves.items[i] == revision;
    }
    return false;
}

void revisions_hint(Revisions *revisions, uint64_t repo, uint64_t revision)
{
    for (MapIter it = map_iter(&revisions->watches); revision != 0 && map_next(&it);) {
        const Watch *watch = it.value;
        if (watch->repo_hash == repo && revision_hash(watch->revision) == revision)
            return;
    }
    for (MapIter it = map_iter(&revisions->watches); map_next(&it);)
        if (((Watch *)it.value)->repo_hash == repo)
            timer_start_by(((Watch *)it.value)->hint, HINT_DELAY_MS);
}

void revisions_renew_group(Revisions *revisions, unsigned push_group)
{
    for (MapIter it = map_iter(&revisions->watches); map_next(&it);) {
        Watch *watch = it.value;
        if (watch->push_group == push_group) {
            watch->was_pushed = true;
            resolve_since(watch, clock_ms());
        }
    }
}

static void watch_free(void *value)
{
    Watch *watch = value;
    task_drop(&watch->task);
    timer_drop(&watch->hint);
    map_drop(&watch->waiters);
    vec_drop(&watch->moves);
    error_drop(&watch->error);
    json_decref(watch->repo);
    json_decref(watch->source);
    free(watch->revision);
    free(watch);
}

void revisions_tidy(Revisions *revisions, int64_t unused_ms)
{
    for (MapIter it = map_iter(&revisions->watches); map_next(&it);) {
        const Watch *watch = it.value;
        if (!watch->task && clock_ms() - watch->used_ms > unused_ms)
            watch_free(map_remove(&revisions->watches, it.key));
    }
}

Revisions *revisions_new(ManifestSource *source, RevisionsEvents events)
{
    Revisions *revisions = NEW(Revisions);
    *revisions = (Revisions){source, events};
    return revisions;
}

void revisions_drop(Revisions **handle)
{
    if (*handle)
        map_clear(&(*handle)->watches, watch_free);
    mem_drop(handle);
}
