/* Work that equal requests share. It belongs to its table and not to a caller, so callers may come and go, and its
 * outcome can wait for one that asks again. Which request may join which work is for the owner to decide.
 * Thread: I/O. */
#pragma once

#include "base/hash.h"
#include "base/map.h"
#include "io/loop.h"
#include "io/task.h"

typedef struct SharedWork SharedWork;

/* Valid when zeroed but for release. Must not move while in use. */
typedef struct {
    void (*release)(SharedWork *work); /* frees work that has ended, is not listed and has no caller */
    Map by_key;
    TaskGroup tasks; /* for the owner to run the work in */
    Timer *expiry;
} WorkTable;

/* The first member of the owner's struct, which may read it. */
struct SharedWork {
    WorkTable *table;
    Digest key;
    bool is_listed, has_ended;
    size_t callers;
    Error *error;
    int64_t expires_ms;
    Signal ended;
};

/* NULL if there is none, or its outcome has expired. */
void *shared_work_find(WorkTable *table, const Digest *key);
/* Lists new work, in place of any with that key. */
void shared_work_add(WorkTable *table, SharedWork *work, const Digest *key);
/* No later request will find it. May free it. */
void shared_work_forget(SharedWork *work);

/* Wakes its callers, and keeps the outcome for that long at most. Takes err. With a time of 0 it may free the work. */
void shared_work_end(SharedWork *work, Error *err, int64_t keep_ms);
/* Shortens that time. */
void shared_work_keep_at_most(SharedWork *work, int64_t ms);

/* AUTO(shared_work_leave) SharedWork *joined = shared_work_join(work);  keeps it alive. */
SharedWork *shared_work_join(SharedWork *work);
void shared_work_leave(SharedWork **work);
/* Waits until joined work has ended. The error is the wait's, not the work's. */
MUST_USE Error *shared_work_wait(SharedWork *work);

/* Cancels the tasks, and frees everything. abandon must end work that has no task yet, and leave the rest alone. Nobody
 * may be waiting. */
void work_table_close(WorkTable *table, void (*abandon)(SharedWork *work));
