#include "compare/cache.h"

#include <stdlib.h>

void outcome_drop(CachedOutcome *outcome)
{
    mem_drop(&outcome->health_message);
}

bool outcome_reads_the_same(const CachedOutcome *a, const CachedOutcome *b)
{
    return a->key == b->key && a->manifest == b->manifest && a->marks == b->marks && a->modified == b->modified &&
           a->health == b->health && text_is(a->health_message, b->health_message);
}

static void forget_outcomes(CompareCache *cache)
{
    for (size_t i = 0; i < cache->count; i++)
        outcome_drop(&cache->outcomes[i]);
    mem_drop(&cache->outcomes);
    cache->count = 0;
}

void compare_cache_drop(CompareCache *cache)
{
    forget_outcomes(cache);
    dry_runs_drop(&cache->dry_runs);
    *cache = (CompareCache){0};
}

void compare_cache_begin(CompareCache *cache, uint64_t basis)
{
    if (cache->basis != basis)
        compare_cache_drop(cache);
    cache->basis = basis;
    cache->content = 0;
}

static int compare_keys(const void *left, const void *right)
{
    const CachedOutcome *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

CachedOutcome *compare_cache_find(const CompareCache *cache, uint64_t key)
{
    return cache->count
               ? bsearch(&(CachedOutcome){key}, cache->outcomes, cache->count, sizeof(CachedOutcome), compare_keys)
               : NULL;
}

void compare_cache_fill_take(CompareCache *cache, CachedOutcome *outcomes, size_t count, uint64_t content)
{
    forget_outcomes(cache);
    mem_sort(outcomes, count, sizeof(CachedOutcome), compare_keys);
    cache->outcomes = count > 0 ? mem_resize(outcomes, count, sizeof(CachedOutcome)) : outcomes;
    cache->count = count;
    cache->content = content;
    dry_runs_trim(&cache->dry_runs, count);
}
