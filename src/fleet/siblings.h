/* Before an object is deleted: have the Applications that could have taken it over said what they want?
 *
 * An object can move from one Application to another in one commit, and the two reach that commit at different times,
 * perhaps on different shards. So a check resolves the branch and waits for each sibling (an Application with a source
 * in the same repository, and the same cluster) to be compared at or past that commit. It passes over those that the
 * commit cannot have affected. Once it is clear, apps_wanting has the answer.
 * Thread: the loop's only. A check runs in a task of its own, so no pass has to wait for it. */
#pragma once

#include "fleet/apps.h"
#include "fleet/revisions.h"
#include "model/project.h"
#include "sync/deletion.h"

typedef struct SiblingCheck SiblingCheck;

/* The stores and the App are borrowed for the check's life. The rest is copied. */
typedef struct {
    const Apps *apps;
    Revisions *revisions;
    Config *config;
    ManifestSource *source;
    const App *app;
    const json_t *sources;
    const json_t *base_revisions; /* of each source, when the Application last wanted the objects */
    const json_t *own_revisions;  /* at which it does not; NULL if it does not matter what it wants at later ones */
    const json_t *objects;        /* [{group, kind, namespace, name}] */
    const char *known_broken;     /* a sibling that an earlier check found broken, or NULL */
    ProjectCluster cluster;
    bool is_cascade;
    void (*on_change)(void *user); /* of the verdict; must not wait */
    void *user;
} SiblingCheckSpec;

SiblingCheck *sibling_check_start(const SiblingCheckSpec *spec);
void sibling_check_drop(SiblingCheck **handle);

/* Waits a moment for a check that has only just begun, since most are clear at once. */
MUST_USE Error *sibling_check_settle(SiblingCheck *check);
/* REASON_NONE once it is clear. The subject is borrowed until the next wait. */
DeletionVerdict sibling_check_verdict(const SiblingCheck *check);
/* Once it is clear: the revisions at which it was, to serve as the next check's base. */
const json_t *sibling_check_revisions(const SiblingCheck *check);
