#include "budget/pass_budget.h"

#include "base/metrics.h"

enum {
    /* The number of workers bounds passes below this share of the limit, or below this size. */
    SMALL_PASS_SHARE = 512,
    SMALL_PASS_BYTES = 256 << 10,
    SMALL_TEXT_BYTES = 64 << 10,
    /* Of a reply there are the bytes, the message, its JSON and the result; later, two renders may be tried. */
    COPIES_OF_MANIFESTS = 4,
    BYTES_PER_OBJECT = 24 << 10, /* its outlines, its task, and its entries in the status */
    TREES_PER_TEXT = 16,         /* by how much two parsed copies exceed their text */
};

typedef TAILQ_HEAD(, KeptText) KeptTexts;

struct PassBudget {
    PassBudgetState state;
    int64_t (*resident)(void);
    TAILQ_HEAD(, Reservation) line, holders;
    KeptTexts texts[2]; /* large ones, which go first, and small ones; the longest unused lead */
};

PassBudget *pass_budget_new(size_t limit, int64_t (*resident)(void))
{
    PassBudget *budget = NEW(PassBudget);
    budget->state = (PassBudgetState){limit, .one_pass = limit / 2, .live_bodies = limit / 4, .redis_entry = limit / 8};
    budget->resident = resident;
    TAILQ_INIT(&budget->line);
    TAILQ_INIT(&budget->holders);
    for (size_t i = 0; i < COUNT(budget->texts); i++)
        TAILQ_INIT(&budget->texts[i]);
    return budget;
}

void pass_budget_drop(PassBudget **handle)
{
    mem_drop(handle);
}

const PassBudgetState *pass_budget_state(const PassBudget *budget)
{
    return &budget->state;
}

void pass_budget_write_metrics(const PassBudget *budget, Buf *out)
{
    static const Metric metrics[] = {
        {"flotilla_memory_limit_bytes", "Memory that the controller keeps within.", METRIC_GAUGE},
        {"flotilla_pass_reserved_bytes", "Memory that is set aside for passes.", METRIC_GAUGE},
        {"flotilla_passes_waiting_for_memory", "Applications that wait for memory.", METRIC_GAUGE},
        {"flotilla_pass_memory_waits_total", "Passes that were put off for lack of memory.", METRIC_COUNTER},
        {"flotilla_kept_manifest_bytes", "Manifests that are kept in memory.", METRIC_GAUGE},
        {"flotilla_manifest_evictions_total", "Times that kept manifests gave way.", METRIC_COUNTER},
    };
    const PassBudgetState *state = &budget->state;
    uint64_t values[] = {state->limit, state->reserved, state->waiting, state->refusals, state->kept, state->evictions};
    for (size_t i = 0; i < COUNT(metrics); i++) {
        metric_write_header(out, &metrics[i]);
        metric_write_sample(out, &metrics[i], (double)values[i], NULL);
    }
}

size_t limit_for_pass(size_t bytes)
{
    return 2 * bytes;
}

size_t cost_of_application(size_t bytes)
{
    return TREES_PER_TEXT * bytes;
}

size_t cost_of_manifests(size_t bytes, size_t count, size_t largest)
{
    return COPIES_OF_MANIFESTS * bytes + BYTES_PER_OBJECT * count + TREES_PER_TEXT * largest;
}

static KeptTexts *list_of(const KeptText *kept)
{
    return &kept->budget->texts[kept->bytes <= SMALL_TEXT_BYTES];
}

void kept_text_drop(KeptText *kept)
{
    if (!kept->budget)
        return;
    TAILQ_REMOVE(list_of(kept), kept, link);
    MOVE(kept->budget)->state.kept -= kept->bytes;
}

static void evict_down_to(PassBudget *budget, size_t bytes)
{
    for (size_t i = 0; i < COUNT(budget->texts); i++)
        for (KeptText *kept = TAILQ_FIRST(&budget->texts[i]), *next; kept && budget->state.kept > bytes; kept = next) {
            next = TAILQ_NEXT(kept, link);
            if (kept->readers > 0)
                continue;
            kept_text_drop(kept);
            budget->state.evictions++;
            kept->evict(kept);
        }
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - MIN(bytes, taken);
}

static void evict_excess(PassBudget *budget)
{
    evict_down_to(budget, less(budget->state.one_pass, budget->state.reserved));
}

void kept_text_use(KeptText *kept, PassBudget *budget, size_t bytes)
{
    kept_text_drop(kept);
    if (bytes == 0)
        return;
    kept->budget = budget;
    kept->bytes = bytes;
    TAILQ_INSERT_TAIL(list_of(kept), kept, link);
    budget->state.kept += bytes;
    evict_excess(budget);
}

static bool is_large(const PassBudget *budget, size_t bytes)
{
    return bytes > MAX(budget->state.limit / SMALL_PASS_SHARE, SMALL_PASS_BYTES);
}

