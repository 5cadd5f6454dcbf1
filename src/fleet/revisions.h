/* What each branch, tag or version range points at. All Applications that follow one share a watch of it, so a poll or
 * a webhook costs one remote call. Thread: the loop's only. */
#pragma once

#include "fleet/app.h"
#include "render/source.h"

typedef struct Revisions Revisions;

typedef struct {
    uint64_t repo; /* source_repo_hash */
    const char *target;
    const Map *directories; /* those that hold a changed file, at any depth; empty if that is not known */
    bool was_pushed;        /* our own webhook told of it */
} RevisionMove;

/* Neither may wait. */
typedef struct {
    void (*on_move)(void *user, const RevisionMove *move);
    /* What the Application with that key asked for is known now. */
    void (*on_answer)(void *user, const char *key);
    void *user;
} RevisionsEvents;

/* The source is borrowed. */
Revisions *revisions_new(ManifestSource *source, RevisionsEvents events);
void revisions_drop(Revisions **handle);

typedef struct {
    const json_t *repo;   /* Repository, with its credentials */
    const json_t *source; /* for its URL, chart and tag prefix */
    const char *target;
} RevisionName;

/* Both are NULL while the answer is on its way. They are borrowed until the next wait. */
typedef struct {
    const char *revision;
    const Error *error;
} RevisionAnswer;

/* What the name meant at some moment after since_ms. If that is not known yet, it is asked for, and on_answer follows
 * for `key`. Never waits. */
RevisionAnswer revisions_ask(Revisions *revisions, RevisionName name, int64_t since_ms, const char *key);
/* The same, but it waits for the answer. The caller frees *out. */
MUST_USE Error *revisions_await(Revisions *revisions, RevisionName name, int64_t since_ms, char **out);
/* Resolves anew what the Application is known to follow. False if that is nothing, so that no on_answer follows. */
bool revisions_renew_for(Revisions *revisions, const App *app);

/* Whether the name was seen to point at `revision` no earlier than at `other`. Both are of revision_hash. */
bool revisions_is_at_or_past(Revisions *revisions, RevisionName name, uint64_t revision, uint64_t other);

/* There is reason to think that the repository has moved: soon resolves again what we follow of it, unless one of those
 * already points at this revision. 0 is no revision. */
void revisions_hint(Revisions *revisions, uint64_t repo, uint64_t revision);
/* At once resolves again what we follow of the repositories in that group of fleet/pushes.h. */
void revisions_renew_group(Revisions *revisions, unsigned push_group);
/* Forgets the watches that nobody has asked about for that long. */
void revisions_tidy(Revisions *revisions, int64_t unused_ms);
