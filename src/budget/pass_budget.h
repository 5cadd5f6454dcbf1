/* Divides the controller's memory limit, and admits passes by their size. No I/O. Thread: the loop's only.
 *
 * Half of the limit is for passes and for the manifests that are kept between them. Passes together get half of that,
 * besides one that needs more by itself. Kept manifests give way, since they can be asked for again. A quarter is for
 * the bodies of live objects, and the rest for what is not counted here.
 *
 * A pass never waits for memory while it holds some: one that is refused ends, and its owner is called when all that it
 * asked for has been set aside. So passes cannot deadlock. */
#pragma once

#include <sys/queue.h>

#include "base/str.h"

enum { SMALLEST_MEMORY_LIMIT = 16 << 20 };

typedef struct PassBudget PassBudget;
/* resident tells what the process really uses. Near the limit, large passes run one at a time. */
PassBudget *pass_budget_new(size_t limit, int64_t (*resident)(void));
/* After all reservations and kept texts have left it. */
void pass_budget_drop(PassBudget **handle);

typedef struct {
    size_t limit;
    size_t one_pass, live_bodies, redis_entry; /* the most that each may take */
    size_t reserved, kept;                     /* bytes, now */
    size_t waiting;                            /* reservations in line */
    uint64_t refusals, evictions;              /* since the start */
} PassBudgetState;
const PassBudgetState *pass_budget_state(const PassBudget *budget);
void pass_budget_write_metrics(const PassBudget *budget, Buf *out);
/* The smallest limit under which a pass of that size can run. */
size_t limit_for_pass(size_t bytes);

/* Estimates for a pass: for holding an Application with that much text, and for comparing and syncing manifests. */
size_t cost_of_application(size_t bytes);
size_t cost_of_manifests(size_t bytes, size_t count, size_t largest);

/* One Application's claim on the budget. Set the first two members and zero the rest. It must not move. */
typedef struct Reservation {
    PassBudget *budget;
    void (*on_granted)(struct Reservation *reservation); /* must not call the budget */
    TAILQ_ENTRY(Reservation) link;                       /* in line, or among those that hold a large amount */
    size_t held, used; /* what is held beyond the use is for manifests that are expected */
    size_t wanted;     /* 0 unless it has been refused */
    bool in_line, slow;
} Reservation;

/* Makes it hold at least that many bytes, or one_pass if that is less. After false, the pass must end. A small amount
 * is granted unless the reservation is in line; large ones are served in the order of their asking. */
bool reservation_grow(Reservation *reservation, size_t bytes);
/* The same for memory that it does not use yet. */
bool reservation_expect(Reservation *reservation, size_t bytes);
/* The pass has run for long, and may be stuck. It gives back what it does not use, and whoever could not start before
 * it ends no longer holds up the line. */
void reservation_note_slow(Reservation *reservation);
/* At the end of each pass: gives back what it holds, and joins the line if it was refused. */
void reservation_end_pass(Reservation *reservation);
void reservation_drop(Reservation *reservation);

/* Text that is kept for as long as there is room. Set evict and zero the rest. It must not move. */
typedef struct KeptText {
    void (*evict)(struct KeptText *kept); /* frees the text; must not call the budget */
    PassBudget *budget;
    TAILQ_ENTRY(KeptText) link;
    size_t bytes;
    size_t readers; /* it is not evicted while it has any */
} KeptText;

/* Counts it at that size, and as just used. That may evict any text without readers. */
void kept_text_use(KeptText *kept, PassBudget *budget, size_t bytes);
void kept_text_drop(KeptText *kept);
