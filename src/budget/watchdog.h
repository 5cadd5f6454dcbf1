/* Holds the running renders of this process to their memory, by what /proc says that they really use.
 *
 * It has a thread of its own, which also does the killing: a render touches a megabyte in less than a millisecond, and
 * the loop may be busy for far longer. Thread: I/O. */
#pragma once

#include <sys/types.h>

#include "budget/triage.h"

typedef struct {
    int64_t used, peak;
    Fate fate;    /* once it is not FATE_GOES_ON, its processes have been killed */
    int64_t room; /* that there was then */
} Usage;

/* The caller owns it, sets the first two fields and zeroes the rest. It must not move while it is watched. */
typedef struct {
    uint64_t seniority; /* the lower, the older */
    bool is_brief;

    pid_t child;
    int stop_signal;
    int64_t held; /* in this process, on its behalf */
    Usage usage;
} Watched;

/* Renders get the budget, or what this process and its other children leave of the ceiling if that is less. */
void watchdog_set_limits(int64_t budget, int64_t ceiling);
/* What they get at present. */
int64_t watchdog_room(void);

void watchdog_add(Watched *watched);
void watchdog_remove(Watched *watched);
Usage watchdog_usage(const Watched *watched);

/* Its memory is now that of a child of ours with all its descendants, plus held. A child of 0 is none. To stop it, the
 * descendants are killed and the child gets stop_signal. */
void watchdog_follow(Watched *watched, pid_t child, int stop_signal, int64_t held);
/* Its memory is about to be that much in this process, where nothing can stop it. If that does not fit beside the
 * others, it is given a fate instead. */
void watchdog_hold(Watched *watched, int64_t bytes);
