#include "io/shared_work.h"

#include "base/clock.h"

static void free_if_unused(SharedWork *work)
{
    if (work->is_listed || work->callers > 0 || !work->has_ended)
        return;
    error_drop(&work->error);
    work->table->release(work);
}

void shared_work_forget(SharedWork *work)
{
    if (work->is_listed)
        map_remove(&work->table->by_key, work->key.hex);
    work->is_listed = false;
    free_if_unused(work);
}

static bool has_expired(const SharedWork *work)
{
    return work->has_ended && work->expires_ms <= clock_ms();
}

static void forget_expired(void *user)
{
    WorkTable *table = user;
    for (MapIter it = map_iter(&table->by_key); map_next(&it);) {
        SharedWork *work = it.value;
        if (has_expired(work))
            shared_work_forget(work);
        else if (work->has_ended)
            timer_start_by(table->expiry, MAX(work->expires_ms - clock_ms(), SECOND_MS));
    }
}

void *shared_work_find(WorkTable *table, const Digest *key)
{
    SharedWork *work = map_get(&table->by_key, key->hex);
    return work && !has_expired(work) ? work : NULL;
}

void shared_work_add(WorkTable *table, SharedWork *work, const Digest *key)
{
    *work = (SharedWork){table, *key, .is_listed = true, .expires_ms = INT64_MAX};
    SharedWork *earlier = map_get(&table->by_key, work->key.hex);
    if (earlier)
        shared_work_forget(earlier);
    map_put(&table->by_key, work->key.hex, work);
}

void shared_work_keep_at_most(SharedWork *work, int64_t ms)
{
    work->expires_ms = MIN(work->expires_ms, clock_ms() + ms);
    if (!work->table->expiry)
        work->table->expiry = timer_new(forget_expired, work->table);
    timer_start_by(work->table->expiry, ms);
}

void shared_work_end(SharedWork *work, Error *err, int64_t keep_ms)
{
    work->has_ended = true;
    work->error = err;
    signal_wake_all(&work->ended);
    if (keep_ms > 0 && work->is_listed)
        shared_work_keep_at_most(work, keep_ms);
    else
        shared_work_forget(work);
}

SharedWork *shared_work_join(SharedWork *work)
{
    work->callers++;
    return work;
}

void shared_work_leave(SharedWork **work)
{
    SharedWork *self = MOVE(*work);
    if (self && --self->callers == 0)
        free_if_unused(self);
}

Error *shared_work_wait(SharedWork *work)
{
    while (!work->has_ended)
        TRY(signal_wait(&work->ended, NO_TIMEOUT));
    return NULL;
}

void work_table_close(WorkTable *table, void (*abandon)(SharedWork *work))
{
    for (MapIter it = map_iter(&table->by_key); map_next(&it);) {
        if (!((SharedWork *)it.value)->has_ended)
            abandon(it.value);
    }
    task_group_drop(&table->tasks);
    for (MapIter it = map_iter(&table->by_key); map_next(&it);)
        shared_work_forget(it.value);
    timer_drop(&table->expiry);
}
