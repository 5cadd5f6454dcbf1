/* What /proc says about the processes of a run. Calls block briefly, and need no privileges. */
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

/* Kills every process whose RUN_DIR_VARIABLE is dir or lies under it: the way to find a run whose worker is gone. */
void processes_kill_strays(const char *dir);