static size_t if_oversize(const PassBudget *budget, size_t bytes)
{
    return bytes > budget->state.one_pass / 2 ? bytes : 0;
}

static void hold(Reservation *reservation, size_t bytes)
{
    PassBudget *budget = reservation->budget;
    if (is_large(budget, reservation->held))
        TAILQ_REMOVE(&budget->holders, reservation, link);
    if (is_large(budget, bytes))
        TAILQ_INSERT_TAIL(&budget->holders, reservation, link);
    budget->state.reserved = budget->state.reserved - reservation->held + bytes;
    reservation->held = bytes;
    evict_excess(budget);
}

typedef enum { FITS_NOT, FITS_ALONE, FITS_BESIDE_OTHERS } Fit;

static Fit fit_of(const Reservation *reservation, size_t bytes, bool once_only_the_slow_are_left)
{
    const PassBudget *budget = reservation->budget;
    size_t total = budget->state.reserved - reservation->held + bytes, oversize = if_oversize(budget, bytes),
           others = 0;
    for (const Reservation *other = TAILQ_FIRST(&budget->holders); other; other = TAILQ_NEXT(other, link)) {
        if (other == reservation)
            continue;
        if (once_only_the_slow_are_left && !other->slow) {
            total -= other->held;
            continue;
        }
        others++;
        oversize += if_oversize(budget, other->held);
    }
    if (others == 0)
        return FITS_ALONE;
    return total <= budget->state.one_pass && total - oversize <= budget->state.one_pass / 2 ? FITS_BESIDE_OTHERS
                                                                                             : FITS_NOT;
}

/* The estimates may be low, and the uncounted part may be over its share, so what the process really uses counts too.
 */
static bool make_room(const Reservation *reservation, size_t bytes)
{
    PassBudget *budget = reservation->budget;
    const PassBudgetState *state = &budget->state;
    Fit fit = fit_of(reservation, bytes, false);
    if (fit == FITS_NOT)
        return false;
    size_t lacking = less((size_t)budget->resident() + bytes - reservation->held, state->limit - state->limit / 8);
    if (lacking > 0 && fit != FITS_ALONE)
        return false;
    evict_down_to(budget, less(state->kept, lacking));
    return true;
}

static bool may_be_passed(const Reservation *waiting)
{
    return fit_of(waiting, waiting->wanted, true) == FITS_NOT;
}

static bool line_is_clear(const PassBudget *budget)
{
    const Reservation *waiting = TAILQ_FIRST(&budget->line);
    while (waiting && may_be_passed(waiting))
        waiting = TAILQ_NEXT(waiting, link);
    return !waiting;
}

bool reservation_expect(Reservation *reservation, size_t bytes)
{
    PassBudget *budget = reservation->budget;
    bytes = MIN(bytes, budget->state.one_pass);
    if (reservation->wanted > 0)
        return false;
    if (bytes <= reservation->held)
        return true;
    bool has_had_its_turn = is_large(budget, reservation->held);
    if (!is_large(budget, bytes) || ((has_had_its_turn || line_is_clear(budget)) && make_room(reservation, bytes))) {
        hold(reservation, bytes);
        return true;
    }
    reservation->wanted = bytes;
    budget->state.refusals++;
    return false;
}

bool reservation_grow(Reservation *reservation, size_t bytes)
{
    if (!reservation_expect(reservation, bytes))
        return false;
    reservation->used = MAX(reservation->used, MIN(bytes, reservation->held));
    return true;
}

static void leave_line(Reservation *reservation)
{
    if (reservation->in_line) {
        TAILQ_REMOVE(&reservation->budget->line, reservation, link);
        reservation->budget->state.waiting--;
    }
    reservation->in_line = false;
    reservation->wanted = 0;
}

static void serve_line(PassBudget *budget)
{
    for (Reservation *waiting = TAILQ_FIRST(&budget->line), *next; waiting; waiting = next) {
        next = TAILQ_NEXT(waiting, link);
        size_t bytes = waiting->wanted;
        if (may_be_passed(waiting))
            continue;
        if (!make_room(waiting, bytes))
            return;
        leave_line(waiting);
        hold(waiting, bytes);
        waiting->on_granted(waiting);
    }
}

void reservation_note_slow(Reservation *reservation)
{
    reservation->slow = true;
    hold(reservation, reservation->used);
    serve_line(reservation->budget);
}

void reservation_end_pass(Reservation *reservation)
{
    PassBudget *budget = reservation->budget;
    reservation->slow = false;
    hold(reservation, reservation->used = 0);
    if (reservation->wanted > 0 && !reservation->in_line) {
        TAILQ_INSERT_TAIL(&budget->line, reservation, link);
        budget->state.waiting++;
        reservation->in_line = true;
    }
    serve_line(budget);
}

void reservation_drop(Reservation *reservation)
{
    leave_line(reservation);
    reservation_end_pass(reservation);
}
