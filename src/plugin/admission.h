/* Which plugin run may start next. Pure: no clock, no I/O.
 *
 * Runs wait in one line, in rounds: each Project has one place a round for each plugin. The first run that its own
 * plugin's limit allows is next, and if its memory does not fit, nothing that needs memory passes it. */
#pragma once

#include "base/memory.h"

/* The runs of one plugin. A limit of 0 admits all. */
typedef struct {
    int limit, running;
} AdmissionGroup;

typedef enum { WAIT_NONE, WAIT_PLUGIN_LIMIT, WAIT_LIMIT, WAIT_MEMORY, WAIT_EARLIER_RUN } AdmissionWait;

/* The caller owns it and fills the first four fields. It must not move while it is in the queue. */
typedef struct {
    AdmissionGroup *group;
    const char *project;
    int64_t memory; /* at most the budget; may change until it runs */
    void *user;
    uint64_t round;
    bool running, yielded;
    AdmissionWait wait; /* as of the last admission_next that returned NULL */
} Ticket;

/* Valid when zeroed but for the limits. A limit of 0 admits all. */
typedef struct {
    int limit;
    int64_t budget;
    int running;
    int64_t admitted;
    uint64_t round;
    VEC(Ticket *) tickets; /* running and waiting; those that wait are in the order of their turns */
} Admission;

void admission_add(Admission *admission, Ticket *ticket);
/* Gives a waiting ticket's place to one of the same group and Project. */
void admission_replace(Admission *admission, Ticket *old, Ticket *ticket);
/* Takes out a waiting ticket, or frees what a running one holds. */
void admission_remove(Admission *admission, Ticket *ticket);
/* Marks the next ticket as running and returns it, or NULL if none may start. */
Ticket *admission_next(Admission *admission);
void admission_drop(Admission *admission);
