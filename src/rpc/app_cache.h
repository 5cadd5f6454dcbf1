/* The Redis entries from which argocd-server shows resource trees, diffs and clusters.
 *
 * Only a flush and a confirmation wait, and nothing fails: values are queued for a task that writes them, and dropped
 * while Redis is away. Only a hash of each is kept. The cache renews its entries' lifetimes by itself, so a value that
 * has not changed need not be put again until on_lost asks for it.
 *
 * app is the instance name: "name", or "namespace_name". Every function accepts a NULL cache, and then does nothing. */
#pragma once

#include "rpc/entry_draft.h"
#include "rpc/redis.h"

/* Redis lacks this Application's entries, after an outage, a restart or a flush: put both again. Must not wait or call
 * the cache. */
typedef void AppCacheLost(void *user, const char *app);

typedef struct {
    RedisOptions redis; /* copied, and tls is taken over */
    bool gzip;
    int64_t lifetime_ms;
    AppCacheLost *on_lost;
    void *user;
} AppCacheOptions;

typedef struct AppCache AppCache;
AppCache *app_cache_new(const AppCacheOptions *options);
void app_cache_drop(AppCache **cache);

/* False while Redis is away. Values are then dropped unread, so the caller may put an empty one without building it. */
bool app_cache_is_up(const AppCache *cache);

/* json is one document, and is copied. A changed tree is announced to those who watch it. */
void app_cache_put_tree(AppCache *cache, const char *app, Str json);

/* Compresses the text so far, if it is long and Redis is to get gzip. Waits. */
MUST_USE Error *app_cache_pack(AppCache *cache, EntryDraft *draft);
/* The draft is one document, and may be emptied. The caller has hidden Secrets' data. */
void app_cache_put_resources(AppCache *cache, const char *app, EntryDraft *draft);

/* Lasts ten minutes and is not renewed: put it every ten seconds or so. */
void app_cache_put_cluster(AppCache *cache, const char *server, Str json);

/* For an Application whose spec is invalid. */
void app_cache_delete_resources(AppCache *cache, const char *app);
/* Deletes both entries, for an Application that is gone. */
void app_cache_delete(AppCache *cache, const char *app);
/* Leaves the entries to whoever owns the Application now. */
void app_cache_forget(AppCache *cache, const char *app);

/* Waits until what was put for app is in Redis, as argocd-server expects once the refresh annotation is cleared.
 * Returns at once while Redis is away, and within a few seconds when it stalls. The only error is ERR_CANCELLED. */
MUST_USE Error *app_cache_flush(AppCache *cache, const char *app);
/* The same for all that has been put. A large entry that is put after this finds room in the queue, and leaves room. */
MUST_USE Error *app_cache_drain(AppCache *cache);
/* Asks Redis whether it still has both entries. Waits as app_cache_flush does. */
MUST_USE Error *app_cache_confirm(AppCache *cache, const char *app, bool *present);
