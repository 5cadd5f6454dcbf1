#include "unit/shard_sim.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum { EVENT_WAKE, EVENT_ARRIVE, EVENT_ANSWER, EVENT_WATCH, EVENT_LISTED, EVENT_DRAINED } EventKind;

typedef struct SimEvent {
    int64_t at;
    uint64_t sequence;
    EventKind kind;
    SimProcess *process;
    Sender sender;
    bool is_awaited; /* a request whose sender has not been told that it failed */
    LeaseRequest request;
    Answer answer;
    LeaseState lease;
    SlotSet slots;
} SimEvent;

static int64_t up_to(Sim *sim, int64_t ms)
{
    return (int64_t)rng_below(&sim->rng, (uint64_t)ms + 1);
}

static int64_t clock_of(const SimProcess *process)
{
    return process->clock_offset + (int64_t)((double)process->sim->now * process->clock_rate);
}

static bool is_earlier(const SimEvent *a, const SimEvent *b)
{
    return a->at != b->at ? a->at < b->at : a->sequence < b->sequence;
}

static void enqueue(Sim *sim, SimEvent *event)
{
    vec_push(&sim->queue, event);
    SimEvent **heap = sim->queue.items;
    size_t at = sim->queue.len - 1;
    for (; at > 0 && is_earlier(event, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static SimEvent *dequeue(Sim *sim)
{
    SimEvent **heap = sim->queue.items, *first = heap[0], *last = heap[--sim->queue.len];
    size_t at = 0;
    for (size_t child = 1; child < sim->queue.len; at = child, child = 2 * at + 1) {
        child += child + 1 < sim->queue.len && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static SimEvent *schedule(SimProcess *process, EventKind kind, int64_t at)
{
    SimEvent *event = NEW(SimEvent);
    event->at = at;
    event->sequence = process->sim->sequence++;
    event->kind = kind;
    event->process = process;
    enqueue(process->sim, event);
    return event;
}

static void free_event(SimEvent *event)
{
    free(event->request.table);
    free((char *)event->lease.table);
    free(event);
}

static void free_lease(void *lease)
{
    free((char *)((LeaseState *)lease)->table);
    free(lease);
}

/* A watch keeps its order, however late it is. */
static SimEvent *schedule_on_watch(SimProcess *process, EventKind kind)
{
    Sim *sim = process->sim;
    int64_t at = MAX(sim->now + up_to(sim, sim->latency_ms), MAX(process->deaf_until, process->cut_off_until));
    process->last_event_at = MAX(process->last_event_at, at);
    return schedule(process, kind, process->last_event_at);
}

static void show(SimProcess *process, const char *name, const LeaseState *lease)
{
    SimEvent *event = schedule_on_watch(process, EVENT_WATCH);
    event->request.name = word_of(name);
    event->lease = lease ? *lease : (LeaseState){0};
    event->lease.table = NULL;
}

static void publish(Sim *sim, const char *name)
{
    LeaseState *lease = map_get(&sim->leases, name);
    if (lease)
        snprintf(lease->version.text, sizeof lease->version.text, "%" PRIu64, ++sim->revision);
    for (size_t i = 0; i < sim->processes.len; i++)
        if (sim->processes.items[i]->member)
            show(sim->processes.items[i], name, lease);
}

const LeaseState *sim_lease(const Sim *sim, const char *name)
{
    return map_get(&sim->leases, name);
}

void sim_delete_lease(Sim *sim, const char *name)
{
    if (!map_has(&sim->leases, name))
        return;
    free_lease(map_remove(&sim->leases, name));
    publish(sim, name);
}

void sim_edit_lease(Sim *sim, const char *name, int64_t format, const char *table)
{
    LeaseState *lease = map_get(&sim->leases, name);
    if (!lease)
        return;
    lease->format = format;
    lease->holder = NO_WORD;
    lease->duration_ms = 0;
    text_set((char **)&lease->table, table);
    publish(sim, name);
}

static Answer serve(Sim *sim, const SimProcess *sender, const LeaseRequest *request)
{
    const char *name = request->name.text;
    LeaseState *lease = map_get(&sim->leases, name);
    if (!lease && request->verb != LEASE_CREATE)
        return ANSWER_NOT_FOUND;
    if (lease && (request->verb == LEASE_CREATE || (request->uid.text[0] && !word_is(&request->uid, &lease->uid)) ||
                  (request->version.text[0] && !word_is(&request->version, &lease->version))))
        return ANSWER_CONFLICT;
    if (request->verb == LEASE_DELETE)
        sim_delete_lease(sim, name);
    if (request->verb == LEASE_DELETE || request->verb == LEASE_GET)
        return ANSWER_OK;
    if (!lease) {
        lease = NEW(LeaseState);
        lease->exists = true;
        snprintf(lease->uid.text, sizeof lease->uid.text, "uid-%" PRIu64, sim->revision);
        map_put(&sim->leases, name, lease);
    }
    lease->format = SHARD_FORMAT;
    lease->holder = sender->spec.holder;
    lease->duration_ms = sender->spec.lease_ms;
    text_set((char **)&lease->table, request->table);
    sim->table_writes += request->table != NULL;
    publish(sim, name);
    return ANSWER_OK;
}

static void arrive(Sim *sim, const SimEvent *event)
{
    Answer answer = serve(sim, event->process, &event->request);
    if (!event->is_awaited)
        return;
    SimEvent *reply = schedule(event->process, EVENT_ANSWER, sim->now + up_to(sim, sim->latency_ms));
    const LeaseState *lease = sim_lease(sim, event->request.name.text);
    reply->sender = event->sender;
    reply->answer = answer;
    if (lease) {
        reply->lease = *lease;
        reply->lease.table = lease->table ? text_dup(lease->table) : NULL;
    }
}

/* A request that fails may never arrive, or arrive unanswered, at once or long after its sender gave up. */
static void on_send(void *user, Sender sender, const LeaseRequest *request)
{
    SimProcess *process = user;
    Sim *sim = process->sim;
    bool is_cut_off = sim->now < process->cut_off_until;
    bool fails = is_cut_off || rng_below(&sim->rng, 100) < sim->loss_percent;
    if (fails) {
        SimEvent *failure = schedule(process, EVENT_ANSWER, sim->now + up_to(sim, process->spec.lease_ms * 3 / 10));
        failure->sender = sender;
        failure->answer = ANSWER_FAILED;
    }
    if (is_cut_off || (fails && up_to(sim, 2) == 0))
        return;
    int64_t delay = up_to(sim, fails && up_to(sim, 1) ? 2 * sim->lease_ms : sim->latency_ms);
    SimEvent *event = schedule(process, EVENT_ARRIVE, sim->now + delay);
    event->sender = sender;
    event->is_awaited = !fails;
    event->request = *request;
    event->request.table = request->table ? text_dup(request->table) : NULL;
}

static void on_notice(void *user, Notice notice, const char *detail)
{
    (void)detail;
    ((SimProcess *)user)->sim->notices[notice]++;
}

/* A second writer appears when a slot is gained, or when a window that had closed opens again. */
static void look_for_rivals(SimProcess *process, const SlotSet *slots)
{
    Sim *sim = process->sim;
    for (size_t i = 0; i < sim->processes.len; i++) {
        const SimProcess *other = sim->processes.items[i];
        if (other == process || !other->member)
            continue;
        for (size_t word = 0; word < COUNT(slots->bits); word++) {
            uint64_t both = slots->bits[word] & other->owned.bits[word];
            if (!both)
                continue;
            unsigned slot = (unsigned)(word * 64) + (unsigned)__builtin_ctzll(both);
            sim->double_writers += member_may_write(other->member, slot, clock_of(other)) &&
                                   member_may_write(process->member, slot, clock_of(process));
        }
    }
}

static void on_gained(void *user, const SlotSet *slots)
{
    SimProcess *process = user;
    process->gained += slot_set_count(slots);
    for (size_t word = 0; word < COUNT(slots->bits); word++) {
        process->sim->broken_callbacks += (process->owned.bits[word] & slots->bits[word]) != 0;
        process->owned.bits[word] |= slots->bits[word];
    }
    look_for_rivals(process, slots);
}

static void on_drain(void *user, const SlotSet *slots)
{
    SimProcess *process = user;
    schedule(process, EVENT_DRAINED, process->sim->now + up_to(process->sim, process->sim->drain_ms))->slots = *slots;
}

static void on_lost(void *user, const SlotSet *slots)
{
    SimProcess *process = user;
    process->lost += slot_set_count(slots);
    for (size_t word = 0; word < COUNT(slots->bits); word++) {
        process->sim->broken_callbacks += (~process->owned.bits[word] & slots->bits[word]) != 0;
        process->owned.bits[word] &= ~slots->bits[word];
    }
}

static void step(SimProcess *process)
{
    int64_t now = clock_of(process);
    int64_t delay = member_step(process->member, now) - now;
    look_for_rivals(process, &process->owned);
    if (member_has_left(process->member)) {
        sim_crash(process);
        return;
    }
    int64_t wake_at = process->sim->now + (int64_t)((double)delay / process->clock_rate) + 1;
    if (process->wake_at <= process->sim->now || wake_at < process->wake_at) {
        process->wake_at = wake_at;
        schedule(process, EVENT_WAKE, wake_at);
    }
}

static void deliver(SimProcess *process, const SimEvent *event)
{
    Member *member = process->member;
    if (event->kind == EVENT_WAKE && process->wake_at > process->sim->now)
        return;
    if (event->kind == EVENT_WATCH &&
        !member_observe(member, clock_of(process), event->request.name.text, &event->lease))
        return;
    if (event->kind == EVENT_ANSWER)
        member_answer(member, clock_of(process), event->sender, event->answer, &event->lease);
    if (event->kind == EVENT_LISTED)
        member_listed(member);
    for (unsigned slot = 0; event->kind == EVENT_DRAINED && slot < SLOT_COUNT; slot++)
        if (slot_set_has(&event->slots, slot))
            member_drained(member, slot);
    step(process);
}

void sim_run(Sim *sim, int64_t ms)
{
    int64_t end = sim->now + ms;
    while (sim->queue.len > 0 && sim->queue.items[0]->at <= end) {
        SimEvent *event = dequeue(sim);
        sim->now = event->at;
        if (event->kind == EVENT_ARRIVE) {
            arrive(sim, event);
        } else if (event->process->member && sim->now < event->process->frozen_until) {
            event->at = event->process->frozen_until;
            enqueue(sim, event);
            continue;
        } else if (event->process->member) {
            deliver(event->process, event);
        }
        free_event(event);
    }
    sim->now = end;
}

SimProcess *sim_writer(const Sim *sim, unsigned slot)
{
    for (size_t i = 0; i < sim->processes.len; i++) {
        SimProcess *process = sim->processes.items[i];
        if (process->member && member_may_write(process->member, slot, clock_of(process)))
            return process;
    }
    return NULL;
}

static bool is_settled(const Sim *sim)
{
    const LeaseState *stored = sim_lease(sim, TABLE_LEASE);
    AUTO(table_drop) Table table = {0};
    if (!stored || error_discard(table_decode(stored->table, &table)) ||
        memcmp(&table.owners, &table.targets, sizeof table.owners) != 0)
        return false;
    size_t slots = 0, active = 0;
    for (size_t i = 0; i < sim->processes.len; i++) {
        const SimProcess *process = sim->processes.items[i];
        if (!process->member || member_obstacle(process->member) != OBSTACLE_NONE)
            continue;
        if (!member_is_active(process->member, clock_of(process)) ||
            member_table(process->member)->generation != table.generation)
            return false;
        active++;
        slots += slot_set_count(&process->owned);
    }
    return slots == SLOT_COUNT && active == table.shards.len;
}

int64_t sim_settle(Sim *sim, int64_t limit_ms)
{
    for (int64_t start = sim->now; sim->now - start < limit_ms;) {
        sim_run(sim, MAX(10, (sim->now - start) / 50));
        if (is_settled(sim))
            return sim->now - start;
    }
    return -1;
}

SimProcess *sim_start(Sim *sim, const char *name, const char *mode)
{
    SimProcess *process = NEW(SimProcess);
    AUTO_FREE char *holder = text_printf("%s_%zu", name, sim->processes.len);
    process->sim = sim;
    process->clock_offset = 1 + up_to(sim, 1000 * HOUR_MS);
    process->clock_rate = 1 + (double)(up_to(sim, 2 * (int64_t)sim->drift_percent) - sim->drift_percent) / 100;
    process->spec = (MemberSpec){
        .name = word_of(name),
        .mode = word_of(mode),
        .holder = word_of(holder),
        .lease_ms = sim->lease_ms,
        .seed = rng_next(&sim->rng),
        .weights = sim->weights,
        .send = on_send,
        .notice = on_notice,
        .user = process,
        .events = {.gained = on_gained, .drain = on_drain, .lost = on_lost, .user = process},
    };
    process->member = member_new(&process->spec);
    vec_push(&sim->processes, process);
    for (MapIter it = map_iter(&sim->leases); map_next(&it);)
        show(process, it.key, it.value);
    schedule_on_watch(process, EVENT_LISTED);
    return process;
}

void sim_crash(SimProcess *process)
{
    member_drop(&process->member);
}

void sim_terminate(SimProcess *process)
{
    if (!process->member)
        return;
    member_leave(process->member, clock_of(process));
    process->wake_at = process->sim->now;
    schedule(process, EVENT_WAKE, process->sim->now);
}

void sim_add_applications(Sim *sim, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sim->weights[rng_below(&sim->rng, SLOT_COUNT)] += slot_weight_of_application(5);
}

Sim *sim_new(uint64_t seed)
{
    Sim *sim = NEW(Sim);
    *sim = (Sim){.rng = {seed}, .lease_ms = 10 * SECOND_MS, .latency_ms = 5, .drain_ms = 200};
    return sim;
}

void sim_drop(Sim **handle)
{
    Sim *sim = MOVE(*handle);
    if (!sim)
        return;
    for (size_t i = 0; i < sim->queue.len; i++)
        free_event(sim->queue.items[i]);
    for (size_t i = 0; i < sim->processes.len; i++) {
        sim_crash(sim->processes.items[i]);
        free(sim->processes.items[i]);
    }
    vec_drop(&sim->queue);
    vec_drop(&sim->processes);
    map_clear(&sim->leases, free_lease);
    free(sim);
}
