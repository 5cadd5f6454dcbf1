/* The result of a comparison, and the context that it was made in. */
#pragma once

#include "base/arena.h"
#include "compare/cache.h"
#include "diff/diff.h"
#include "health/health.h"
#include "live/live.h"
#include "live/schemas.h"
#include "model/project.h"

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
    CompareCache *cache;
    bool server_side_diff;
    /* Optional. The instance name of another Application that wants the object, or NULL. */
    const char *(*wanted_by_other)(void *user, LiveKey key);
    void *user;
    /* Optional. Whether an Application of that instance name exists, or may; without it, all do. */
    bool (*application_exists)(void *user, const char *instance);
} CompareContext;

/* A target with its live object; either may be NULL. Live hooks are resources without a target. Read only. */
typedef struct {
    LiveKey key;
    const char *version;
    json_t *target, *live; /* outlines: see live/outline.h */
    size_t source;         /* with a rendered target, the index of its source */
    Health health;         /* of live; the message lives in the arena */
    bool modified;         /* a target alone is, a live object alone is not */
    bool self_referenced;  /* false for a live object whose tracking id names another: never prune it */
    bool permitted;        /* the Project allows its kind */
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
    Str *manifests; /* the text of each target, by the id of its outline */
    /* Targets, live objects or diffs could not be loaded, so resources may be incomplete: act on none of them. */
    bool failed;
    bool transient;       /* it failed because a repository or the repo-server is out of reach */
    bool unreachable;     /* or because the cluster is */
    bool retry;           /* a schema or a dry run could not be had this time, so compare again soon */
    uint64_t content;     /* hash of the rendered manifests */
    uint64_t fingerprint; /* changes whenever a target, a live object or the way of comparing does */
} Comparison;

/* An empty comparison. sources may be NULL. */
Comparison *comparison_new(const CompareContext *context, const json_t *sources);

/* The text of a target that is an outline, or a copy of one; empty for any other. */
Str comparison_manifest(const Comparison *comparison, const json_t *target);

/* Why the comparison failed; NULL if it did not. */
const char *comparison_failure(const Comparison *comparison);
/* Whether it failed for no fault of the Application's. */
bool comparison_met_outage(const Comparison *comparison);
