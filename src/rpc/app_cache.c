/* Callers queue writes, the latest for each key, and one task sends the whole queue as a batch.
 *
 * Redis may lose anything at any time. Three things notice: a value equal to the last is offered as a renewal, and
 * written after all if the key is gone; a marker key, checked every few seconds, shows a flush; and after any failure
 * every Application is reported lost once Redis is back. */
#include "rpc/app_cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/metrics.h"
#include "io/pool.h"
#include "io/task.h"

#define KEY_VERSION "1.8.3"
#define CLUSTER_LIFETIME_MS "600000"
#define MARKER_LIFETIME_MS "60000"
#define MARKER_PERIOD_MS (2 * SECOND_MS)
#define FLUSH_PATIENCE_MS (4 * SECOND_MS)
#define MAX_QUEUED (8 * MIB)
#define COMPRESS_ON_POOL (256 * KIB)

typedef enum { ENTRY_TREE, ENTRY_RESOURCES, ENTRY_CLUSTER } EntryType;
static const char *const key_prefixes[] = {"app|resources-tree", "app|managed-resources", "cluster|info"};

typedef struct {
    uint64_t hashes[ENTRY_CLUSTER]; /* of what Redis has or is about to get; 0: nothing */
    uint64_t batch;                 /* the last that holds a write of its */
    bool lost;
} AppState;

typedef enum { WRITE_SET, WRITE_RENEW, WRITE_DELETE, WRITE_DONE } WriteAction;

typedef struct {
    EntryType type;
    WriteAction action;
    char *name;
    Buf value;
    bool packed; /* the value is gzip already */
} Write;

struct AppCache {
    AppCacheOptions options;
    Arena arena;
    StrList sentinels;
    const char *lifetime, *marker;
    char host[256];
    uint64_t seed;

    Map apps;   /* AppState by name */
    Map queued; /* Write by key */
    size_t queued_size;
    uint64_t batches_taken, batches_done;
    bool down, some_lost;
    Signal work, progress;
    Task *writer;
};

static Metric requests = {"argocd_redis_request_total", "Commands sent to Redis.", METRIC_COUNTER,
                          .labels = {"hostname", "initiator", "failed"}};
static Metric durations = {"argocd_redis_request_duration", "Seconds that Redis took over a batch of commands.",
                           METRIC_HISTOGRAM, .labels = {"hostname", "initiator"},
                           .bounds = {0.01, 0.05, 0.1, 0.25, 0.5, 1}};
#define INITIATOR "argocd-application-controller"

static char *key_of(const AppCache *cache, EntryType type, const char *name)
{
    return text_printf("%s|%s|" KEY_VERSION "%s", key_prefixes[type], name, cache->options.gzip ? ".gz" : "");
}

static void write_release(void *pointer)
{
    Write *write = pointer;
    free(write->name);
    buf_drop(&write->value);
    free(write);
}

static void batch_drop(Map *batch)
{
    map_clear(batch, write_release);
}

static void mark_lost(AppCache *cache, AppState *state)
{
    if (state)
        *state = (AppState){.lost = cache->some_lost = true};
}

/* The value is empty, or ends in a newline. It is taken if it is needed. */
static void enqueue_value(AppCache *cache, EntryType type, const char *name, WriteAction action, Buf *value,
                          bool packed)
{
    AUTO_FREE char *key = key_of(cache, type, name);
    Write *write = map_get(&cache->queued, key);
    if (write && action == WRITE_RENEW)
        return;
    if (!write) {
        write = NEW(Write);
        *write = (Write){.type = type, .name = text_dup(name)};
        map_put(&cache->queued, key, write);
    }
    write->action = action;
    cache->queued_size -= write->value.len;
    buf_drop(&write->value);
    write->value = *value;
    write->packed = packed;
    *value = (Buf){0};
    cache->queued_size += write->value.len;
    signal_wake_all(&cache->work);
}

static void enqueue(AppCache *cache, EntryType type, const char *name, WriteAction action, Str json)
{
    AUTO(buf_drop) Buf value = {0};
    if (json.len > 0)
        buf_printf(&value, STR_FMT "\n", STR_ARG(json));
    enqueue_value(cache, type, name, action, &value, false);
}

static bool has_room(const AppCache *cache)
{
    return !cache->down && cache->queued_size < MAX_QUEUED;
}

