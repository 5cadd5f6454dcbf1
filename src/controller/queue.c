#include "controller/queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "io/loop.h"
#include "io/task.h"

enum {
    URGENT_RESERVE = 4,   /* workers that only urgent items may use */
    BESIDE_COMMIT = 2,    /* workers for the lower priorities while a commit goes out, so that they do not slow it */
    QUIET_MS = 1000,      /* without a refresh request, before the background is served */
    SAVED_WRITE_MS = 50,  /* by which each request for an item of the background lets the rest wait longer */
    SLOW_STALLS = 4,      /* a render that takes this many times stall_ms is stuck, even while other passes end */
    STUCK_PER_WORKER = 8, /* on one peer; further passes keep their workers, which bounds the memory */
};

typedef enum { WORKER_NONE, WORKER_HELD, WORKER_RELEASED, WORKER_STUCK } WorkerUse;

struct QueueItem {
    Queue *queue;
    void *owner;
    TAILQ_ENTRY(QueueItem) link; /* in its line, or among those that hold a worker */
    Priority priority, next_priority, pass_priority;
    Task *task;
    WorkerUse worker;
    bool rendering, dropping;
    bool is_troubled; /* its pass began while one of its peers was */
    uint64_t stuck_on;
    int64_t began_ms;
};

typedef TAILQ_HEAD(, QueueItem) Items;

typedef struct {
    uint64_t peer;
    size_t stuck;
} Trouble;

struct Queue {
    QueueSpec spec;
    Items lines[PRIORITY_NONE], working;
    size_t lengths[PRIORITY_NONE];
    size_t busy, busy_with_commit, busy_troubled;
    VEC(Trouble) troubles;
    int64_t quiet_at_ms, background_since_ms, progress_ms;
    Timer *timer;
};

static Trouble *trouble_with(const Queue *queue, uint64_t peer)
{
    for (size_t i = 0; i < queue->troubles.len; i++)
        if (queue->troubles.items[i].peer == peer)
            return &queue->troubles.items[i];
    return NULL;
}

static bool has_troubled_peer(const QueueItem *item)
{
    if (item->queue->troubles.len == 0)
        return false;
    Peers peers = item->queue->spec.peers(item->owner);
    return trouble_with(item->queue, peers.cluster) || trouble_with(item->queue, peers.repository);
}

static void unqueue(QueueItem *item)
{
    if (item->priority == PRIORITY_NONE)
        return;
    TAILQ_REMOVE(&item->queue->lines[item->priority], item, link);
    item->queue->lengths[item->priority]--;
    item->priority = PRIORITY_NONE;
}

void queue_wake(QueueItem *item, Priority priority)
{
    Queue *queue = item->queue;
    if (item->task) {
        item->next_priority = MIN(item->next_priority, priority);
        return;
    }
    if (priority >= item->priority)
        return;
    /* Requests for a large fleet outlast background_ms, and a status stored ahead of its request is stored twice. */
    if (item->priority == PRIORITY_BACKGROUND && priority == PRIORITY_NORMAL)
        queue->background_since_ms = MIN(queue->background_since_ms + SAVED_WRITE_MS, clock_ms());
    unqueue(item);
    if (priority == PRIORITY_BACKGROUND && queue->lengths[priority] == 0)
        queue->background_since_ms = clock_ms();
    TAILQ_INSERT_TAIL(&queue->lines[priority], item, link);
    queue->lengths[priority]++;
    item->priority = priority;
    timer_start_by(queue->timer, 0);
}

void queue_release_worker(QueueItem *item)
{
    Queue *queue = item->queue;
    if (item->worker != WORKER_HELD)
        return;
    TAILQ_REMOVE(&queue->working, item, link);
    queue->busy--;
    queue->busy_with_commit -= item->pass_priority == PRIORITY_COMMIT;
    queue->busy_troubled -= item->is_troubled;
    item->worker = WORKER_RELEASED;
    timer_start_by(queue->timer, 0);
}

