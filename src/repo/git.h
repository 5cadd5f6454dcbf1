/* Git repositories: their refs, their mirror and their commits. Private to this folder. Functions that return an Error
 * wait. */
#pragma once

#include "repo/objects.h"
#include "repo/remote.h"

/* Whether git can be given the remote's URL. Does not wait. */
MUST_USE Error *gitrepo_check_url(const Remote *remote);

typedef struct {
    const char *name;
    const char *object, *commit; /* they differ for an annotated tag */
} Ref;

typedef struct {
    Buf text;
    VEC(Ref) refs; /* sorted by name, and pointing into text */
} RefList;

/* *out is borrowed until the next wait. */
MUST_USE Error *refs_get(Remote *remote, int64_t fresh_after_ms, const RefList **out);
/* The ref that a name or a version range stands for, or NULL. */
const Ref *refs_find(const RefList *list, const char *revision);
/* The names under a prefix such as "refs/tags/", without it. If commit is set, only those that point to it. */
void refs_names(const RefList *list, const char *prefix, const char *commit, StrList *out);
/* *out is a full commit id, or the revision itself if that can only be a shortened one. */
MUST_USE Error *refs_resolve(Remote *remote, const char *revision, int64_t fresh_after_ms, char **out);

/* Makes the mirror hold an object, given by its full or shortened id. *out is a new reference. */
MUST_USE Error *mirror_obtain(Remote *remote, const char *id, ObjectStore **out);
MUST_USE Error *mirror_fetch_lfs(Remote *remote, const char *commit);
void mirror_drop(struct Mirror **handle);

MUST_USE Error *gitrepo_resolve(Remote *remote, const RepoQuery *query, char **out);
MUST_USE Error *gitrepo_open(Remote *remote, const RepoQuery *query, Snapshot **out);
