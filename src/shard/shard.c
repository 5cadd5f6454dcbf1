/* Drives a Member with a real API server and a real clock, and tells the log and the metrics what it does. */
#include "shard/shard.h"

#include <stdlib.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/metrics.h"
#include "io/loop.h"
#include "io/task.h"
#include "shard/lease.h"
#include "shard/succession.h"

#define LEAVE_TIMEOUT_MS (5 * SECOND_MS)

static Metric slots_owned = {"flotilla_shard_slots", "Slots that this shard owns.", METRIC_GAUGE};
static Metric weight_owned = {"flotilla_shard_weight", "The weight of those slots.", METRIC_GAUGE};
static Metric is_active = {"flotilla_shard_active", "1 while this shard is in the table and in touch.", METRIC_GAUGE};
static Metric shard_count = {"flotilla_shard_members", "Shards in the table.", METRIC_GAUGE};
static Metric handovers = {"flotilla_shard_handovers_total", "Slots gained and lost.", METRIC_COUNTER,
                           .labels = {"direction"}};
static Metric incidents = {"flotilla_shard_incidents_total", "Lapses, lost and expired Leases, and rebuilt tables.",
                           METRIC_COUNTER, .labels = {"kind"}};

typedef enum { SOURCE_WATCH, SOURCE_READ, SOURCE_WRITE, SOURCE_COUNT } FailureSource;

typedef struct {
    Shard *shard;
    Sender sender;
    const LeaseRequest *request;
} Errand;

struct Shard {
    KubeClient *client;
    char *ns;
    MemberSpec self;
    SlotEvents events;
    int64_t weights[SLOT_COUNT];
    Member *member;
    KubeInformer *informer;
    Timer *timer;
    TaskGroup requests;
    Errand errands[SENDER_COUNT];
    Signal stepped;
    int succession_lock;
    char *identity;
    char *failures[SOURCE_COUNT]; /* why the last attempt of each sort failed */
    char *problem;
};

static void step_soon(Shard *shard)
{
    timer_start(shard->timer, 0);
}

static char *describe_problem(const Shard *shard)
{
    switch (member_obstacle(shard->member)) {
    case OBSTACLE_NEWER_FORMAT:
        return text_printf(
            "the placement table (Lease %s/" TABLE_LEASE ") has a newer format than %d, so this shard "
            "leaves it alone and does nothing: upgrade it, or stop the newer shards and delete that Lease",
            shard->ns, SHARD_FORMAT);
    case OBSTACLE_NAME_IN_USE:
        return text_printf("another running process is the shard \"%s\", so this one stands by: give each its own "
                           "--shard-name",
                           shard->self.name.text);
    case OBSTACLE_OTHER_MODE:
        return text_printf("the other shards use --shard-by %s, not %s, so this one stands by until they have stopped",
                           member_table(shard->member)->mode.text, shard->self.mode.text);
    case OBSTACLE_TABLE_FULL:
        return text_printf("there are %d shards already, which is the limit, so this one stands by", SHARD_MAX);
    case OBSTACLE_NONE:
        break;
    }
    for (size_t i = 0; i < COUNT(shard->failures); i++)
        if (shard->failures[i])
            return text_dup(shard->failures[i]);
    return NULL;
}

static void step(void *user)
{
    Shard *shard = user;
    int64_t wake_at = member_step(shard->member, clock_ms());
    timer_start_by(shard->timer, MAX(wake_at - clock_ms(), 1));
    AUTO_FREE char *problem = describe_problem(shard);
    if (problem && !text_is(problem, shard->problem))
        log_error("%s", problem);
    text_set(&shard->problem, problem);
    signal_wake_all(&shard->stepped);
}

