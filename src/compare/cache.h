/* What one Application's last comparison found, so that the next need not parse what has not changed. It holds hashes
 * and no objects, and losing it costs only time. */
#pragma once

#include <stdint.h>

#include "compare/dry_runs.h"

/* Of one object. */
typedef struct {
    uint64_t key, manifest, version; /* hashes of its key, of its target, and of its uid and resourceVersion */
    uint64_t compared;               /* hash of the part of the live object that a diff reads */
    uint64_t marks;                  /* hash of the live metadata that a verdict goes by */
    char *health_message;            /* owned; NULL when empty */
    uint32_t source, offset;         /* where a settled one's manifest is in the renders */
    uint32_t knowledge;              /* of a modified one, from diff_knowledge_of */
    uint8_t health;                  /* a HealthStatus */
    bool modified;
    bool lasting; /* it holds until the manifest or the version changes */
    bool settled; /* it is lasting, and the live object is there and is as its manifest says */
} CachedOutcome;
void outcome_drop(CachedOutcome *outcome);
/* Whether an Application's status would say the same of both. */
bool outcome_reads_the_same(const CachedOutcome *a, const CachedOutcome *b);

/* Valid when zeroed. One comparison at a time may use it. */
typedef struct {
    CachedOutcome *outcomes; /* sorted by key */
    size_t count;
    uint64_t basis;   /* hash of the way of comparing */
    uint64_t content; /* of the renders, if the outcomes are those of a whole comparison of them; else 0 */
    DryRuns dry_runs;
} CompareCache;
void compare_cache_drop(CompareCache *cache);

/* Starts a comparison. Outcomes that were reached on another basis are forgotten. */
void compare_cache_begin(CompareCache *cache, uint64_t basis);
/* NULL if there is none. Valid until the cache is next begun or filled. */
CachedOutcome *compare_cache_find(const CompareCache *cache, uint64_t key);
/* Ends a comparison, and replaces all outcomes. */
void compare_cache_fill_take(CompareCache *cache, CachedOutcome *outcomes, size_t count, uint64_t content);
