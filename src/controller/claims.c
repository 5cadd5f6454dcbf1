#include "controller/claims.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/hash.h"
#include "controller/config.h"
#include "controller/queue.h"
#include "controller/track.h"
#include "model/app.h"
#include "model/repository.h"

/* How long a prune waits for the repository's other Applications, which may be queued for a plugin. */
#define LONGEST_WAIT_MS (5 * MINUTE_MS)
enum { RECHECK_MS = 250 };

/* A hash stands for the key. A collision can only keep an object from being pruned. */
struct Claim {
    uint64_t object;
    AppEntry *app;
    Claim *next; /* in its bucket */
};

static uint64_t object_hash(uint64_t cluster, LiveKey key)
{
    const char *parts[] = {key.group, key.kind, key.ns, key.name};
    uint64_t hash = cluster;
    for (size_t i = 0; i < COUNT(parts); i++)
        hash = hash_fast(str_of(parts[i]), hash);
    return hash;
}

static Claim **bucket_of(const ClaimIndex *index, uint64_t object)
{
    return &index->buckets[object % index->size];
}

static void index_link(ClaimIndex *index, Claim *claim)
{
    Claim **bucket = bucket_of(index, claim->object);
    claim->next = *bucket;
    *bucket = claim;
}

static void index_add(ClaimIndex *index, Claim *claim)
{
    if (++index->count > index->size) {
        ClaimIndex old = *index;
        index->size = 2 * index->count + 61;
        index->buckets = mem_new(index->size, sizeof(Claim *));
        for (size_t i = 0; i < old.size; i++)
            for (Claim *moved = old.buckets[i], *next; moved; moved = next) {
                next = moved->next;
                index_link(index, moved);
            }
        free(old.buckets);
    }
    index_link(index, claim);
}

static void index_remove(ClaimIndex *index, Claim *claim)
{
    Claim **link = bucket_of(index, claim->object);
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    index->count--;
}

static void wake_other_claimants(const ClaimIndex *index, const Claim *claim)
{
    for (Claim *other = *bucket_of(index, claim->object); other; other = other->next)
        if (other->object == claim->object && other->app != claim->app)
            queue_wake(other->app, WANT_COMPARE, LANE_NORMAL);
}

static void replace_claims(AppEntry *entry, Claim *claims, uint32_t count)
{
    ClaimIndex *index = &entry->controller->claims;
    bool same = count == entry->claim_count;
    for (uint32_t i = 0; same && i < count; i++)
        same = claims[i].object == entry->claims[i].object;
    if (same && claims) {
        free(claims);
        return;
    }
    for (uint32_t i = 0; i < entry->claim_count; i++) {
        index_remove(index, &entry->claims[i]);
        wake_other_claimants(index, &entry->claims[i]);
    }
    free(entry->claims);
    entry->claims = claims;
    entry->claim_count = count;
    for (uint32_t i = 0; i < count; i++) {
        index_add(index, &claims[i]);
        wake_other_claimants(index, &claims[i]);
    }
}

static void drop_sources(AppEntry *entry)
{
    for (uint32_t i = 0; i < entry->source_count; i++) {
        free(entry->sources[i].target);
        free(entry->sources[i].path);
    }
    mem_drop(&entry->sources);
    entry->source_count = 0;
}

static void note_sources(AppEntry *entry, const json_t *app)
{
    json_auto_t *sources = app_sources(app);
    json_auto_t *revisions =
        app_compared_sources(app) ? app_one_or_many(doc_get(app, "status.sync"), "revision", "revisions") : NULL;
    uint32_t count = (uint32_t)json_array_size(sources);
    SourceMark *marks = mem_new(count, sizeof *marks);
    bool failed = doc_is(app, "status.sync.status", "Unknown");
    for (uint32_t i = 0; i < count; i++) {
        const json_t *source = json_array_get(sources, i);
        const char *revision = doc_str(json_array_get(revisions, i), "");
        marks[i] = (SourceMark){track_repo_hash(source), track_revision_hash(revision),
                                text_dup(doc_str(source, "targetRevision")), path_clean(doc_str(source, "path"))};
        entry->undecidable |= failed && revisions && (!*revision || text_is(revision, marks[i].target));
        /* Another shard has seen the repository move. */
        if (!entry->work && i < entry->source_count && marks[i].revision != entry->sources[i].revision && !failed)
            track_hint(entry->controller, marks[i].repo, marks[i].revision);
    }
    drop_sources(entry);
    entry->sources = marks;
    entry->source_count = count;
}

