#include "plugin/budget.h"

#include <unistd.h>

#include "base/fs.h"
#include "plugin/cgroup.h"

#define MEBI ((int64_t)MIB)

enum { MAX_INSTANCES = 10000 };

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return MIN(MAX(value, low), high);
}

int64_t budget_after_headroom(int64_t capacity)
{
    int64_t headroom = MIN(MAX(capacity / 10, 64 * MEBI), capacity / 2);
    return (capacity - headroom) / MEBI * MEBI;
}

int64_t budget_available(void)
{
    int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    AUTO(buf_drop) Buf membership = {0};
    error_discard(fs_read("/proc/self/cgroup", 64 * KIB, &membership));
    int64_t limit = cgroup_memory_limit(buf_text(&membership), "/sys/fs/cgroup");
    return budget_after_headroom(limit ? MIN(limit, machine) : machine);
}

void peaks_record(PeakHistory *history, const char *instance, int64_t peak)
{
    if (map_count(&history->by_instance) >= MAX_INSTANCES)
        map_drop(&history->by_instance);
    intptr_t known = (intptr_t)map_get(&history->by_instance, instance);
    intptr_t highest = MAX(known, (intptr_t)(peak / MEBI + 1));
    map_put(&history->by_instance, instance, (void *)highest);
    history->highest = MAX(history->highest, highest);
}

int64_t peaks_estimate(const PeakHistory *history, const char *instance, int64_t budget)
{
    int64_t known = (intptr_t)map_get(&history->by_instance, instance);
    int64_t peak = (known ? known : history->highest) * MEBI;
    if (peak == 0)
        return MIN(clamp(budget / 2, 1024 * MEBI, 4096 * MEBI), budget);
    return clamp(peak + peak / 4, 16 * MEBI, budget);
}

void peaks_drop(PeakHistory *history)
{
    map_drop(&history->by_instance);
}
