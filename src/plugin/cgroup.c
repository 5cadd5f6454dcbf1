#include "plugin/cgroup.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/hash.h"

#define GROUP_PREFIX "flotilla-run-"

enum { CPU_PERIOD_US = 100000, LEAST_CPU_QUOTA_US = 1000 };

static char *read_setting(const char *group, const char *name)
{
    AUTO_FREE char *path = path_join(group, name);
    AUTO(buf_drop) Buf text = {0};
    error_discard(fs_read(path, 64 * KIB, &text));
    return str_dup(str_trim(buf_view(&text)));
}

static Error *write_setting(const char *group, const char *name, const char *value)
{
    AUTO_FREE char *path = path_join(group, name);
    return fs_write(path, str_of(value), 0644);
}

Error *cgroup_prepare(const char *parent)
{
    struct statfs filesystem;
    if (statfs(parent, &filesystem) != 0)
        return error_errno("%s", parent);
    if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
        return error_new(ERR_INVALID, "%s is not a cgroup v2 directory", parent);
    TRY(error_wrap(write_setting(parent, "cgroup.subtree_control", "+memory +cpu"),
                   "%s must be delegated to this user with the memory and cpu controllers, and hold no process itself",
                   parent));
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(parent, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        if (text_starts(names.items[i], GROUP_PREFIX))
            rmdir(path);
    }
    return NULL;
}

Error *cgroup_create(const char *parent, const PluginLimits *limits, char **group)
{
    AUTO_FREE char *id = random_hex(8);
    AUTO(cgroup_drop) char *dir = text_printf("%s/" GROUP_PREFIX "%s", parent, id);
    if (mkdir(dir, 0755) != 0)
        return error_errno("creating the cgroup %s", dir);
    if (limits->of[PLUGIN_MEMORY]) {
        AUTO_FREE char *bytes = text_printf("%" PRId64, limits->of[PLUGIN_MEMORY]);
        TRY(write_setting(dir, "memory.max", bytes));
        TRY(write_setting(dir, "memory.oom.group", "1"));
        /* Absent on a kernel without swap accounting. */
        error_discard(write_setting(dir, "memory.swap.max", "0"));
    }
    if (limits->of[PLUGIN_CPU]) {
        int64_t quota = MAX(limits->of[PLUGIN_CPU] * CPU_PERIOD_US / 1000, LEAST_CPU_QUOTA_US);
        AUTO_FREE char *text = text_printf("%" PRId64 " %d", quota, CPU_PERIOD_US);
        TRY(write_setting(dir, "cpu.max", text));
    }
    *group = MOVE(dir);
    return NULL;
}

Error *cgroup_join(const char *group)
{
    return write_setting(group, "cgroup.procs", "0");
}

bool cgroup_saw_oom_kill(const char *group)
{
    AUTO_FREE char *events = read_setting(group, "memory.events");
    for (Str rest = str_of(events), line; str_next(&rest, '\n', &line);) {
        if (str_starts(line, "oom_kill ") && !str_is(line, "oom_kill 0"))
            return true;
    }
    return false;
}

void cgroup_drop(char **group)
{
    if (*group)
        rmdir(*group);
    mem_drop(group);
}
