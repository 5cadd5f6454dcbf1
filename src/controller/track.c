#include "controller/track.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/queue.h"
#include "model/repository.h"

/* Hints come in hundreds after a push. */
enum { HINT_DELAY_MS = 250, PAUSE_STEP_MS = 50, LONGEST_PAUSE_MS = 400 };

typedef struct {
    Controller *controller;
    json_t *repo, *source;
    uint64_t repo_hash;
    char *revision;
    Error *error;
    int64_t resolved_ms, failed_ms; /* when the calls that gave them began */
    int64_t needed_ms, used_ms, answered_ms;
    int64_t repeats; /* of one answer, in quick succession */
    Map waiters;
    Task *task;
    Timer *hint;
} Track;

uint64_t track_repo_hash(const json_t *source)
{
    AUTO_FREE char *url = repository_normalize_url(doc_str(source, "repoURL"));
    Str name = str_of(*url ? url : doc_str(source, "repoURL"));
    return hash_fast(str_of(doc_str(source, "chart")), hash_fast(name, 0));
}

uint64_t track_revision_hash(const char *revision)
{
    return text_empty(revision) ? 0 : hash_fast(str_of(revision), 0) | 1;
}

static const char *named(const char *target)
{
    return text_empty(target) ? "HEAD" : target;
}

/* With directories, only a source in one of them counts. */
static bool follows(const AppEntry *entry, const Track *track, const Map *directories)
{
    for (uint32_t i = 0; i < entry->source_count; i++)
        if (entry->sources[i].repo == track->repo_hash &&
            (!directories || map_has(directories, entry->sources[i].path)) &&
            text_is(named(entry->sources[i].target), named(doc_str(track->source, "targetRevision"))))
            return true;
    return false;
}

static void probe_followers(const Track *track, const Map *directories)
{
    for (MapIter it = map_iter(&track->controller->instances); map_next(&it);)
        if (follows(it.value, track, directories)) {
            queue_interrupt(it.value);
            queue_wake(it.value, WANT_PROBE, LANE_PROBE);
        }
}

/* The directories that hold, at any depth, a file that the move has changed. Only the order of work depends on them. */
static Map changed_directories(const Track *track, const char *revision)
{
    ManifestSource *source = track->controller->source;
    AUTO(strlist_drop) StrList files = {0};
    if (revision_is_commit(revision))
        error_discard(source->changed_files(source, &(RenderRequest){track->repo, .revision = revision},
                                            track->revision, &files));
    Map directories = {0};
    for (size_t i = 0; i < files.len; i++)
        for (char *slash; (slash = strrchr(files.items[i], '/'));) {
            *slash = '\0';
            map_put(&directories, files.items[i], NULL);
        }
    return directories;
}

static void announce_move(Track *track, const Map *changed)
{
    Controller *controller = track->controller;
    AUTO_FREE char *url = repository_display_url(doc_str(track->source, "repoURL"));
    log_info("%s %s is now at %s", url, named(doc_str(track->source, "targetRevision")), track->revision);
    /* Those that the commit leaves unchanged may be about to get a webhook's refresh. */
    queue_note_refresh(controller);
    probe_followers(track, changed);
    probe_followers(track, NULL);
    for (MapIter it = map_iter(&controller->tracks); map_next(&it);) {
        Track *other = it.value;
        if (other != track && other->repo_hash == track->repo_hash && !text_is(other->revision, track->revision))
            timer_start_by(other->hint, HINT_DELAY_MS);
    }
}

static void resolve_once(Track *track)
{
    ManifestSource *source = track->controller->source;
    int64_t began = clock_ms();
    RenderRequest request = {.repo = track->repo, .source = track->source, .fresh_since_ms = track->needed_ms};
    AUTO_FREE char *revision = NULL;
    Error *err = source->resolve(source, &request, &revision);
    /* The source may answer from any call that began after the time we named, so no more than that is known. */
    int64_t valid_ms = MIN(began, request.fresh_since_ms);
    error_drop(&track->error);
    track->error = err;
    if (err) {
        track->failed_ms = valid_ms;
        return;
    }
    bool moved = track->revision && !text_is(track->revision, revision);
    AUTO(map_drop) Map changed = moved ? changed_directories(track, revision) : (Map){0};
    if (task_is_cancelled())
        return;
    track->repeats = moved || began - track->answered_ms > SECOND_MS ? 0 : track->repeats + 1;
    track->answered_ms = clock_ms();
    text_set(&track->revision, revision);
    track->resolved_ms = valid_ms;
    if (moved)
        announce_move(track, &changed);
}

