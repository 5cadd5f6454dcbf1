/* The entries in Redis from which Argo CD's UI shows trees, diffs and clusters. Each function accepts a NULL cache. */
#pragma once

#include "compare/compare.h"
#include "fleet/apps.h"
#include "fleet/clusters.h"
#include "rpc/app_cache.h"

void redis_entries_put_tree(AppCache *cache, const char *instance, const json_t *tree);
/* Secrets are masked. An entry that takes over max_size as Redis gets it is deleted instead. *bytes is the size of its
 * text. Waits. */
MUST_USE Error *redis_entries_put_diffs(AppCache *cache, const Comparison *comparison, size_t max_size, size_t *bytes);
/* For an Application whose spec is invalid. */
void redis_entries_put_nothing(AppCache *cache, const char *instance);
void redis_entries_put_clusters(AppCache *cache, const Clusters *clusters, const Apps *apps);
