#include "budget/budget.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "budget/container.h"
#include "budget/peak_file.h"
#include "io/loop.h"
#include "model/plugin_limits.h"

#define MEBI ((int64_t)MIB)

enum {
    RECHECK_MS = 100,  /* while a claim waits for memory, which a running one may give back at any time */
    CROWDED_STOPS = 3, /* after which a claim fails that fits the budget, but not beside this process itself */
    CROWDED_MS = 1000, /* for this process to shrink again */
    STOPS_TO_RUN_ALONE = 2,
};

static const struct {
    const char *name;
    bool is_brief;
    int64_t first_guess;
} kinds[WORK_KIND_COUNT] = {
    [WORK_PARSE] = {"parse", true, 32 * MEBI},
    [WORK_TOOL] = {"tool", false, 256 * MEBI},
    [WORK_PLUGIN] = {"plugin", false, 512 * MEBI},
    [WORK_DISCOVERY] = {"discovery", true, 64 * MEBI},
};

static struct {
    int64_t size;
    Admission lines[WORK_KIND_COUNT];
    AdmissionGroup ungrouped;
    VEC(Claim *) running;  /* those whose memory is ours */
    WorkKind last_started; /* of tools and plugins */
    uint64_t starts;
    Peaks peaks;
    PeakFile *peak_file;
    Timer *recheck;
} budget;

static Metric stops_metric = {"flotilla_render_memory_stops_total",
                              "Renders that were stopped to make room, and put back in the queue.", METRIC_COUNTER,
                              .labels = {"lane"}};
static const Metric size_metric = {"flotilla_render_memory_budget_bytes", "The memory budget for all renders.",
                                   METRIC_GAUGE};
static const Metric used_metric = {"flotilla_render_memory_used_bytes", "Memory that running renders use.",
                                   METRIC_GAUGE};

const char *work_kind_name(WorkKind kind)
{
    return kinds[kind].name;
}

static void collect(void *unused, Buf *out)
{
    (void)unused;
    int64_t used = 0;
    for (size_t i = 0; i < budget.running.len; i++)
        used += watchdog_usage(&budget.running.items[i]->watched).used;
    metric_write_header(out, &size_metric);
    metric_write_sample(out, &size_metric, (double)budget.size, NULL);
    metric_write_header(out, &used_metric);
    metric_write_sample(out, &used_metric, (double)used, NULL);
}

int64_t budget_after_headroom(int64_t capacity)
{
    int64_t headroom = MIN(MAX(capacity / 10, 64 * MEBI), capacity / 2);
    return (capacity - headroom) / MEBI * MEBI;
}

static void open_peak_file(const char *path)
{
    AUTO(strlist_drop) StrList suspects = {0};
    budget.peak_file = peak_file_open(path, &budget.peaks, &suspects);
    strlist_sort_unique(&suspects);
    AUTO_FREE char *names = strlist_join(&suspects, ", ");
    if (suspects.len > 0)
        log_warn("the last process was killed, perhaps for running out of memory, while it rendered %.1000s: each of "
                 "these will next run alone",
                 names);
}

void budget_configure(int64_t size, const char *peak_file)
{
    int64_t capacity = container_memory(), available = budget_after_headroom(capacity);
    if (size > available)
        log_warn("--memory-budget %s is more than the %s that this container can spare", plugin_memory_text(size).text,
                 plugin_memory_text(available).text);
    if (!budget.size)
        metrics_add_collector(collect, NULL);
    budget.size = size ? size : available;
    /* A quarter of the headroom is for this process. The rest is for overshoot, and for the kernel. */
    watchdog_set_limits(budget.size, MAX(available, size) + (capacity - available) / 4);
    if (peak_file && !budget.peak_file)
        open_peak_file(peak_file);
}

int64_t budget_size(void)
{
    if (!budget.size)
        budget_configure(0, NULL);
    return budget.size;
}

void budget_set_parallelism(WorkKind kind, int limit)
{
    budget.lines[kind].limit = limit;
}

const Admission *budget_line(WorkKind kind)
{
    return &budget.lines[kind];
}