static void run_resolve(void *user)
{
    Track *track = user;
    while (MAX(track->resolved_ms, track->failed_ms) < track->needed_ms || map_count(&track->waiters) > 0) {
        /* A webhook's refreshes come in for seconds, and each demands a later resolution than the last. */
        int64_t pause_ms = track->answered_ms + MIN(track->repeats * PAUSE_STEP_MS, LONGEST_PAUSE_MS) - clock_ms();
        if (pause_ms > 0 && error_discard(task_sleep(pause_ms)))
            return;
        track->needed_ms = clock_ms();
        resolve_once(track);
        if (task_is_cancelled())
            return;
        for (MapIter it = map_iter(&track->waiters); map_next(&it);)
            queue_wake_key(track->controller, it.key);
        map_drop(&track->waiters);
    }
    task_drop(&track->task);
}

static void resolve_since(Track *track, int64_t since_ms)
{
    track->needed_ms = MAX(track->needed_ms, since_ms);
    if (!track->task)
        track->task = task_start(run_resolve, track);
}

static void on_hint(void *user)
{
    resolve_since(user, clock_ms());
}

static Track *track_of(Controller *controller, const json_t *repo, const json_t *source, const char *target)
{
    AUTO_FREE char *key = text_printf("%s %s %s", repository_identity(repo).hex, doc_str(source, "chart"), target);
    Track *track = map_get(&controller->tracks, key);
    if (track)
        return track;
    track = NEW(Track);
    *track = (Track){.controller = controller,
                     .repo = json_deep_copy(repo),
                     .source = json_object(),
                     .repo_hash = track_repo_hash(source),
                     .hint = timer_new(on_hint, track)};
    doc_set_str(track->source, "repoURL", doc_str(source, "repoURL"));
    doc_set_nonempty(track->source, "chart", doc_str(source, "chart"));
    doc_set_nonempty(track->source, "targetRevision", target);
    map_put(&controller->tracks, key, track);
    return track;
}

TrackAnswer track_ask(Pass *pass, const json_t *repo, const json_t *source, const char *target, int64_t since_ms)
{
    if (revision_is_commit(target))
        return (TrackAnswer){.revision = target};
    Track *track = track_of(pass->controller, repo, source, target);
    track->used_ms = clock_ms();
    if (track->revision && track->resolved_ms >= since_ms)
        return (TrackAnswer){.revision = track->revision};
    if (track->error && track->failed_ms >= since_ms)
        return (TrackAnswer){.error = track->error};
    map_put(&track->waiters, pass->key, NULL);
    resolve_since(track, since_ms);
    return (TrackAnswer){0};
}

bool track_await(const AppEntry *entry, int64_t since_ms)
{
    bool awaited = false;
    for (MapIter it = map_iter(&entry->controller->tracks); map_next(&it);)
        if (follows(entry, it.value, NULL)) {
            map_put(&((Track *)it.value)->waiters, entry->key, NULL);
            resolve_since(it.value, since_ms);
            awaited = true;
        }
    return awaited;
}

void track_hint(Controller *controller, uint64_t repo, uint64_t revision)
{
    for (MapIter it = map_iter(&controller->tracks); revision != 0 && map_next(&it);) {
        const Track *track = it.value;
        if (track->repo_hash == repo && track_revision_hash(track->revision) == revision)
            return;
    }
    for (MapIter it = map_iter(&controller->tracks); map_next(&it);)
        if (((Track *)it.value)->repo_hash == repo)
            timer_start_by(((Track *)it.value)->hint, HINT_DELAY_MS);
}

static void track_free(void *value)
{
    Track *track = value;
    task_drop(&track->task);
    timer_drop(&track->hint);
    map_drop(&track->waiters);
    error_drop(&track->error);
    json_decref(track->repo);
    json_decref(track->source);
    free(track->revision);
    free(track);
}

void tracks_tidy(Controller *controller)
{
    int64_t unused_ms = MAX(HOUR_MS, 4 * controller->options->resync_ms);
    for (MapIter it = map_iter(&controller->tracks); map_next(&it);) {
        const Track *track = it.value;
        if (!track->task && clock_ms() - track->used_ms > unused_ms)
            track_free(map_remove(&controller->tracks, it.key));
    }
}

void tracks_drop(Controller *controller)
{
    map_clear(&controller->tracks, track_free);
}
