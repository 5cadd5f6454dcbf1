#include "controller/owned.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"

enum { FIRST_RETRY_MS = 100, LONGEST_RETRY_MS = 30000, ROUTINE_CONFLICTS = 5, MAX_UPDATED_OBJECTS = 16 };

void owned_wake(Owned *owned, unsigned wants, Priority priority)
{
    owned->schedule.wanted |= wants;
    queue_wake(owned->item, priority);
}

void owned_wake_for_update(Owned *owned, LiveKey key)
{
    Schedule *schedule = &owned->schedule;
    json_auto_t *entry =
        json_pack("{ss?ssss?ss}", "group", key.group, "kind", key.kind, "namespace", key.ns, "name", key.name);
    schedule->updated = schedule->updated ? schedule->updated : json_array();
    bool listed = false;
    DOC_EACH(other, schedule->updated)
        listed = listed || json_equal(entry, other);
    if (!listed && json_array_size(schedule->updated) < MAX_UPDATED_OBJECTS)
        listed = json_array_append(schedule->updated, entry) == 0;
    owned_wake(owned, listed ? WANT_OBJECTS : WANT_COMPARE, PRIORITY_URGENT);
}

void owned_wake_for_edit(Owned *owned, const json_t *app)
{
    const App *summary = owned->app;
    bool refresh = app_refresh_request(app) != REFRESH_NONE;
    bool new_operation = summary->operating && operation_phase(app_operation_state(app)) != OPERATION_RUNNING;
    if (refresh)
        queue_delay_background(owned->services->queue);
    if (refresh || new_operation || !app_compared_sources(app))
        freshness_demand(&owned->freshness, clock_ms());
    Want want = refresh && known_synced_holds(&owned->known_synced, summary->edit_mark) ? WANT_POLL : WANT_COMPARE;
    if (summary->operating || summary->deleted)
        owned_wake(owned, want, PRIORITY_URGENT);
    else /* For a refresh, a pass that began now could only wait for the refs. */
        owned_wake(owned, want,
                   refresh && revisions_renew_for(owned->services->revisions, summary) ? PRIORITY_NONE
                                                                                       : PRIORITY_NORMAL);
}

static void arm(Schedule *schedule)
{
    int64_t times[] = {schedule->poll_at_ms, schedule->later_at_ms}, now = clock_ms();
    timer_stop(schedule->timer);
    for (size_t i = 0; i < COUNT(times); i++)
        if (times[i] != 0)
            timer_start_by(schedule->timer, times[i] - now);
}

void owned_wake_in(Owned *owned, unsigned wants, int64_t delay_ms)
{
    Schedule *schedule = &owned->schedule;
    int64_t at = clock_ms() + MAX(delay_ms, 0);
    schedule->later_at_ms = schedule->later_at_ms ? MIN(schedule->later_at_ms, at) : at;
    schedule->wanted_later |= wants;
    arm(schedule);
}

void owned_schedule_poll(Owned *owned, int64_t polled_at_s)
{
    const ControllerOptions *options = owned->services->options;
    int64_t period = options->resync_ms;
    if (options->hard_resync_ms > 0 && (period == 0 || options->hard_resync_ms < period))
        period = options->hard_resync_ms;
    /* The time may come from another machine's clock, so it can only shorten the wait. */
    int64_t age = MIN(MAX(clock_wall_s() - polled_at_s, 0) * SECOND_MS, period);
    int64_t jitter = (int64_t)random_below((uint64_t)MIN(options->resync_jitter_ms, period));
    owned->schedule.poll_at_ms = period > 0 ? clock_ms() + period - age + jitter : 0;
    arm(&owned->schedule);
}

bool owned_has_poll(const Owned *owned)
{
    return owned->schedule.poll_at_ms != 0;
}