static void note_failure(Shard *shard, FailureSource source, const Error *err)
{
    mem_drop(&shard->failures[source]);
    if (error_is(err, ERR_DENIED))
        shard->failures[source] = text_printf("this shard needs the Role flotilla-leases in namespace %s, bound to its "
                                              "service account, which allows get, "
                                              "list, watch, create, patch and delete on leases.coordination.k8s.io: %s",
                                              shard->ns, err->message);
    else if (err)
        shard->failures[source] = text_printf("cannot use the Leases in namespace %s: %s", shard->ns, err->message);
}

static Answer answer_of(const Error *err, LeaseVerb verb)
{
    if (!err)
        return ANSWER_OK;
    if (err->kind == ERR_NOT_FOUND && verb != LEASE_CREATE)
        return ANSWER_NOT_FOUND;
    return err->kind == ERR_CONFLICT ? ANSWER_CONFLICT : ANSWER_FAILED;
}

static void run_errand(void *user)
{
    const Errand *errand = user;
    Shard *shard = errand->shard;
    if (task_is_cancelled())
        return;
    json_auto_t *reply = NULL;
    AUTO(error_drop) Error *err = lease_send(shard->client, shard->ns, &shard->self, errand->request, &reply);
    if (task_is_cancelled())
        return;
    Answer answer = answer_of(err, errand->request->verb);
    note_failure(shard, errand->request->verb == LEASE_GET ? SOURCE_READ : SOURCE_WRITE,
                 answer == ANSWER_FAILED ? err : NULL);
    LeaseState lease = lease_state_of(reply);
    member_answer(shard->member, clock_ms(), errand->sender, answer, &lease);
    free(shard->identity);
    shard->identity = text_printf("%s/%.8s", shard->self.name.text, member_term(shard->member));
    step(shard);
}

static void on_send(void *user, Sender sender, const LeaseRequest *request)
{
    Shard *shard = user;
    shard->errands[sender] = (Errand){shard, sender, request};
    task_spawn(&shard->requests, run_errand, &shard->errands[sender]);
}

static void on_notice(void *user, Notice notice, const char *detail)
{
    static const struct {
        const char *kind, *message;
    } notices[] = {
        [NOTICE_LAPSED] = {"lapsed", "could not renew the Lease in time: no more writes until it is renewed"},
        [NOTICE_ENDED] = {"lease_lost", "this shard's Lease is gone: joining again"},
        [NOTICE_EXPIRED] = {"peer_expired", "deleted the expired Lease "},
        [NOTICE_REBUILT] = {"table_rebuilt", "rebuilt the placement table, as "},
    };
    (void)user;
    log_warn("%s%s", notices[notice].message, detail);
    metric_add(&incidents, 1, LABELS(notices[notice].kind));
}

static void pass_on(Shard *shard, void (*callback)(void *, const SlotSet *), const SlotSet *slots,
                    const char *direction)
{
    log_info("%s %zu of %d slots", direction, slot_set_count(slots), SLOT_COUNT);
    metric_add(&handovers, (double)slot_set_count(slots), LABELS(direction));
    if (callback)
        callback(shard->events.user, slots);
}

static void on_gained(void *user, const SlotSet *slots)
{
    pass_on(user, ((Shard *)user)->events.gained, slots, "gained");
}

static void on_lost(void *user, const SlotSet *slots)
{
    pass_on(user, ((Shard *)user)->events.lost, slots, "lost");
}

static void on_drain(void *user, const SlotSet *slots)
{
    const Shard *shard = user;
    shard->events.drain(shard->events.user, slots);
}

static void on_members_changed(void *user)
{
    const Shard *shard = user;
    const Table *table = member_table(shard->member);
    size_t namesake = table_find_name(table, shard->self.name.text);
    if (namesake != NO_SHARD && !*member_term(shard->member) && !shard->self.predecessor.text[0])
        log_info("an earlier process holds this shard's name: waiting up to %s for its Lease to expire",
                 duration_format(table->shards.items[namesake].lease_ms).text);
}

