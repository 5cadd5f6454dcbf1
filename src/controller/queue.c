#include "controller/queue.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/apps.h"
#include "controller/clusters.h"
#include "controller/reconcile.h"

enum {
    URGENT_RESERVE = 4,   /* workers that only the urgent lane may use */
    BESIDE_PROBES = 2,    /* workers for the lower lanes while a commit goes out, so that they do not slow it */
    PARK_AFTER_MS = 2000, /* of waiting for a render */
    QUIET_MS = 1000,      /* without a refresh request, before the background lane is served */
    BACKGROUND_LATEST_MS = 20000,
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 30000,
};

static void unqueue(AppEntry *entry)
{
    Queue *queue = &entry->controller->queue;
    AppWork *work = entry->work;
    if (work->lane == LANE_NONE)
        return;
    TAILQ_REMOVE(&queue->lanes[work->lane], entry, work->link);
    queue->lengths[work->lane]--;
    work->lane = LANE_NONE;
}

void queue_wake(AppEntry *entry, unsigned wants, Lane lane)
{
    AppWork *work = entry->work;
    if (!work)
        return;
    work->wanted |= wants;
    if (work->task) {
        work->next_lane = MIN(work->next_lane, lane);
        return;
    }
    if (lane >= work->lane)
        return;
    Queue *queue = &entry->controller->queue;
    unqueue(entry);
    if (lane == LANE_BACKGROUND && queue->lengths[lane] == 0)
        queue->background_since_ms = clock_ms();
    TAILQ_INSERT_TAIL(&queue->lanes[lane], entry, work->link);
    queue->lengths[lane]++;
    work->lane = lane;
    timer_start_by(queue->timer, 0);
}

/* Among many Applications that were gained at once, those that may have drifted go first. */
static Lane first_lane(const AppEntry *entry)
{
    bool is_suspect = !entry->work->latest && clusters_changed_since_status(entry);
    return entry->operating || entry->deleted || is_suspect ? LANE_URGENT : LANE_NORMAL;
}

void queue_wake_key(Controller *controller, const char *key)
{
    AppEntry *entry = map_get(&controller->apps, key);
    if (entry && entry->work)
        queue_wake(entry, 0, MIN(first_lane(entry), entry->work->wanted & WANT_PROBE ? LANE_PROBE : LANE_NORMAL));
}

static void arm(AppWork *work)
{
    int64_t times[] = {work->poll_at_ms, work->later_at_ms}, now = clock_ms();
    timer_stop(work->timer);
    for (size_t i = 0; i < COUNT(times); i++)
        if (times[i] != 0)
            timer_start_by(work->timer, times[i] - now);
}

void queue_wake_in(AppEntry *entry, unsigned wants, int64_t delay_ms)
{
    AppWork *work = entry->work;
    if (!work)
        return;
    int64_t at = clock_ms() + MAX(delay_ms, 0);
    work->later_at_ms = work->later_at_ms ? MIN(work->later_at_ms, at) : at;
    work->wanted_later |= wants;
    arm(work);
}

void queue_schedule_poll(AppEntry *entry, int64_t polled_at_s)
{
    const ControllerOptions *options = entry->controller->options;
    int64_t period = options->resync_ms;
    if (options->hard_resync_ms > 0 && (period == 0 || options->hard_resync_ms < period))
        period = options->hard_resync_ms;
    /* The time may come from another machine's clock, so it can only shorten the wait. */
    int64_t age = MIN(MAX(clock_wall_s() - polled_at_s, 0) * SECOND_MS, period);
    int64_t jitter = (int64_t)random_below((uint64_t)MIN(options->resync_jitter_ms, period));
    entry->work->poll_at_ms = period > 0 ? clock_ms() + period - age + jitter : 0;
    arm(entry->work);
}

static void on_app_timer(void *user)
{
    AppEntry *entry = user;
    AppWork *work = entry->work;
    int64_t now = clock_ms();
    if (work->later_at_ms != 0 && work->later_at_ms <= now) {
        /* A repository that was out of reach is asked again. */
        if (work->wanted_later & WANT_POLL)
            work->fresh_since_ms = now;
        queue_wake(entry, work->wanted_later, entry->operating || entry->deleted ? LANE_URGENT : LANE_NORMAL);
        work->later_at_ms = 0;
        work->wanted_later = 0;
    }
    if (work->poll_at_ms != 0 && work->poll_at_ms <= now) {
        /* Half a period, so that the Applications of one repository share their polls. */
        work->fresh_since_ms = MAX(work->fresh_since_ms, now - entry->controller->options->resync_ms / 2);
        queue_wake(entry, WANT_POLL, LANE_NORMAL);
        queue_schedule_poll(entry, clock_wall_s());
    }
    arm(work);
}

void queue_park(AppEntry *entry)
{
    Queue *queue = &entry->controller->queue;
    queue->busy -= entry->work->holds_worker;
    queue->probing -= entry->work->holds_worker && entry->work->task_lane == LANE_PROBE;
    entry->work->holds_worker = false;
    timer_start_by(queue->timer, 0);
}

static void report_if_drained(Controller *controller, unsigned slot)
{
    Queue *queue = &controller->queue;
    if (queue->running[slot] == 0 && slot_set_has(&queue->draining, slot)) {
        slot_set_remove(&queue->draining, slot);
        shard_drained(controller->shard, slot);
    }
}

static void end_pass(AppEntry *entry)
{
    AppWork *work = entry->work;
    task_drop(&work->task);
    queue_park(entry);
    entry->controller->queue.running[work->task_slot]--;
    report_if_drained(entry->controller, work->task_slot);
}

