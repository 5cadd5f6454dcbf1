/* How much memory there is for plugin runs, and how much a run without a limit is expected to take. */
#pragma once

#include "base/map.h"

/* The container's memory limit, or else the machine's memory, less headroom for this process. */
int64_t budget_available(void);
int64_t budget_after_headroom(int64_t capacity);

/* The peaks that one plugin's runs have reached. Valid when zeroed. Pure. */
typedef struct {
    Map by_instance;
    int64_t highest;
} PeakHistory;

void peaks_record(PeakHistory *history, const char *instance, int64_t peak);
/* The instance's highest peak and a margin; for a new instance the plugin's; before any run, a cautious guess.
 * Never more than the budget, so that a run can always start once it is alone. */
int64_t peaks_estimate(const PeakHistory *history, const char *instance, int64_t budget);
void peaks_drop(PeakHistory *history);