static void on_lease(void *user, const KubeEvent *event)
{
    Shard *shard = user;
    if (!text_starts(event->name, SHARD_LEASE_PREFIX) && !text_is(event->name, TABLE_LEASE))
        return;
    json_auto_t *object = event->deleted ? NULL : doc_load(event->text);
    LeaseState lease = object ? lease_state_of(object) : (LeaseState){0};
    if (member_observe(shard->member, clock_ms(), event->name, &lease))
        step_soon(shard);
}

static void on_listed(void *user)
{
    member_listed(((Shard *)user)->member);
    step_soon(user);
}

static void on_watch_error(void *user, const Error *err)
{
    note_failure(user, SOURCE_WATCH, err);
    step_soon(user);
}

static void write_gauge(Buf *out, const Metric *metric, double value)
{
    metric_write_header(out, metric);
    metric_write_sample(out, metric, value, NULL);
}

static void collect(void *user, Buf *out)
{
    const Shard *shard = user;
    int64_t slots = 0, weight = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        slots += shard_owns(shard, slot);
        weight += shard_owns(shard, slot) ? shard->weights[slot] : 0;
    }
    write_gauge(out, &slots_owned, (double)slots);
    write_gauge(out, &weight_owned, (double)weight);
    write_gauge(out, &is_active, member_is_active(shard->member, clock_ms()));
    write_gauge(out, &shard_count, (double)member_table(shard->member)->shards.len);
}

Error *shard_new(const ShardSpec *spec, Shard **out)
{
    if (!shard_name_is_valid(spec->name))
        return error_new(ERR_USAGE, "--shard-name \"%s\": use 1 to %d letters, digits, '.', '_' or '-'", spec->name,
                         SHARD_NAME_MAX);
    if (spec->lease_ms < LEASE_MIN_MS || spec->lease_ms > LEASE_MAX_MS)
        return error_new(ERR_USAGE, "--lease-duration %s: must be from %s to %s", duration_format(spec->lease_ms).text,
                         duration_format(LEASE_MIN_MS).text, duration_format(LEASE_MAX_MS).text);
    Shard *shard = NEW(Shard);
    AUTO_FREE char *nonce = random_hex(8);
    AUTO_FREE char *holder = text_printf("%s_%s", spec->name, nonce);
    shard->client = kube_client_ref(spec->client);
    shard->ns = text_dup(spec->ns);
    shard->events = spec->events;
    shard->identity = text_printf("%s/", spec->name);
    shard->self = (MemberSpec){
        .name = word_of(spec->name),
        .mode = word_of(spec->mode),
        .holder = word_of(holder),
        .lease_ms = spec->lease_ms,
        .seed = random_below(UINT64_MAX),
        .weights = shard->weights,
        .send = on_send,
        .notice = on_notice,
        .members_changed = on_members_changed,
        .user = shard,
        .events = {on_gained, spec->events.drain ? on_drain : NULL, on_lost, shard},
    };
    AUTO_FREE char *whole_name = text_printf("%s %s %s", kube_client_server(spec->client), spec->ns, spec->name);
    shard->self.predecessor = succession_claim(whole_name, &shard->self.holder, &shard->succession_lock);
    shard->member = member_new(&shard->self);
    shard->timer = timer_new(step, shard);
    metrics_add_collector(collect, shard);
    *out = shard;
    return NULL;
}

void shard_set_contact(Shard *shard, const json_t *contact)
{
    free(shard->self.contact);
    shard->self.contact = doc_dump(contact);
}

void shard_join(Shard *shard)
{
    if (shard->informer)
        return;
    KubeInformerSpec spec = lease_informer_spec(shard->ns);
    spec.on_event = on_lease;
    spec.on_listed = on_listed;
    spec.on_error = on_watch_error;
    spec.user = shard;
    shard->informer = kube_informer_start(shard->client, &spec);
}

