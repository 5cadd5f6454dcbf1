/* Pairs an Application's manifests with the live objects of its destination, and diffs them. It changes nothing in the
 * cluster, and needs no controller. */
#pragma once

#include "base/arena.h"
#include "compare/dry_runs.h"
#include "diff/diff.h"
#include "live/live.h"
#include "live/schemas.h"
#include "model/project.h"
#include "render/source.h"

/* Whose objects are compared, where and how. Everything is borrowed for the life of the arena. */
typedef struct {
    Arena *arena;
    const json_t *app;
    const char *key;      /* "namespace/name" */
    const char *instance; /* its name in tracking marks */
    const Settings *settings;
    const json_t *project; /* effective */
    const ProjectCluster *cluster;
    Live *live;
    Schemas *schemas;
    DryRuns *dry_runs;
    bool server_side_diff;
    /* Optional. The instance name of another Application that wants the object, or NULL. */
    const char *(*wanted_by_other)(void *user, LiveKey key);
    void *user;
    /* Optional. Whether an Application of that instance name exists, or may; without it, all do. */
    bool (*application_exists)(void *user, const char *instance);
} CompareContext;

/* What the Application should consist of: local manifests if there are any, else renders, else a failure. */
typedef struct {
    const json_t *sources;         /* array */
    const json_t *revisions;       /* array of what the sources resolved to; may be empty after a failure */
    const json_t *local_manifests; /* array of strings */
    RenderResult *const *renders;  /* one for each source; read only until compare returns */
    uint64_t content;              /* hash of the renders */
    const Error *failure;          /* ERR_UNAVAILABLE: a repository or the repo-server is out of reach */
} Manifests;

/* A target with its live object; either may be NULL. Live hooks are resources without a target. Read only. */
typedef struct {
    LiveKey key;
    const char *version;
    json_t *target, *live;
    size_t source; /* with a rendered target, the index of its source */
    Diff diff;
    bool self_referenced; /* false for a live object whose tracking id names another: never prune it */
    bool permitted;       /* the Project allows its kind */
} Resource;

/* Lives in the context's arena. */
typedef struct {
    CompareContext context;
    Resource *resources; /* sorted by key */
    size_t count;
    json_t *hooks;        /* array of all hook targets, delete hooks included, with their namespaces set */
    json_t *sources;      /* array */
    json_t *revisions;    /* array of the resolved revisions; empty if nothing was rendered */
    json_t *source_types; /* array, likewise */
    json_t *conditions;   /* array of {type, message} */
    Differ *differ;
    /* Targets, live objects or diffs could not be loaded, so resources may be incomplete: act on none of them. */
    bool failed;
    bool transient;       /* it failed because a repository or the repo-server is out of reach */
    bool unreachable;     /* or because the cluster is */
    bool retry;           /* a schema or a dry run could not be had this time, so compare again soon */
    uint64_t content;     /* hash of the rendered manifests */
    uint64_t fingerprint; /* changes whenever a target, a live object or the way of comparing does */
} Comparison;

/* The live state must be ready. What is wrong with the Application or its cluster becomes a ComparisonError among the
 * conditions; the only error is ERR_CANCELLED. Waits. */
MUST_USE Error *compare(const CompareContext *context, const Manifests *manifests, Comparison **out);
/* The same with no manifests and no diff: every tracked root is a resource without a target. */
MUST_USE Error *compare_tracked(const CompareContext *context, Comparison **out);
/* The failed comparison for a cluster that cannot be asked. */
Comparison *comparison_unreachable(const CompareContext *context, const json_t *sources, const Error *cause);

/* Why the comparison failed; NULL if it did not. */
const char *comparison_failure(const Comparison *comparison);
/* Whether it failed for no fault of the Application's. */
bool comparison_met_outage(const Comparison *comparison);