static void retry_later(AppEntry *entry, const Error *err)
{
    AppWork *work = entry->work;
    /* Losing a race is routine, and so is a refusal while the slot is on its way out. */
    bool routine =
        (err->kind == ERR_CONFLICT && work->failures < 5) || !queue_accepts(entry->controller, work->task_slot);
    log_app(routine ? LOG_DEBUG : LOG_WARN, entry->key, "will try again: %s", err->message);
    free(work->waiting);
    work->waiting = routine ? NULL : text_printf("another try after: %s", err->message);
    queue_wake_in(entry, WANT_COMPARE, backoff_ms(work->failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS));
}

static void run_pass(void *user)
{
    AppEntry *entry = user;
    AppWork *work = entry->work;
    AUTO(error_drop) Error *err = reconcile(entry);
    if (task_is_cancelled())
        return;
    if (!err)
        work->failures = 0;
    else if (err->kind != ERR_CANCELLED)
        retry_later(entry, err);
    end_pass(entry);
    if (work->next_lane != LANE_NONE)
        queue_wake(entry, 0, work->next_lane);
    apps_settle(entry);
}

void queue_interrupt(AppEntry *entry)
{
    AppWork *work = entry->work;
    if (!work || !work->task || work->render_since_ms == 0)
        return;
    end_pass(entry);
    queue_wake(entry, WANT_COMPARE, MIN(work->next_lane, LANE_NORMAL));
}

void queue_hurry(AppEntry *entry)
{
    queue_wake(entry, WANT_COMPARE, LANE_URGENT);
    /* Its first render here may be queued behind those of a whole handover. Asking again raises its priority. */
    if (!entry->work->latest && entry->work->task_lane != LANE_URGENT)
        queue_interrupt(entry);
}

static bool slot_is_open(const Controller *controller, unsigned slot)
{
    return controller->options->shadow || queue_accepts(controller, slot);
}

static void start_pass(AppEntry *entry)
{
    Queue *queue = &entry->controller->queue;
    AppWork *work = entry->work;
    work->task_lane = work->lane;
    unqueue(entry);
    /* What it wants is kept, and whoever opens the slot again wakes it. */
    if (!slot_is_open(entry->controller, entry->slot))
        return;
    work->next_lane = LANE_NONE;
    work->task_slot = entry->slot;
    work->holds_worker = true;
    work->task = task_start(run_pass, entry);
    queue->busy++;
    queue->probing += work->task_lane == LANE_PROBE;
    queue->running[entry->slot]++;
}

/* So that one slow clone, or a plugin found by discovery, cannot keep every worker. */
static void park_slow_renders(Controller *controller)
{
    int64_t now = clock_ms();
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        AppWork *work = ((AppEntry *)it.value)->work;
        if (work->holds_worker && work->render_since_ms != 0 && now - work->render_since_ms >= PARK_AFTER_MS)
            queue_park(it.value);
    }
}

static void dispatch(void *user)
{
    Controller *controller = user;
    Queue *queue = &controller->queue;
    int64_t now = clock_ms();
    int64_t background_at = MIN(queue->quiet_at_ms, queue->background_since_ms + BACKGROUND_LATEST_MS);
    for (Lane lane = LANE_URGENT; lane < LANE_NONE; lane++) {
        size_t limit = (size_t)controller->options->workers + (lane == LANE_URGENT ? URGENT_RESERVE : 0);
        if (lane > LANE_PROBE && queue->probing > 0)
            limit = MIN(limit, queue->probing + BESIDE_PROBES);
        if (lane == LANE_BACKGROUND && queue->lengths[lane] > 0 && now < background_at) {
            timer_start_by(queue->timer, background_at - now);
            break;
        }
        while (queue->busy < limit && !TAILQ_EMPTY(&queue->lanes[lane]))
            start_pass(TAILQ_FIRST(&queue->lanes[lane]));
    }
    if (queue->busy < (size_t)controller->options->workers && queue->probing == 0)
        return;
    if (now - queue->parked_at_ms >= PARK_AFTER_MS / 4) {
        queue->parked_at_ms = now;
        park_slow_renders(controller);
    }
    timer_start_by(queue->timer, PARK_AFTER_MS / 4);
}

void queue_note_refresh(Controller *controller)
{
    controller->queue.quiet_at_ms = clock_ms() + QUIET_MS;
}

bool queue_accepts(const Controller *controller, unsigned slot)
{
    return controller->shard && !controller->rival && shard_accepts(controller->shard, slot);
}

void queue_drain(Controller *controller, const SlotSet *slots)
{
    for (MapIter it = map_iter(&controller->instances); map_next(&it);)
        if (slot_set_has(slots, ((AppEntry *)it.value)->work->task_slot))
            queue_interrupt(it.value);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        if (slot_set_has(slots, slot)) {
            slot_set_add(&controller->queue.draining, slot);
            report_if_drained(controller, slot);
        }
}

void queue_admit(AppEntry *entry)
{
    AppWork *work = entry->work;
    work->lane = work->next_lane = LANE_NONE;
    work->timer = timer_new(on_app_timer, entry);
    queue_wake(entry, WANT_COMPARE, first_lane(entry));
}

void queue_evict(AppEntry *entry)
{
    if (entry->work->task)
        end_pass(entry);
    unqueue(entry);
    timer_drop(&entry->work->timer);
}

void queue_init(Controller *controller)
{
    for (Lane lane = LANE_URGENT; lane < LANE_NONE; lane++)
        TAILQ_INIT(&controller->queue.lanes[lane]);
    controller->queue.timer = timer_new(dispatch, controller);
}

void queue_drop(Queue *queue)
{
    timer_drop(&queue->timer);
}