static void put(AppCache *cache, EntryType type, const char *app, EntryDraft *draft)
{
    if (!cache)
        return;
    AppState *state = map_get(&cache->apps, app);
    if (!state)
        map_put(&cache->apps, app, state = NEW(AppState));
    if (!has_room(cache)) {
        mark_lost(cache, state);
        return;
    }
    buf_add_char(&draft->text, '\n');
    uint64_t hash = hash_fast(buf_view(&draft->text), cache->seed + draft->hash) | 1;
    bool packed = draft->size > 0;
    if (packed)
        draft->text = entry_draft_finish(draft);
    enqueue_value(cache, type, app, hash == state->hashes[type] ? WRITE_RENEW : WRITE_SET, &draft->text, packed);
    state->hashes[type] = hash;
    state->batch = cache->batches_taken + 1;
}

void app_cache_put_tree(AppCache *cache, const char *app, Str json)
{
    AUTO(entry_draft_drop) EntryDraft draft = {0};
    buf_append(&draft.text, json);
    put(cache, ENTRY_TREE, app, &draft);
}

static Error *pack_draft(void *draft)
{
    entry_draft_pack(draft);
    return NULL;
}

Error *app_cache_pack(AppCache *cache, EntryDraft *draft)
{
    if (!cache || !cache->options.gzip || draft->text.len < COMPRESS_ON_POOL)
        return NULL;
    draft->hash = hash_fast(buf_view(&draft->text), cache->seed + draft->hash);
    return pool_run(pack_draft, draft);
}

void app_cache_put_resources(AppCache *cache, const char *app, EntryDraft *draft)
{
    put(cache, ENTRY_RESOURCES, app, draft);
}

/* Never a renewal, as argocd-server writes this key too. */
void app_cache_put_cluster(AppCache *cache, const char *server, Str json)
{
    if (cache && has_room(cache))
        enqueue(cache, ENTRY_CLUSTER, server, WRITE_SET, json);
}

void app_cache_delete_resources(AppCache *cache, const char *app)
{
    if (!cache)
        return;
    enqueue(cache, ENTRY_RESOURCES, app, WRITE_DELETE, STR(""));
    AppState *state = map_get(&cache->apps, app);
    if (state) {
        state->hashes[ENTRY_RESOURCES] = 0;
        state->batch = cache->batches_taken + 1;
    }
}

void app_cache_delete(AppCache *cache, const char *app)
{
    if (!cache)
        return;
    enqueue(cache, ENTRY_RESOURCES, app, WRITE_DELETE, STR(""));
    enqueue(cache, ENTRY_TREE, app, WRITE_DELETE, STR(""));
    app_cache_forget(cache, app);
}

void app_cache_forget(AppCache *cache, const char *app)
{
    if (cache)
        free(map_remove(&cache->apps, app));
}

bool app_cache_is_up(const AppCache *cache)
{
    return cache && !cache->down;
}

static Error *await_batch(AppCache *cache, uint64_t batch)
{
    int64_t deadline = clock_ms() + FLUSH_PATIENCE_MS;
    while (!cache->down && cache->batches_done < batch && clock_ms() < deadline) {
        Error *err = signal_wait(&cache->progress, MAX(deadline - clock_ms(), 0));
        if (error_is(err, ERR_CANCELLED))
            return err;
        error_drop(&err);
    }
    return NULL;
}

Error *app_cache_flush(AppCache *cache, const char *app)
{
    const AppState *state = cache ? map_get(&cache->apps, app) : NULL;
    return state ? await_batch(cache, state->batch) : NULL;
}

Error *app_cache_drain(AppCache *cache)
{
    return await_batch(cache, cache->batches_taken + (map_count(&cache->queued) > 0));
}

Error *app_cache_confirm(AppCache *cache, const char *app, bool *present)
{
    AppState *state = cache ? map_get(&cache->apps, app) : NULL;
    if (state && !cache->down) {
        for (EntryType type = ENTRY_TREE; type < ENTRY_CLUSTER; type++)
            enqueue(cache, type, app, WRITE_RENEW, STR(""));
        state->batch = cache->batches_taken + 1;
        TRY(app_cache_flush(cache, app));
        state = map_get(&cache->apps, app);
    }
    *present = !cache || (state && state->hashes[ENTRY_TREE] && state->hashes[ENTRY_RESOURCES]);
    return NULL;
}

/* Replaces a Buf with its gzip. */
static Error *compress_value(void *user)
{
    Buf *value = user;
    AUTO(entry_draft_drop) EntryDraft draft = {.text = *value};
    *value = entry_draft_finish(&draft);
    return NULL;
}