void shard_leave(Shard *shard)
{
    int64_t deadline = clock_ms() + LEAVE_TIMEOUT_MS;
    member_leave(shard->member, clock_ms());
    step_soon(shard);
    while (!member_has_left(shard->member)) {
        if (error_discard(signal_wait(&shard->stepped, MAX(deadline - clock_ms(), 0)))) {
            log_warn("could not give the Lease back: the other shards will wait for it to expire");
            return;
        }
    }
}

void shard_drop(Shard **handle)
{
    Shard *shard = MOVE(*handle);
    if (!shard)
        return;
    metrics_remove_collector(collect, shard);
    kube_informer_drop(&shard->informer);
    task_group_drop(&shard->requests);
    timer_drop(&shard->timer);
    member_drop(&shard->member);
    fd_drop(&shard->succession_lock);
    kube_client_drop(&shard->client);
    for (size_t i = 0; i < COUNT(shard->failures); i++)
        free(shard->failures[i]);
    free(shard->self.contact);
    free(shard->problem);
    free(shard->identity);
    free(shard->ns);
    free(shard);
}

void shard_weigh(Shard *shard, unsigned slot, int64_t difference)
{
    shard->weights[slot] += difference;
}

bool shard_owns(const Shard *shard, unsigned slot)
{
    return member_owns(shard->member, slot);
}

bool shard_accepts(const Shard *shard, unsigned slot)
{
    return member_accepts(shard->member, slot);
}

Error *shard_may_write(const Shard *shard, unsigned slot)
{
    if (member_may_write(shard->member, slot, clock_ms()))
        return NULL;
    return error_new(ERR_UNAVAILABLE, "shard %s %s", shard->self.name.text,
                     shard_owns(shard, slot) ? "could not renew its Lease in time" : "no longer owns this Application");
}

void shard_drained(Shard *shard, unsigned slot)
{
    member_drained(shard->member, slot);
    step_soon(shard);
}

const char *shard_identity(const Shard *shard)
{
    return shard->identity;
}

bool shard_is_live(const Shard *shard, const char *name_or_identity)
{
    Str name, term;
    str_cut(str_of(name_or_identity), '/', &name, &term);
    const Table *table = member_table(shard->member);
    for (size_t i = 0; i < table->shards.len; i++)
        if (str_is(name, table->shards.items[i].name.text))
            return term.len == 0 || text_starts(table->shards.items[i].term.text, term.ptr);
    return false;
}

const char *shard_owner(const Shard *shard, unsigned slot)
{
    const Table *table = member_table(shard->member);
    return table->owners.of[slot] == NO_SHARD ? NULL : table->shards.items[table->owners.of[slot]].name.text;
}

bool shard_is_active(const Shard *shard)
{
    return member_is_active(shard->member, clock_ms());
}

const char *shard_problem(const Shard *shard)
{
    return shard->problem;
}

json_t *shard_snapshot(const Shard *shard)
{
    const Table *table = member_table(shard->member);
    json_t *shards = json_array();
    for (size_t i = 0; i < table->shards.len; i++) {
        json_int_t slots = 0, weight = 0, moving = 0;
        for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
            if (table->owners.of[slot] != i)
                continue;
            slots++;
            weight += shard->weights[slot];
            moving += table->targets.of[slot] != i;
        }
        int64_t silence_ms = member_silence_ms(shard->member, i, clock_ms());
        json_array_append_new(shards,
                              json_pack("{s:s,s:I,s:I,s:I,s:b,s:b}", "name", table->shards.items[i].name.text, "slots",
                                        slots, "weight", weight, "moving", moving, "silent",
                                        silence_ms > table->shards.items[i].lease_ms / 2, "hasLease", silence_ms >= 0));
    }
    json_t *snapshot = json_pack("{s:s,s:s,s:b,s:o}", "name", shard->self.name.text, "shardBy", shard->self.mode.text,
                                 "active", member_is_active(shard->member, clock_ms()), "shards", shards);
    doc_set_nonempty(snapshot, "problem", shard->problem);
    return snapshot;
}
