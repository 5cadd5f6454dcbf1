/* What /proc says about the processes of renders. Calls block briefly, and need no privileges. Thread: any. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

/* Every command of a run has this variable, set to the run's directory. */
#define RUN_DIR_VARIABLE "FLOTILLA_RUN_DIR"

typedef VEC(pid_t) PidList;

/* This process's children, theirs, and so on. */
PidList processes_below_us(void);

/* Resident bytes that the kernel cannot drop: anonymous and shared memory. The quick count charges a page to each
 * process that maps it, and the exact one shares it out. */
int64_t processes_memory(const PidList *pids, bool exact);
int64_t processes_own_memory(void);

typedef struct {
    PidList pids;     /* a child of ours, then its descendants */
    int64_t memory;   /* of them all */
    int64_t at_least; /* what it is sure to be, within a few MiB, however many pages they share */
} ProcessTree;
typedef VEC(ProcessTree) ProcessTrees;
/* One for each child. With exact, the slower count is used wherever it could make a difference. */
ProcessTrees process_trees_below_us(bool exact);
void process_trees_drop(ProcessTrees *trees);

/* Kills every process whose RUN_DIR_VARIABLE is dir or lies under it: the way to find a run whose worker is gone. */
void processes_kill_strays(const char *dir);