static bool is_remembered(const Claim *claim)
{
    return claim->key.instance[0] && !claim->is_elsewhere;
}

static MemoryEstimate estimate(const Claim *claim)
{
    if (claim->is_elsewhere)
        return (MemoryEstimate){0};
    int64_t size = budget_size(), guess = MIN(kinds[claim->kind].first_guess, size / 2);
    /* A plugin may be any program at all. */
    FirstGuess first = {guess, claim->kind == WORK_PLUGIN ? MIN(MAX(size / 2, 1024 * MEBI), 4096 * MEBI) : guess};
    MemoryEstimate known = peaks_estimate(&budget.peaks, &claim->key, first, size);
    int64_t least = MIN(MAX(known.least, claim->learned.least), size);
    int64_t likely = claim->limit ? claim->limit : MAX(known.likely, claim->learned.likely);
    bool is_small = kinds[claim->kind].is_brief && least <= TRIAGE_SMALL_BYTES;
    return (MemoryEstimate){MIN(MAX(likely, least), size), is_small ? 0 : least};
}

static void estimate_waiting(WorkKind kind)
{
    for (size_t i = 0; i < budget.lines[kind].tickets.len; i++) {
        Ticket *ticket = budget.lines[kind].tickets.items[i];
        if (!ticket->running)
            ticket->memory = estimate(ticket->user);
    }
}

static bool has_turn(const Claim *claim)
{
    return claim->ticket.running;
}

static bool kind_is_running(WorkKind kind)
{
    for (size_t i = 0; i < budget.running.len; i++) {
        if (budget.running.items[i]->kind == kind && has_turn(budget.running.items[i]))
            return true;
    }
    return false;
}

/* The first claim of a kind is let in on what it is known to need: if that proves too little, it is the one to stop. */
static MemoryRoom room_for(WorkKind kind)
{
    int64_t left = watchdog_room();
    bool is_idle = true;
    for (size_t i = 0; i < budget.running.len; i++) {
        const Claim *claim = budget.running.items[i];
        int64_t used = watchdog_usage(&claim->watched).used, expected = 0;
        if (has_turn(claim) && claim->kind == kind)
            expected = claim->ticket.memory.likely;
        else if (has_turn(claim) && !kinds[kind].is_brief)
            expected = claim->ticket.memory.least;
        left -= MAX(used, expected);
        is_idle &= !has_turn(claim);
    }
    if (is_idle)
        return (MemoryRoom){budget.size, budget.size};
    if (kind_is_running(kind))
        return (MemoryRoom){left, -1};
    return (MemoryRoom){left, kinds[kind].is_brief ? MAX(left, 0) : left - 1};
}

static void start(Claim *claim)
{
    signal_wake_all(&claim->admitted);
    if (claim->state == CLAIM_RUNNING)
        return;
    claim->state = CLAIM_RUNNING;
    if (!claim->is_elsewhere) {
        /* It keeps its age, so in the end it is the oldest, which never gives way. */
        claim->watched =
            (Watched){claim->stops ? claim->watched.seniority : ++budget.starts, kinds[claim->kind].is_brief};
        watchdog_add(&claim->watched);
        vec_push(&budget.running, claim);
        if (!kinds[claim->kind].is_brief)
            budget.last_started = claim->kind;
    }
    if (is_remembered(claim))
        peak_file_started(budget.peak_file, &claim->key, text_empty(claim->name) ? "a source" : claim->name);
    if (claim->on_start && claim->stops == 0)
        claim->on_start(claim->user);
}

/* Notes which claims wait for memory, and tells whether any does. */
static bool note_waits(const Admission *line)
{
    bool any = false;
    for (size_t i = 0; i < line->tickets.len; i++) {
        Ticket *ticket = line->tickets.items[i];
        if (!ticket->running && ticket->wait == WAIT_MEMORY)
            any = ((Claim *)ticket->user)->waited_for_memory = true;
    }
    return any;
}

