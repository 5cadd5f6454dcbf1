#include "plugin/packs.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/map.h"
#include "io/loop.h"
#include "io/task.h"
#include "plugin/order.h"
#include "plugin/workdir.h"

#define KEPT_MS (6 * HOUR_MS)

struct PackStore {
    char *dir;
    Map asked_ms; /* by name: when it was last asked for */
    Gate adding;
    Timer *sweeper;
};

static void sweep(void *user)
{
    PackStore *store = user;
    for (MapIter it = map_iter(&store->asked_ms); map_next(&it);) {
        if (clock_ms() - *(int64_t *)it.value < KEPT_MS)
            continue;
        AUTO_FREE char *path = path_join(store->dir, it.key);
        unlink(path);
        free(map_remove(&store->asked_ms, it.key));
    }
    if (map_count(&store->asked_ms) > 0)
        timer_start(store->sweeper, HOUR_MS);
}

PackStore *pack_store_new(const char *dir)
{
    PackStore *store = NEW(PackStore);
    *store = (PackStore){text_dup(dir), .adding.limit = 1, .sweeper = timer_new(sweep, store)};
    return store;
}

void pack_store_drop(PackStore **store)
{
    if (!*store)
        return;
    timer_drop(&(*store)->sweeper);
    map_clear(&(*store)->asked_ms, free);
    free((*store)->dir);
    mem_drop((void *)store);
}

bool pack_name_is_valid(const char *name)
{
    if (!text_starts(name, "pack-") || strlen(name) > 100)
        return false;
    const char *id = name + strlen("pack-"), *extension = id + strspn(id, "0123456789abcdef");
    return text_is(extension, ".pack") || text_is(extension, ".idx");
}

bool pack_store_has(PackStore *store, const char *name)
{
    int64_t *asked_ms = map_get(&store->asked_ms, name);
    if (asked_ms)
        *asked_ms = clock_ms();
    return asked_ms != NULL;
}

Error *pack_store_add(PackStore *store, const char *name, const char *path)
{
    if (!pack_name_is_valid(name))
        return error_new(ERR_INVALID, "%.100s is not the name of a Git pack", name);
    TRY(gate_enter(&store->adding));
    AUTO(gate_release) Gate *held = &store->adding;
    if (pack_store_has(store, name))
        return NULL;
    AUTO_FREE char *kept = path_join(store->dir, name);
    TRY(fs_make_dirs(store->dir, 0700));
    unlink(kept);
    TRY(workdir_link_or_copy(path, kept));
    int64_t *asked_ms = NEW(int64_t);
    *asked_ms = clock_ms();
    map_put(&store->asked_ms, name, asked_ms);
    timer_start_by(store->sweeper, HOUR_MS);
    return NULL;
}

Error *pack_store_lend(PackStore *store, const PluginCall *call, const char *order_dir)
{
    AUTO_FREE char *lent_dir = path_join(order_dir, ORDER_PACKS);
    for (size_t i = 0; call->packs && i < call->packs->len; i++) {
        const char *name = call->packs->items[i];
        if (call->dir && !pack_store_has(store, name)) {
            AUTO_FREE char *path = text_printf("%s/" PLUGIN_PACK_DIR "/%s", call->dir, name);
            TRY(pack_store_add(store, name, path));
        }
        if (!pack_store_has(store, name))
            return error_new(ERR_UNAVAILABLE, "the Git pack %.100s has not arrived", name);
        AUTO_FREE char *kept = path_join(store->dir, name), *lent = path_join(lent_dir, name);
        TRY(fs_make_dirs(lent_dir, 0700));
        TRY(workdir_link_or_copy(kept, lent));
    }
    return NULL;
}
