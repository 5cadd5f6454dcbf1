/* What this process and its children may use in all: the limits of its cgroup, v1 or v2, or else the machine's. */
#pragma once

#include <stdint.h>

int64_t container_memory(void);
/* The cores that it may run on, or its CPU quota rounded up if that is less. */
int container_cores(void);

/* The lowest limit on the way from our cgroup to the root, in bytes or thousandths of a core; 0 if there is none.
 * membership is the text of /proc/self/cgroup, and mount is normally /sys/fs/cgroup. */
int64_t cgroup_memory_limit(const char *membership, const char *mount);
int64_t cgroup_cpu_limit(const char *membership, const char *mount);