static void admit(void *unused)
{
    bool tools_first = budget.last_started != WORK_TOOL, is_spoken_for = false;
    WorkKind turns[] = {WORK_PARSE, WORK_DISCOVERY, tools_first ? WORK_TOOL : WORK_PLUGIN,
                        tools_first ? WORK_PLUGIN : WORK_TOOL};
    for (size_t i = 0; i < COUNT(turns); i++) {
        Admission *line = &budget.lines[turns[i]];
        bool must_wait = is_spoken_for && !kinds[turns[i]].is_brief;
        for (Ticket *next; (next = admission_next(line, must_wait ? (MemoryRoom){-1, -1} : room_for(turns[i])));)
            start(next->user);
        if (!note_waits(line))
            continue;
        /* A kind that other kinds keep from running at all gets the memory that comes free. */
        is_spoken_for |= !kind_is_running(turns[i]);
        if (!budget.recheck)
            budget.recheck = timer_new(admit, unused);
        timer_start_by(budget.recheck, RECHECK_MS);
    }
}

void budget_enqueue(Claim *claim, Claim *replaced)
{
    claim->state = CLAIM_WAITING;
    claim->ticket = (Ticket){claim->group ? claim->group : &budget.ungrouped, claim->project, estimate(claim), claim,
                             claim->priority};
    if (replaced) {
        admission_replace(&budget.lines[claim->kind], &replaced->ticket, &claim->ticket);
        replaced->state = CLAIM_OUTSIDE;
    } else {
        admission_add(&budget.lines[claim->kind], &claim->ticket);
    }
    admit(NULL);
}

void budget_raise_priority(Claim *claim, int priority)
{
    if (claim->state == CLAIM_WAITING)
        admission_raise(&budget.lines[claim->kind], &claim->ticket, priority);
}

static void stop_watching(Claim *claim)
{
    if (claim->state != CLAIM_RUNNING || claim->is_elsewhere)
        return;
    watchdog_remove(&claim->watched);
    size_t at = 0;
    while (budget.running.items[at] != claim)
        at++;
    budget.running.items[at] = budget.running.items[--budget.running.len];
    if (is_remembered(claim))
        peak_file_ended(budget.peak_file, &claim->key);
}

static void rejoin_line(Claim *claim)
{
    if (claim->is_aside)
        admission_add(&budget.lines[claim->kind], &claim->ticket);
    claim->is_aside = false;
}

void budget_withdraw(Claim *claim)
{
    if (claim->state == CLAIM_OUTSIDE)
        return;
    stop_watching(claim);
    rejoin_line(claim);
    admission_remove(&budget.lines[claim->kind], &claim->ticket);
    claim->state = CLAIM_OUTSIDE;
    admit(NULL);
}

/* Nobody knows how far it would have grown: perhaps as far as those of its family that it had to give way to. */
static void put_back(Claim *claim)
{
    int64_t likely = 2 * claim->peak;
    for (size_t i = 0; i < budget.running.len; i++) {
        const Claim *other = budget.running.items[i];
        int64_t peak = watchdog_usage(&other->watched).peak;
        if (is_remembered(other))
            peaks_record_partial(&budget.peaks, &other->key, peak);
        if (text_is(other->key.family, claim->key.family))
            likely = MAX(likely, peak + peak / 4);
    }
    bool alone = ++claim->stops >= STOPS_TO_RUN_ALONE;
    claim->learned = alone ? (MemoryEstimate){budget.size, budget.size} : (MemoryEstimate){likely, claim->peak};
    metric_add(&stops_metric, 1, LABELS(kinds[claim->kind].name));
    log_app(LOG_INFO, text_empty(claim->name) ? NULL : claim->name,
            "its render was stopped at %s to keep within the memory budget of %s, and will run again",
            plugin_memory_text(claim->peak).text, plugin_memory_text(budget.size).text);
    stop_watching(claim);
    rejoin_line(claim);
    admission_put_back(&budget.lines[claim->kind], &claim->ticket);
    claim->state = CLAIM_WAITING;
    estimate_waiting(claim->kind);
    admit(NULL);
}

