/* A line of runs, and which of them may start next. Pure: no clock, no I/O.
 *
 * A higher priority goes first. Among equals the line has rounds: each Project has one place a round in each group. The
 * first run that its group's limit allows is next, and if its memory does not fit, nothing that needs memory passes it.
 */
#pragma once

#include "base/memory.h"

/* After this many runs have passed one of a lower priority, the one that has waited longest goes first. */
enum { ADMISSION_MAX_PASSES = 16 };

/* Runs with a limit of their own, such as those of one plugin. A limit of 0 admits all. */
typedef struct {
    int limit, running;
} AdmissionGroup;

typedef enum { WAIT_NONE, WAIT_GROUP_LIMIT, WAIT_LIMIT, WAIT_MEMORY, WAIT_EARLIER_RUN } AdmissionWait;

typedef struct {
    int64_t likely; /* what to set aside; 0 for a run that takes its memory elsewhere */
    int64_t least;  /* what it is known to need */
} MemoryEstimate;

/* The caller owns it and fills the first five fields. It must not move while it is in the line. */
typedef struct {
    AdmissionGroup *group;
    const char *project;
    MemoryEstimate memory; /* may change until it runs */
    void *user;
    int priority;
    uint64_t round;
    bool running, yielded;
    AdmissionWait wait; /* as of the last admission_next that returned NULL */
} Ticket;

/* A run fits if either of its estimates is within the number of the same name. A negative one lets none in. */
typedef MemoryEstimate MemoryRoom;

/* Valid when zeroed but for the limit, of which 0 admits all. */
typedef struct {
    int limit;
    int running;
    uint64_t round;
    int passes;
    VEC(Ticket *) tickets; /* running and waiting; those that wait are in the order of their turns */
} Admission;

void admission_add(Admission *admission, Ticket *ticket);
/* Gives a waiting ticket's place to one of the same group and Project. */
void admission_replace(Admission *admission, Ticket *old, Ticket *ticket);
/* Moves a waiting ticket forward, if that priority is higher than its own. */
void admission_raise(Admission *admission, Ticket *ticket, int priority);
/* Makes a running ticket wait again, at the head of the line. */
void admission_put_back(Admission *admission, Ticket *ticket);
/* Takes out a ticket, waiting or running. */
void admission_remove(Admission *admission, Ticket *ticket);
/* Marks the next ticket as running and returns it, or NULL if none may start. */
Ticket *admission_next(Admission *admission, MemoryRoom room);
void admission_drop(Admission *admission);