void claims_note(AppEntry *entry, const json_t *app)
{
    json_auto_t *cluster = NULL;
    error_discard(config_cluster(&entry->controller->config, doc_get(app, "spec.destination"), &cluster));
    entry->cluster = hash_fast(str_of(doc_str(cluster, "server")), 0);
    const json_t *conditions = doc_get(app, "status.conditions");
    entry->undecidable = entry->skipped || entry->deleted || condition_find(conditions, "InvalidSpecError") ||
                         condition_find(conditions, "UnknownError");
    note_sources(entry, app);

    const json_t *resources = entry->deleted ? NULL : doc_get(app, "status.resources");
    Claim *claims = mem_new(json_array_size(resources), sizeof *claims);
    uint32_t count = 0;
    DOC_EACH(resource, resources)
        if (!doc_bool(resource, "requiresPruning") && !doc_bool(resource, "hook") && *doc_str(resource, "status"))
            claims[count++] = (Claim){object_hash(entry->cluster, live_key_of(resource)), entry};
    replace_claims(entry, claims, count);
}

void claims_forget(AppEntry *entry)
{
    replace_claims(entry, NULL, 0);
    drop_sources(entry);
}

void claims_extend(AppEntry *entry, const json_t *revisions)
{
    for (uint32_t i = 0; i < entry->source_count; i++)
        entry->sources[i].revision = track_revision_hash(doc_str(json_array_get(revisions, i), ""));
}

static const AppEntry *find_claimant(const AppEntry *entry, LiveKey key, const AppEntry *exempt)
{
    const ClaimIndex *index = &entry->controller->claims;
    uint64_t object = object_hash(entry->cluster, key);
    for (const Claim *claim = index->size > 0 ? *bucket_of(index, object) : NULL; claim; claim = claim->next)
        if (claim->object == object && claim->app != exempt)
            return claim->app;
    return NULL;
}

const AppEntry *claims_other(const AppEntry *entry, LiveKey key)
{
    return find_claimant(entry, key, entry);
}

void claims_drop(ClaimIndex *index)
{
    mem_drop(&index->buckets);
}

/* An automated sync may be at a commit that is no longer the last, so what its own Application wants by now counts too.
 * A person's sync or rollback is meant as it is. */
static const AppEntry *exempt_from_claims(const Pass *pass)
{
    return doc_bool(pass->app, "operation.initiatedBy.automated") ? NULL : pass->entry;
}

/* An Application with a source in the same repository whose claims predate what its branch now points at. */
static const AppEntry *find_laggard(Pass *pass, const json_t *source)
{
    json_auto_t *repo = NULL;
    if (error_discard(repository_lookup(config_secrets(&pass->controller->config), doc_str(source, "repoURL"),
                                        app_project(pass->app), &repo)))
        return NULL;
    uint64_t repo_hash = track_repo_hash(source), wanted = 0;
    const char *asked = NULL;
    const AppEntry *laggard = NULL, *exempt = exempt_from_claims(pass);
    bool known = false;
    for (MapIter it = map_iter(&pass->controller->apps); map_next(&it);) {
        const AppEntry *other = it.value;
        bool sibling = other != exempt && other->cluster == pass->entry->cluster && !other->undecidable;
        for (uint32_t i = 0; sibling && i < other->source_count; i++) {
            const SourceMark *mark = &other->sources[i];
            if (mark->repo != repo_hash)
                continue;
            if (!asked || !text_is(asked, mark->target)) {
                asked = mark->target;
                TrackAnswer answer = track_ask(pass, repo, source, asked, pass->entry->work->claims_since_ms);
                /* A stock repo-server does not tell a deleted branch from an outage. */
                bool elsewhere = !doc_is(source, "targetRevision", asked);
                known = answer.revision || error_is(answer.error, ERR_NOT_FOUND) || (answer.error && elsewhere);
                wanted = track_revision_hash(answer.revision);
            }
            /* Go on to the end, so that every branch is being resolved by the next look. */
            if (!known || (wanted != 0 && mark->revision != wanted))
                laggard = other;
        }
    }
    return laggard;
}

ClaimVerdict pass_check_claim(Pass *pass, LiveKey key, const char **who)
{
    AppWork *work = pass->entry->work;
    if (work->claims_since_ms == 0)
        work->claims_since_ms = clock_ms();
    if (!pass->siblings_checked && clock_ms() - work->claims_since_ms < LONGEST_WAIT_MS) {
        json_auto_t *sources = app_sources(pass->app);
        DOC_EACH(source, sources) {
            const AppEntry *laggard = *doc_str(source, "chart") ? NULL : find_laggard(pass, source);
            if (laggard)
                pass->laggard = arena_text(&pass->arena, laggard->key);
        }
    }
    pass->siblings_checked = true;
    if (pass->laggard) {
        *who = pass->laggard;
        pass_again_in(pass, RECHECK_MS + (clock_ms() - work->claims_since_ms) / 10);
        return CLAIM_PENDING;
    }
    const AppEntry *other = find_claimant(pass->entry, key, exempt_from_claims(pass));
    *who = other ? arena_text(&pass->arena, other->key) : NULL;
    return other ? CLAIM_TAKEN : CLAIM_NONE;
}
