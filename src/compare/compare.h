/* Pairs an Application's manifests with the live objects of its destination, and diffs them. It changes nothing in the
 * cluster, and needs no controller.
 *
 * Objects are parsed whole one at a time, and only if their manifest or their resourceVersion has changed since the
 * comparison that the context's cache remembers. */
#pragma once

#include "compare/comparison.h"
#include "render/source.h"

/* What the Application should consist of: local manifests if there are any, else renders, else a failure. */
typedef struct {
    const json_t *sources;         /* array */
    const json_t *revisions;       /* array of what the sources resolved to; may be empty after a failure */
    const json_t *local_manifests; /* array of strings */
    RenderResult *const *renders;  /* one for each source; they must last as long as the Comparison */
    uint64_t content;              /* hash of the renders */
    const Error *failure;          /* ERR_UNAVAILABLE: a repository or the repo-server is out of reach */
} Manifests;

/* The live state must be ready. What is wrong with the Application or its cluster becomes a ComparisonError among the
 * conditions; the only error is ERR_CANCELLED. Waits. */
MUST_USE Error *compare(const CompareContext *context, const Manifests *manifests, Comparison **out);
/* The same with no manifests and no diff: every tracked root is a resource without a target. */
MUST_USE Error *compare_tracked(const CompareContext *context, Comparison **out);
/* The failed comparison for a cluster that cannot be asked. */
Comparison *comparison_unreachable(const CompareContext *context, const json_t *sources, const Error *cause);

/* After events on these live objects and no other change: compares them alone. *same says that they are Synced, and
 * that a full comparison would have the verdict of the last one that the cache saw. The only error is ERR_CANCELLED.
 * Waits. */
MUST_USE Error *compare_again(const CompareContext *context, const Manifests *manifests, const LiveKey *keys,
                              size_t count, bool *same);
