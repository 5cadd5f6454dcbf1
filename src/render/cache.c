/* One file an entry, named by its key. There is no index: a file's modification time is its last use, and only the
 * total size is remembered. Files are not synced, as the checksum catches what a crash tore. */
#include "render/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/metrics.h"
#include "budget/budget.h"
#include "budget/parse_cost.h"
#include "io/pool.h"
#include "io/task.h"

#define FORMAT "flrend01"
enum { BLOCK_BYTES = 4096, INLINE_BYTES = 256 * 1024, MAX_ENTRY_BYTES = 256 << 20, KEEP_PERCENT = 80 };

/* It follows the payload, so that a hit needs no copy. */
typedef struct {
    char format[8];
    int64_t written_ms;
    uint64_t checksum;
} Trailer;

struct RenderCache {
    char *dir;
    uint64_t max_bytes, bytes;
    Gate writing;
};

static Metric size_metric = {"flotilla_render_cache_bytes", "Disk used by cached renders.", METRIC_GAUGE};
static Metric damaged_metric = {"flotilla_render_cache_damaged_total", "Cache entries that failed their check.",
                                METRIC_COUNTER};

static uint64_t disk_bytes(uint64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static uint64_t checksum_of(const Digest *key, int64_t written_ms, Str payload)
{
    return hash_fast(payload, hash_fast(str_of(key->hex), (uint64_t)written_ms));
}

typedef struct {
    char *name;
    uint64_t bytes;
    int64_t used_ns;
} DiskEntry;

typedef struct {
    const char *dir;
    uint64_t keep_bytes, bytes;
} Sweep;

static int by_last_use(const void *left, const void *right)
{
    const DiskEntry *a = left, *b = right;
    return (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

static Error *sweep_directory(void *user)
{
    Sweep *sweep = user;
    DIR *dir = opendir(sweep->dir);
    if (!dir)
        return fs_make_dirs(sweep->dir, 0700);
    AUTO(vec_drop) VEC(DiskEntry) entries = {0};
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat info;
        if (fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
            continue;
        DiskEntry found = {text_dup(entry->d_name), disk_bytes((uint64_t)info.st_size),
                           info.st_mtim.tv_sec * INT64_C(1000000000) + info.st_mtim.tv_nsec};
        sweep->bytes += found.bytes;
        vec_push(&entries, found);
    }
    mem_sort(entries.items, entries.len, sizeof(DiskEntry), by_last_use);
    for (size_t i = 0; i < entries.len; i++) {
        if (sweep->bytes > sweep->keep_bytes && unlinkat(dirfd(dir), entries.items[i].name, 0) == 0)
            sweep->bytes -= entries.items[i].bytes;
        free(entries.items[i].name);
    }
    closedir(dir);
    return NULL;
}

static void set_size(RenderCache *cache, uint64_t bytes)
{
    cache->bytes = bytes;
    metric_set(&size_metric, (double)bytes, NULL);
}

Error *render_cache_new(const char *dir, uint64_t max_bytes, RenderCache **out)
{
    Sweep sweep = {dir, max_bytes};
    TRY(sweep_directory(&sweep));
    RenderCache *cache = NEW(RenderCache);
    *cache = (RenderCache){.dir = text_dup(dir), .max_bytes = max_bytes, .writing = {.limit = 1}};
    set_size(cache, sweep.bytes);
    *out = cache;
    return NULL;
}

void render_cache_drop(RenderCache **cache)
{
    if (*cache)
        free((*cache)->dir);
    mem_drop((void *)cache);
}

typedef struct {
    const char *path;
    const Digest *key;
    Buf *contents;
    Str payload;
    int64_t written_ms;
} Transfer;

static Error *read_entry(void *user)
{
    Transfer *transfer = user;
    Buf *contents = transfer->contents;
    TRY(fs_read(transfer->path, MAX_ENTRY_BYTES, contents));
    Trailer trailer;
    if (contents->len < sizeof trailer)
        return error_new(ERR_INVALID, "it is cut short");
    memcpy(&trailer, contents->data + contents->len - sizeof trailer, sizeof trailer);
    buf_resize(contents, contents->len - sizeof trailer);
    if (memcmp(trailer.format, FORMAT, sizeof trailer.format) != 0 ||
        trailer.checksum != checksum_of(transfer->key, trailer.written_ms, buf_view(contents)))
        return error_new(ERR_INVALID, "its checksum is wrong");
    transfer->written_ms = trailer.written_ms;
    (void)utimensat(AT_FDCWD, transfer->path, NULL, 0);
    return NULL;
}

static Error *read_on_pool(void *transfer)
{
    return pool_run(read_entry, transfer);
}

static Error *read_within_budget(Transfer *transfer, size_t size)
{
    return size > INLINE_BYTES ? budget_run_holding(copy_cost(size), NULL, read_on_pool, transfer)
                               : read_entry(transfer);
}

bool render_cache_get(RenderCache *cache, const Digest *key, int64_t max_age_ms, Buf *payload)
{
    if (!cache)
        return false;
    AUTO_FREE char *path = text_printf("%s/%s", cache->dir, key->hex);
    struct stat info;
    if (stat(path, &info) != 0)
        return false;
    Transfer transfer = {path, key, payload};
    AUTO(error_drop) Error *err = read_within_budget(&transfer, (size_t)info.st_size);
    if (!err && (max_age_ms == 0 || clock_wall_ms() - transfer.written_ms < max_age_ms))
        return true;
    buf_drop(payload);
    if (err && err->kind != ERR_CANCELLED && err->kind != ERR_NOT_FOUND) {
        log_warn("rendering again in place of the cache entry %s: %s", path, err->message);
        metric_add(&damaged_metric, 1, NULL);
        render_cache_remove(cache, key);
    }
    return false;
}

static Error *write_entry(void *user)
{
    const Transfer *transfer = user;
    Trailer trailer = {.written_ms = transfer->written_ms};
    memcpy(trailer.format, FORMAT, sizeof trailer.format);
    trailer.checksum = checksum_of(transfer->key, trailer.written_ms, transfer->payload);
    AUTO_FREE char *dir = path_dir(transfer->path);
    TRY(fs_make_dirs(dir, 0700));
    AUTO_FREE char *draft = text_printf("%s.XXXXXX", transfer->path);
    AUTO(fd_drop) int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_errno("creating %s", draft);
    Error *err = fd_write_all(fd, transfer->payload);
    if (!err)
        err = fd_write_all(fd, (Str){(const char *)&trailer, sizeof trailer});
    if (!err && rename(draft, transfer->path) != 0)
        err = error_errno("renaming %s", draft);
    if (err)
        (void)unlink(draft);
    return err;
}

static Error *store(RenderCache *cache, const Digest *key, Str payload, int64_t age_ms)
{
    uint64_t bytes = disk_bytes(payload.len + sizeof(Trailer));
    TRY(gate_enter(&cache->writing));
    AUTO(gate_release) Gate *held = &cache->writing;
    render_cache_remove(cache, key);
    if (cache->bytes + bytes > cache->max_bytes) {
        Sweep sweep = {cache->dir, MIN(cache->max_bytes / 100 * KEEP_PERCENT, cache->max_bytes - bytes)};
        TRY(pool_run(sweep_directory, &sweep));
        set_size(cache, sweep.bytes);
    }
    AUTO_FREE char *path = text_printf("%s/%s", cache->dir, key->hex);
    Transfer transfer = {path, key, .payload = payload, .written_ms = clock_wall_ms() - age_ms};
    TRY(pool_run(write_entry, &transfer));
    set_size(cache, cache->bytes + bytes);
    return NULL;
}

bool render_cache_put(RenderCache *cache, const Digest *key, Str payload, int64_t age_ms)
{
    if (!cache || disk_bytes(payload.len + sizeof(Trailer)) > cache->max_bytes)
        return false;
    AUTO(error_drop) Error *err = store(cache, key, payload, age_ms);
    if (err && err->kind != ERR_CANCELLED)
        log_warn("caching a render: %s", err->message);
    return !err;
}

void render_cache_remove(RenderCache *cache, const Digest *key)
{
    if (!cache)
        return;
    AUTO_FREE char *path = text_printf("%s/%s", cache->dir, key->hex);
    struct stat info;
    if (stat(path, &info) == 0 && unlink(path) == 0)
        set_size(cache, cache->bytes - MIN(cache->bytes, disk_bytes((uint64_t)info.st_size)));
}