static void on_timer(void *user)
{
    Owned *owned = user;
    Schedule *schedule = &owned->schedule;
    int64_t now = clock_ms();
    if (schedule->later_at_ms != 0 && schedule->later_at_ms <= now) {
        /* A repository that was out of reach is asked again. */
        if (schedule->wanted_later & WANT_POLL)
            freshness_demand(&owned->freshness, now);
        owned_wake(owned, schedule->wanted_later,
                   owned->app->operating || owned->app->deleted ? PRIORITY_URGENT : PRIORITY_NORMAL);
        schedule->later_at_ms = 0;
        schedule->wanted_later = 0;
    }
    if (schedule->poll_at_ms != 0 && schedule->poll_at_ms <= now) {
        freshness_poll(&owned->freshness, now, owned->services->options->resync_ms);
        /* One that has only a new revision to show has just been looked at. */
        owned_wake(owned, WANT_POLL, schedule->yielding_since_ms != 0 ? PRIORITY_BACKGROUND : PRIORITY_NORMAL);
        owned_schedule_poll(owned, clock_wall_s());
    }
    arm(schedule);
}

void owned_interrupt(Owned *owned)
{
    if (!queue_is_rendering(owned->item))
        return;
    owned->schedule.wanted |= WANT_COMPARE;
    queue_restart(owned->item);
}

void owned_interrupt_for_commit(Owned *owned)
{
    if (owned->renders.interrupted || !queue_is_rendering(owned->item))
        return;
    owned->renders.interrupted = true;
    owned_interrupt(owned);
}

unsigned owned_take_wanted(Owned *owned)
{
    unsigned wanted = owned->schedule.wanted;
    owned->schedule.wanted = 0;
    return wanted;
}

void owned_still_want(Owned *owned, unsigned wants)
{
    owned->schedule.wanted |= wants;
}

void owned_note_result(Owned *owned, const Error *failure, bool is_routine)
{
    Schedule *schedule = &owned->schedule;
    if (!failure) {
        schedule->failures = 0;
        return;
    }
    is_routine |= failure->kind == ERR_CONFLICT && schedule->failures < ROUTINE_CONFLICTS;
    log_app(is_routine ? LOG_DEBUG : LOG_WARN, owned->app->key, "will try again: %s", failure->message);
    kept_wait_set(&owned->report.wait, is_routine ? (Wait){0} : (Wait){WAIT_RETRY, failure->message});
    owned_wake_in(owned, WANT_COMPARE, backoff_ms(schedule->failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS));
}

static void on_memory_granted(Reservation *reservation)
{
    Owned *owned = (Owned *)((char *)reservation - offsetof(Owned, reservation));
    kept_wait_drop(&owned->report.wait);
    queue_wake(owned->item, MIN(queue_pass_priority(owned->item), PRIORITY_NORMAL));
}

Owned *owned_new(const Services *services, const App *app, struct Ownership *ownership)
{
    Owned *owned = NEW(Owned);
    *owned = (Owned){{app},
                     app,
                     services,
                     ownership,
                     queue_add(services->queue, owned),
                     .reservation = {services->pass_budget, on_memory_granted},
                     .schedule.timer = timer_new(on_timer, owned)};
    freshness_reset(&owned->freshness, clock_ms());
    apps_keep_text(app, true);
    return owned;
}

void owned_drop(Owned **handle)
{
    Owned *owned = *handle;
    queue_remove(&owned->item);
    reservation_drop(&owned->reservation);
    timer_drop(&owned->schedule.timer);
    sibling_check_drop(&owned->siblings.check);
    map_drop(&owned->siblings.objects);
    json_decref(owned->siblings.base);
    app_watch_drop(&owned->dependencies.watch);
    json_decref(owned->dependencies.revisions);
    error_drop(&owned->damage.damage);
    renders_drop(&owned->renders);
    compare_cache_drop(&owned->compared);
    json_decref(owned->schedule.updated);
    free(owned->published.orphan_ns);
    app_report_drop(&owned->report);
    apps_keep_text(owned->app, false);
    mem_drop(handle);
}
