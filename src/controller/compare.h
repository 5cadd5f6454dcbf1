/* Renders an Application's sources and pairs the targets with live objects. Stages nothing. */
#pragma once

#include "controller/pass.h"
#include "diff/diff.h"

typedef enum {
    COMPARE_OPERATION, /* at the given sources and revisions; one that is not a commit or version is resolved anew */
    COMPARE_REFRESH,   /* the spec's sources, at the latest revisions known */
    COMPARE_LIVE_ONLY, /* no render and no diff: every tracked root is a resource without a target */
} CompareMode;

typedef struct {
    CompareMode mode;
    const json_t *sources;         /* array; NULL: the spec's */
    const json_t *revisions;       /* array, parallel to sources; an absent or empty one is the targetRevision */
    const json_t *local_manifests; /* array of strings; if not empty, used in place of a render */
} CompareRequest;

/* A target with its live object; either may be NULL. Live hooks are resources without a target. Read only. */
typedef struct {
    LiveKey key;
    const char *version;
    json_t *target, *live;
    Diff diff;
    bool self_referenced; /* false for a live object whose tracking id names another: never prune it */
    bool permitted;       /* the Project allows its kind */
} Resource;

/* Lives in the pass's arena. */
typedef struct {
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
    uint64_t content;     /* hash of the rendered manifests */
    uint64_t fingerprint; /* changes whenever a target, a live object or the way of comparing does */
} Comparison;

/* Needs pass->project and pass->view. What is wrong with the Application or its cluster becomes a ComparisonError
 * among the conditions; the only errors are ERR_CANCELLED and those of pass_commit. Waits. */
MUST_USE Error *compare_app(Pass *pass, const CompareRequest *request, Comparison **out);

/* Why the comparison failed; NULL if it did not. */
const char *comparison_failure(const Comparison *comparison);
/* Whether it failed for no fault of the Application's. */
bool comparison_met_outage(const Comparison *comparison);