static void mark_stuck(QueueItem *item)
{
    Queue *queue = item->queue;
    Peers peers = queue->spec.peers(item->owner);
    uint64_t peer = item->rendering ? peers.repository : peers.cluster;
    if (!trouble_with(queue, peer))
        vec_push(&queue->troubles, (Trouble){peer});
    Trouble *trouble = trouble_with(queue, peer);
    /* A pass that waits for a render holds next to no memory. */
    if (!item->rendering && trouble->stuck >= STUCK_PER_WORKER * queue->spec.workers)
        return;
    trouble->stuck++;
    item->stuck_on = peer;
    queue_release_worker(item);
    item->worker = WORKER_STUCK;
}

static void end_pass(QueueItem *item, bool cancelled)
{
    Queue *queue = item->queue;
    Trouble *trouble = item->worker == WORKER_STUCK ? trouble_with(queue, item->stuck_on) : NULL;
    if (trouble && --trouble->stuck == 0)
        *trouble = queue->troubles.items[--queue->troubles.len];
    if (item->worker == WORKER_HELD)
        queue->progress_ms = clock_ms();
    queue_release_worker(item);
    item->worker = WORKER_NONE;
    item->rendering = false;
    timer_start_by(queue->timer, 0);
    queue_wake(item, item->next_priority);
    queue->spec.end(item->owner, cancelled);
}

static void run_pass(void *user)
{
    QueueItem *item = user;
    item->queue->spec.run(item->owner);
    if (item->dropping)
        return;
    task_drop(&item->task);
    end_pass(item, false);
}

void queue_restart(QueueItem *item)
{
    item->next_priority = MIN(item->next_priority, PRIORITY_NORMAL);
    item->dropping = true;
    bool dropped = task_try_drop(&item->task);
    item->dropping = false;
    if (dropped)
        end_pass(item, true);
}

static void start_pass(QueueItem *item)
{
    Queue *queue = item->queue;
    item->pass_priority = item->priority;
    unqueue(item);
    if (!queue->spec.begin(item->owner))
        return;
    item->next_priority = PRIORITY_NONE;
    item->is_troubled = has_troubled_peer(item);
    item->worker = WORKER_HELD;
    item->began_ms = clock_ms();
    item->task = task_start(run_pass, item);
    TAILQ_INSERT_TAIL(&queue->working, item, link);
    queue->busy++;
    queue->busy_with_commit += item->pass_priority == PRIORITY_COMMIT;
    queue->busy_troubled += item->is_troubled;
}

static size_t worker_limit(const Queue *queue, Priority priority)
{
    size_t limit = queue->spec.workers + (priority == PRIORITY_URGENT ? URGENT_RESERVE : 0);
    bool commit_goes_out = priority > PRIORITY_COMMIT && queue->busy_with_commit > 0;
    return commit_goes_out ? MIN(limit, queue->busy_with_commit + BESIDE_COMMIT) : limit;
}

static void serve(Queue *queue, Priority priority, bool troubled)
{
    size_t troubled_limit = MAX(queue->spec.workers / 2, 1) + (priority == PRIORITY_URGENT ? URGENT_RESERVE / 2 : 0);
    for (QueueItem *item = TAILQ_FIRST(&queue->lines[priority]), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        if (queue->busy >= worker_limit(queue, priority) || (troubled && queue->busy_troubled >= troubled_limit))
            return;
        if (has_troubled_peer(item) == troubled)
            start_pass(item);
    }
}

static void release_stuck_passes(Queue *queue, int64_t now_ms)
{
    bool stalled = now_ms - queue->progress_ms >= queue->spec.stall_ms;
    for (QueueItem *item = TAILQ_FIRST(&queue->working), *next; item; item = next) {
        next = TAILQ_NEXT(item, link);
        int64_t stalls = (now_ms - item->began_ms) / queue->spec.stall_ms;
        if ((stalled && stalls > 0) || (item->rendering && stalls >= SLOW_STALLS))
            mark_stuck(item);
    }
}