static Error *receive(AppCache *cache, Redis *redis, const redisReply **reply)
{
    Error *err = redis_receive(redis, reply);
    metric_add(&requests, 1, LABELS(cache->host, INITIATOR, err ? "true" : "false"));
    return err;
}

static Error *write_send(AppCache *cache, Redis *redis, const char *key, Write *write)
{
    Str lifetime = str_of(write->type == ENTRY_CLUSTER ? CLUSTER_LIFETIME_MS : cache->lifetime);
    if (write->action == WRITE_RENEW) {
        REDIS_SEND(redis, STR("PEXPIRE"), str_of(key), lifetime);
        return NULL;
    }
    if (write->action == WRITE_DELETE) {
        REDIS_SEND(redis, STR("DEL"), str_of(key));
    } else {
        if (cache->options.gzip && !write->packed)
            TRY(write->value.len < COMPRESS_ON_POOL ? compress_value(&write->value)
                                                    : pool_run(compress_value, &write->value));
        REDIS_SEND(redis, STR("SET"), str_of(key), buf_view(&write->value), STR("PX"), lifetime);
        buf_drop(&write->value);
    }
    if (write->type == ENTRY_TREE) {
        /* Argo CD names the tree's channel after the other entry. */
        AUTO_FREE char *channel = text_printf("%s|%s|" KEY_VERSION, key_prefixes[ENTRY_RESOURCES], write->name);
        REDIS_SEND(redis, STR("PUBLISH"), str_of(channel), STR(""));
    }
    return NULL;
}

/* Leaves as WRITE_SET the renewals that found no key and have a value, and all else as WRITE_DONE. */
static Error *batch_exchange(AppCache *cache, Redis *redis, const Map *batch)
{
    for (MapIter it = map_iter(batch); map_next(&it);)
        if (((Write *)it.value)->action != WRITE_DONE)
            TRY(write_send(cache, redis, it.key, it.value));
    for (MapIter it = map_iter(batch); map_next(&it);) {
        Write *write = it.value;
        if (write->action == WRITE_DONE)
            continue;
        const redisReply *reply = NULL;
        TRY(receive(cache, redis, &reply));
        bool renewal = write->action == WRITE_RENEW;
        bool missing = renewal && reply->integer == 0;
        if (missing && write->value.len == 0)
            mark_lost(cache, map_get(&cache->apps, write->name));
        write->action = missing && write->value.len > 0 ? WRITE_SET : WRITE_DONE;
        if (!renewal && write->type == ENTRY_TREE)
            TRY(receive(cache, redis, NULL));
    }
    return NULL;
}

static Error *write_queued(AppCache *cache, Redis *redis)
{
    AUTO(batch_drop) Map batch = cache->queued;
    cache->queued = (Map){0};
    cache->queued_size = 0;
    cache->batches_taken++;
    int64_t began = clock_ms();
    TRY(batch_exchange(cache, redis, &batch));
    /* A second round writes the values whose renewal found no key. */
    TRY(batch_exchange(cache, redis, &batch));
    metric_observe(&durations, (double)(clock_ms() - began) / SECOND_MS, LABELS(cache->host, INITIATOR));
    cache->batches_done = cache->batches_taken;
    signal_wake_all(&cache->progress);
    return NULL;
}

static Error *renew_all(AppCache *cache, Redis *redis)
{
    AUTO(strlist_drop) StrList owners = {0};
    for (MapIter it = map_iter(&cache->apps); map_next(&it);)
        for (EntryType type = ENTRY_TREE; type < ENTRY_CLUSTER; type++) {
            AUTO_FREE char *key = key_of(cache, type, it.key);
            if (((AppState *)it.value)->hashes[type] && !map_has(&cache->queued, key)) {
                REDIS_SEND(redis, STR("PEXPIRE"), str_of(key), str_of(cache->lifetime));
                strlist_add(&owners, it.key);
            }
        }
    for (size_t i = 0; i < owners.len; i++) {
        const redisReply *reply = NULL;
        TRY(receive(cache, redis, &reply));
        if (reply->integer == 0)
            mark_lost(cache, map_get(&cache->apps, owners.items[i]));
    }
    return NULL;
}

