#include "budget/container.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"

/* Version 1 writes "no limit" as a number near 2^63. */
#define UNLIMITED (INT64_C(1) << 60)

/* Reads one group's limit; 0 or less if it has none. */
typedef int64_t ReadLimit(const char *group);

/* 0 for a missing file or a word, such as "max". */
static int64_t read_number(const char *group, const char *name, int field)
{
    AUTO_FREE char *path = path_join(group, name);
    AUTO(buf_drop) Buf text = {0};
    error_discard(fs_read(path, KIB, &text));
    Str rest = str_trim(buf_view(&text)), word = {0};
    for (int i = 0; i <= field; i++)
        str_cut(rest, ' ', &word, &rest);
    int64_t number = 0;
    return str_to_int(word, &number) ? number : 0;
}

static int64_t memory_v1(const char *group)
{
    return read_number(group, "memory.limit_in_bytes", 0);
}

static int64_t memory_v2(const char *group)
{
    return read_number(group, "memory.max", 0);
}

static int64_t cpu_v1(const char *group)
{
    return read_number(group, "cpu.cfs_quota_us", 0) * 1000 / MAX(read_number(group, "cpu.cfs_period_us", 0), 1);
}

static int64_t cpu_v2(const char *group)
{
    return read_number(group, "cpu.max", 0) * 1000 / MAX(read_number(group, "cpu.max", 1), 1);
}

static int64_t lowest_above(const char *mount, Str group, ReadLimit *read_limit)
{
    int64_t lowest = UNLIMITED;
    for (size_t end = 0; end <= group.len; end++) {
        if (end < group.len && group.ptr[end] != '/')
            continue;
        AUTO_FREE char *dir = text_printf("%s%.*s", mount, (int)end, group.ptr);
        int64_t limit = read_limit(dir);
        if (limit > 0)
            lowest = MIN(lowest, limit);
    }
    return lowest;
}

static int64_t lowest_limit(const char *membership, const char *mount, const char *controller, ReadLimit *version_1,
                            ReadLimit *version_2)
{
    int64_t lowest = UNLIMITED;
    AUTO_FREE char *own_mount = path_join(mount, controller);
    for (Str rest = str_of(membership), line; str_next(&rest, '\n', &line);) {
        Str id, names, group;
        if (!str_cut(line, ':', &id, &line) || !str_cut(line, ':', &names, &group))
            continue;
        AUTO_FREE char *controllers = str_dup(names);
        int64_t limit = UNLIMITED;
        if (names.len == 0)
            limit = lowest_above(mount, group, version_2);
        else if (text_list_has(controllers, controller))
            limit = lowest_above(own_mount, group, version_1);
        lowest = MIN(lowest, limit);
    }
    return lowest == UNLIMITED ? 0 : lowest;
}

int64_t cgroup_memory_limit(const char *membership, const char *mount)
{
    return lowest_limit(membership, mount, "memory", memory_v1, memory_v2);
}

int64_t cgroup_cpu_limit(const char *membership, const char *mount)
{
    return lowest_limit(membership, mount, "cpu", cpu_v1, cpu_v2);
}

static int64_t own_limit(int64_t (*find)(const char *membership, const char *mount), int64_t of_the_machine)
{
    AUTO(buf_drop) Buf membership = {0};
    error_discard(fs_read("/proc/self/cgroup", 64 * KIB, &membership));
    int64_t limit = find(buf_text(&membership), "/sys/fs/cgroup");
    return limit ? MIN(limit, of_the_machine) : of_the_machine;
}

int64_t container_memory(void)
{
    return own_limit(cgroup_memory_limit, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

int container_cores(void)
{
    cpu_set_t set;
    int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    return (int)((own_limit(cgroup_cpu_limit, cores * 1000) + 999) / 1000);
}
