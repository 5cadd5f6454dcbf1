/* The one memory budget of this process, which every render shares. Thread: I/O.
 *
 * Estimates decide who starts, and the watchdog keeps the real total within the budget. When renders do not fit
 * together, the youngest is stopped and goes back to the head of its line, so work must be safe to repeat.
 *
 * Each kind of work has its own line. Within a kind, every running claim counts at its estimate. Other kinds count at
 * what they use or are known to need, so a slow plugin with a generous estimate holds up no chart.
 *
 *   Claim claim = {WORK_TOOL, .name = "shop", .key = peak_key(owner, chart)};
 *   TRY(budget_run(&claim, work, user));      work tells claim_follow of each child, and claim_hold of large buffers */
#pragma once

#include "base/error.h"
#include "budget/peaks.h"
#include "budget/watchdog.h"
#include "io/task.h"

typedef enum { WORK_PARSE, WORK_TOOL, WORK_PLUGIN, WORK_DISCOVERY, WORK_KIND_COUNT } WorkKind;
/* As in metrics. */
const char *work_kind_name(WorkKind kind);

/* Optional, before the first claim. A size of 0 is what the container allows, less headroom. peak_file may be NULL; if
 * it shows that the last process was killed, that is logged. */
void budget_configure(int64_t size, const char *peak_file);
int64_t budget_size(void);
int64_t budget_after_headroom(int64_t capacity);
/* Claims of that kind at once; 0 is no limit. */
void budget_set_parallelism(WorkKind kind, int limit);

/* The line of one kind. Each ticket's user is its Claim. */
const Admission *budget_line(WorkKind kind);

typedef enum { CLAIM_OUTSIDE, CLAIM_WAITING, CLAIM_RUNNING } ClaimState;

/* The caller owns it, and zeroes what it does not set. It must not move while it is in a line. Texts are borrowed. */
typedef struct {
    WorkKind kind;
    AdmissionGroup *group; /* may be NULL */
    const char *name;      /* the Application, for the log */
    const char *project;
    int priority;
    PeakKey key;                  /* zeroed for work whose peak is not worth remembering */
    int64_t limit;                /* if set, what is set aside in place of an estimate */
    bool is_elsewhere;            /* it takes a turn, but its memory is not ours */
    void (*on_start)(void *user); /* optional: called when it is first admitted, and must not wait */
    void *user;

    /* The budget's, for the caller to read. */
    ClaimState state;
    Ticket ticket;
    int stops;
    int64_t peak; /* of all its tries */
    bool is_too_large, waited_for_memory;

    /* Private. */
    Watched watched;
    MemoryEstimate learned;
    Signal admitted;
    bool is_aside; /* running, with its ticket out of the line */
} Claim;

/* Puts the claim in line, which may start it. replaced may be NULL; else it is a waiting claim of the same group and
 * Project, which gives up its place. */
void budget_enqueue(Claim *claim, Claim *replaced);
/* Has no effect unless the claim waits, with a lower priority. */
void budget_raise_priority(Claim *claim, int priority);
/* Takes out a claim for which budget_run will not be called. */
void budget_withdraw(Claim *claim);

/* Waits for the claim's turn, having put it in line if need be, and calls work: again each time that it is stopped to
 * make room. Returns its result, or ERR_FAILED if it does not fit alone. The claim is then out of the line. */
MUST_USE Error *budget_run(Claim *claim, Error *(*work)(void *user), void *user);

/* budget_run for work in this process that takes that much memory. It is called once. */
MUST_USE Error *budget_run_holding(int64_t bytes, const char *name, Error *(*work)(void *user), void *user);

/* The rest are for work. The first is watchdog_follow. */
void claim_follow(Claim *claim, pid_t child, int stop_signal, int64_t held);
/* Asks for memory in this process, in place of what it held before. After an error, which also comes if the claim has
 * been stopped, work must return. */
MUST_USE Error *claim_hold(Claim *claim, int64_t bytes);
/* A peak that was measured more closely than the watchdog does. */
void claim_note_peak(Claim *claim, int64_t peak);

/* Between these two the claim is still watched, but gives its turn to others: for work that waits for the network. The
 * second waits for a turn, ahead of those that have not started. */
void claim_step_aside(Claim *claim);
MUST_USE Error *claim_step_back_in(Claim *claim);