/* Being a write, this also fails on a server that is full, or has become a replica. */
static Error *touch_marker(AppCache *cache, Redis *redis, bool *was_there)
{
    REDIS_SEND(redis, STR("EXISTS"), str_of(cache->marker));
    REDIS_SEND(redis, STR("SET"), str_of(cache->marker), STR(""), STR("PX"), STR(MARKER_LIFETIME_MS));
    const redisReply *reply = NULL;
    TRY(receive(cache, redis, &reply));
    *was_there = reply->integer != 0;
    return receive(cache, redis, NULL);
}

static void report_lost(AppCache *cache)
{
    cache->some_lost = false;
    for (MapIter it = map_iter(&cache->apps); map_next(&it);) {
        AppState *state = it.value;
        if (state->lost && cache->options.on_lost)
            cache->options.on_lost(cache->options.user, it.key);
        state->lost = false;
    }
}

/* Returns only when the connection has failed. */
static Error *write_while_connected(AppCache *cache, unsigned *failures)
{
    AUTO(redis_drop) Redis *redis = NULL;
    TRY(redis_connect(&cache->options.redis, &redis));
    bool intact = false;
    TRY(touch_marker(cache, redis, &intact));
    if (cache->down)
        log_info("Redis is back");
    cache->down = false;
    for (int64_t checked = clock_ms(), renewed = checked;;) {
        if (clock_ms() - checked >= MARKER_PERIOD_MS) {
            TRY(touch_marker(cache, redis, &intact));
            checked = clock_ms();
            *failures = 0;
            if (!intact || checked - renewed >= cache->options.lifetime_ms / 3) {
                TRY(renew_all(cache, redis));
                renewed = checked;
            }
        }
        if (map_count(&cache->queued)) {
            TRY(write_queued(cache, redis));
        } else if (cache->some_lost) {
            report_lost(cache);
        } else {
            Error *err = signal_wait(&cache->work, MAX(checked + MARKER_PERIOD_MS - clock_ms(), 0));
            if (error_is(err, ERR_CANCELLED))
                return err;
            error_drop(&err);
        }
    }
}

static void go_down(AppCache *cache)
{
    cache->down = true;
    for (MapIter it = map_iter(&cache->apps); map_next(&it);)
        mark_lost(cache, it.value);
    for (MapIter it = map_iter(&cache->queued); map_next(&it);)
        if (((Write *)it.value)->action != WRITE_DELETE)
            write_release(map_remove(&cache->queued, it.key));
    cache->queued_size = 0;
    signal_wake_all(&cache->progress);
}

static void write_for_ever(void *user)
{
    AppCache *cache = user;
    for (unsigned failures = 0; !task_is_cancelled(); failures++) {
        AUTO(error_drop) Error *err = write_while_connected(cache, &failures);
        if (task_is_cancelled())
            return;
        if (!cache->down)
            log_warn("Redis is unavailable, so Argo CD's UI shows no resources; syncing goes on: %s", err->message);
        go_down(cache);
        error_discard(task_sleep(backoff_ms(failures, 200, 5 * SECOND_MS)));
    }
}

AppCache *app_cache_new(const AppCacheOptions *options)
{
    AppCache *cache = NEW(AppCache);
    cache->options = *options;
    RedisOptions *redis = &cache->options.redis;
    const char **texts[] = {&redis->address,           &redis->master,           &redis->username, &redis->password,
                            &redis->sentinel_username, &redis->sentinel_password};
    for (size_t i = 0; i < COUNT(texts); i++)
        *texts[i] = arena_copy(&cache->arena, str_of(*texts[i]));
    if (redis->sentinels)
        strlist_extend(&cache->sentinels, redis->sentinels);
    redis->sentinels = &cache->sentinels;

    AUTO_FREE char *id = random_hex(8);
    cache->marker = arena_printf(&cache->arena, "flotilla|marker|%s", id);
    cache->lifetime = arena_printf(&cache->arena, "%" PRId64, options->lifetime_ms);
    gethostname(cache->host, sizeof(cache->host) - 1);
    random_fill(&cache->seed, sizeof(cache->seed));
    cache->writer = task_start(write_for_ever, cache);
    return cache;
}

void app_cache_drop(AppCache **cache)
{
    AppCache *self = MOVE(*cache);
    if (!self)
        return;
    task_drop(&self->writer);
    batch_drop(&self->queued);
    map_clear(&self->apps, free);
    tls_drop(&self->options.redis.tls);
    strlist_drop(&self->sentinels);
    arena_drop(&self->arena);
    free(self);
}