static Error *too_large(const Claim *claim, Usage usage)
{
    if (usage.peak > budget.size)
        return error_new(ERR_FAILED,
                         "the render was stopped at a peak of %s, over the whole memory budget of %s: raise the "
                         "container's memory limit, and --memory-budget if it is set",
                         plugin_memory_text(claim->peak).text, plugin_memory_text(budget.size).text);
    return error_new(ERR_FAILED,
                     "the render was stopped at a peak of %s, over the %s that Flotilla's own use leaves of the memory "
                     "budget: raise the container's memory limit",
                     plugin_memory_text(claim->peak).text, plugin_memory_text(usage.room).text);
}

static void learn(const Claim *claim, const Error *err)
{
    /* A run that failed early, or found nothing to do, says nothing about what the work takes. */
    bool says_nothing = claim->peak <= (err ? MAX(claim->ticket.memory.least, 16 * MEBI) : 0);
    if (is_remembered(claim) && !says_nothing && peaks_record(&budget.peaks, &claim->key, claim->peak))
        estimate_waiting(claim->kind);
}

/* *again says that the claim is back in line. */
static Error *try_once(Claim *claim, Error *(*work)(void *user), void *user, bool *again)
{
    while (claim->state == CLAIM_WAITING)
        TRY(signal_wait(&claim->admitted, NO_TIMEOUT));
    AUTO(error_drop) Error *err = task_is_cancelled() ? task_sleep(0) : work(user);
    Usage usage = watchdog_usage(&claim->watched);
    claim->peak = MAX(claim->peak, usage.peak);
    if (task_is_cancelled())
        return MOVE(err);
    if (usage.fate == FATE_GOES_ON) {
        learn(claim, err);
        return MOVE(err);
    }
    if (usage.fate == FATE_TOO_LARGE && (usage.peak > budget.size || claim->stops >= CROWDED_STOPS)) {
        claim->is_too_large = true;
        learn(claim, NULL);
        return too_large(claim, usage);
    }
    if (usage.fate == FATE_TOO_LARGE)
        TRY(task_sleep(CROWDED_MS));
    put_back(claim);
    *again = true;
    return NULL;
}

Error *budget_run(Claim *claim, Error *(*work)(void *user), void *user)
{
    if (claim->state == CLAIM_OUTSIDE)
        budget_enqueue(claim, NULL);
    for (;;) {
        bool again = false;
        Error *err = try_once(claim, work, user, &again);
        if (!again) {
            budget_withdraw(claim);
            return err;
        }
    }
}

typedef struct {
    Claim claim;
    Error *(*work)(void *user);
    void *user;
} Holding;

static Error *hold_and_work(void *user)
{
    Holding *holding = user;
    TRY(claim_hold(&holding->claim, holding->claim.limit));
    return holding->work(holding->user);
}

Error *budget_run_holding(int64_t bytes, const char *name, Error *(*work)(void *user), void *user)
{
    if (bytes <= TRIAGE_SMALL_BYTES)
        return work(user);
    Holding holding = {{WORK_PARSE, .name = name, .limit = bytes, .learned = {bytes, bytes}}, work, user};
    return budget_run(&holding.claim, hold_and_work, &holding);
}

void claim_follow(Claim *claim, pid_t child, int stop_signal, int64_t held)
{
    watchdog_follow(&claim->watched, child, stop_signal, held);
}

Error *claim_hold(Claim *claim, int64_t bytes)
{
    watchdog_hold(&claim->watched, bytes);
    return watchdog_usage(&claim->watched).fate == FATE_GOES_ON ? NULL : error_new(ERR_FAILED, "stopped for memory");
}

void claim_note_peak(Claim *claim, int64_t peak)
{
    claim->peak = MAX(claim->peak, peak);
}

void claim_step_aside(Claim *claim)
{
    if (claim->is_aside)
        return;
    admission_remove(&budget.lines[claim->kind], &claim->ticket);
    claim->is_aside = true;
    admit(NULL);
}

Error *claim_step_back_in(Claim *claim)
{
    if (claim->is_aside) {
        rejoin_line(claim);
        admission_put_back(&budget.lines[claim->kind], &claim->ticket);
        admit(NULL);
    }
    while (!has_turn(claim))
        TRY(signal_wait(&claim->admitted, NO_TIMEOUT));
    return NULL;
}