static bool serve_all(Queue *queue, int64_t now_ms)
{
    int64_t background_at = MIN(queue->quiet_at_ms, queue->background_since_ms + queue->spec.background_ms);
    Priority last = now_ms < background_at ? PRIORITY_NORMAL : PRIORITY_BACKGROUND;
    if (last == PRIORITY_NORMAL && queue->lengths[PRIORITY_BACKGROUND] > 0)
        timer_start_by(queue->timer, background_at - now_ms);
    size_t waiting = 0;
    for (Priority priority = PRIORITY_URGENT; priority <= last; priority++)
        serve(queue, priority, false);
    for (Priority priority = PRIORITY_URGENT; priority <= last; priority++) {
        serve(queue, priority, true);
        waiting += queue->lengths[priority];
    }
    return waiting == 0;
}

static void dispatch(void *user)
{
    Queue *queue = user;
    int64_t now_ms = clock_ms();
    if (serve_all(queue, now_ms))
        return;
    release_stuck_passes(queue, now_ms);
    timer_start_by(queue->timer, queue->spec.stall_ms / 2);
}

void queue_delay_background(Queue *queue)
{
    queue->quiet_at_ms = clock_ms() + QUIET_MS;
}

bool queue_is_busy(const Queue *queue)
{
    size_t waiting = 0;
    for (Priority priority = PRIORITY_URGENT; priority < PRIORITY_BACKGROUND; priority++)
        waiting += queue->lengths[priority];
    return waiting > 0;
}

void queue_note_rendering(QueueItem *item, bool rendering)
{
    item->rendering = rendering;
}

bool queue_is_running(const QueueItem *item)
{
    return item->task != NULL;
}

bool queue_is_rendering(const QueueItem *item)
{
    return item->rendering;
}

Priority queue_priority(const QueueItem *item)
{
    return item->priority;
}

Priority queue_pass_priority(const QueueItem *item)
{
    return item->pass_priority;
}

size_t queue_length(const Queue *queue, Priority priority)
{
    return queue->lengths[priority];
}

size_t queue_place(const QueueItem *item)
{
    if (item->priority >= PRIORITY_BACKGROUND)
        return 0;
    size_t place = 1;
    for (Priority priority = PRIORITY_URGENT; priority < item->priority; priority++)
        place += item->queue->lengths[priority];
    for (const QueueItem *ahead = TAILQ_FIRST(&item->queue->lines[item->priority]); ahead && ahead != item;
         ahead = TAILQ_NEXT(ahead, link))
        place++;
    return place;
}

QueueItem *queue_add(Queue *queue, void *owner)
{
    QueueItem *item = NEW(QueueItem);
    *item = (QueueItem){queue, owner, .priority = PRIORITY_NONE, .next_priority = PRIORITY_NONE};
    return item;
}

void queue_remove(QueueItem **handle)
{
    QueueItem *item = *handle;
    if (!item)
        return;
    if (item->task) {
        item->dropping = true;
        task_drop(&item->task);
        end_pass(item, true);
    }
    unqueue(item);
    mem_drop(handle);
}

Queue *queue_new(const QueueSpec *spec)
{
    Queue *queue = NEW(Queue);
    *queue = (Queue){*spec, .timer = timer_new(dispatch, queue)};
    for (Priority priority = PRIORITY_URGENT; priority < PRIORITY_NONE; priority++)
        TAILQ_INIT(&queue->lines[priority]);
    TAILQ_INIT(&queue->working);
    return queue;
}

void queue_drop(Queue **handle)
{
    if (!*handle)
        return;
    timer_drop(&(*handle)->timer);
    vec_drop(&(*handle)->troubles);
    mem_drop(handle);
}
