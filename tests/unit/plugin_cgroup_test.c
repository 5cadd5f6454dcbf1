/* A plain directory stands for the cgroup file system: this checks what is read and written, not what a kernel does. */
#include "plugin/cgroup.h"

#include "base/fs.h"
#include "budget/container.h"
#include "unit/check.h"

static void put(const char *dir, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(dir, name), *parent = path_dir(path);
    assert_ok(fs_make_dirs(parent, 0700));
    assert_ok(fs_write(path, str_of(text), 0600));
}

static void assert_holds(const char *dir, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(dir, name);
    AUTO(buf_drop) Buf found = {0};
    assert_ok(fs_read(path, KIB, &found));
    assert_string_equal(buf_text(&found), text);
}

static void the_lowest_limit_above_us_counts(void **state)
{
    (void)state;
    AUTO(temp_dir_drop) char *mount = NULL;
    assert_ok(temp_dir_new(NULL, "cgroup-", &mount));
    assert_int_equal(cgroup_memory_limit("0::/\n", mount), 0);
    put(mount, "pod/memory.max", "2048\n");
    put(mount, "pod/container/memory.max", "max\n");
    assert_int_equal(cgroup_memory_limit("0::/pod/container\n", mount), 2048);
    put(mount, "memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(cgroup_memory_limit("4:memory:/unseen\n0::/\n", mount), 0);
    put(mount, "memory/memory.limit_in_bytes", "4096\n");
    assert_int_equal(cgroup_memory_limit("5:cpu:/pod\n4:memory:/unseen\n", mount), 4096);
}

static void a_cpu_quota_is_read_in_both_versions(void **state)
{
    (void)state;
    AUTO(temp_dir_drop) char *mount = NULL;
    assert_ok(temp_dir_new(NULL, "cgroup-", &mount));
    put(mount, "pod/container/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_cpu_limit("0::/pod/container\n", mount), 0);
    put(mount, "pod/cpu.max", "250000 100000\n");
    assert_int_equal(cgroup_cpu_limit("0::/pod/container\n", mount), 2500);
    put(mount, "cpu/cpu.cfs_period_us", "50000\n");
    put(mount, "cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cgroup_cpu_limit("3:cpu,cpuacct:/unseen\n", mount), 0);
    put(mount, "cpu/cpu.cfs_quota_us", "25000\n");
    assert_int_equal(cgroup_cpu_limit("3:cpu,cpuacct:/unseen\n", mount), 500);
    assert_int_equal(cgroup_cpu_limit("3:cpuset:/unseen\n", mount), 0);
}

static void a_run_gets_its_limits(void **state)
{
    (void)state;
    AUTO(temp_dir_drop) char *parent = NULL;
    assert_ok(temp_dir_new(NULL, "cgroup-", &parent));
    assert_error(cgroup_prepare(parent), ERR_INVALID, "is not a cgroup v2 directory");
    AUTO(cgroup_drop) char *group = NULL;
    assert_ok(cgroup_create(parent, &(PluginLimits){{[PLUGIN_MEMORY] = 100 * MIB, [PLUGIN_CPU] = 250}}, &group));
    assert_holds(group, "memory.max", "104857600");
    assert_holds(group, "memory.oom.group", "1");
    assert_holds(group, "cpu.max", "25000 100000");
    put(group, "memory.events", "max 7\noom 1\noom_kill 0\noom_group_kill 0\n");
    assert_false(cgroup_saw_oom_kill(group));
    put(group, "memory.events", "max 7\noom 1\noom_kill 10\n");
    assert_true(cgroup_saw_oom_kill(group));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_limit_above_us_counts),
        cmocka_unit_test(a_cpu_quota_is_read_in_both_versions),
        cmocka_unit_test(a_run_gets_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
