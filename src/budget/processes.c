#include "budget/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"

/* Processes that have less than this between them, besides the largest, cannot share enough to matter. */
#define LITTLE_SHARED ((int64_t)(4 * MIB))

enum { STRAY_ROUNDS = 100, STRAY_PAUSE_US = 10000 };

/* The watchdog reads these hundreds of times a second while renders fill every core, so nothing here allocates. */
typedef struct {
    char text[8192];
} ProcText;

static int open_proc(pid_t pid, const char *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Empty if the process has gone meanwhile, or is not ours to read. */
static void read_proc(pid_t pid, const char *file, ProcText *out)
{
    AUTO(fd_drop) int fd = open_proc(pid, file);
    ssize_t size = read(fd, out->text, sizeof out->text - 1);
    out->text[MAX(size, 0)] = '\0';
}

/* The number after a label such as "\nRssAnon:", or -1. */
static int64_t field_of(const ProcText *file, const char *label)
{
    const char *at = strstr(file->text, label);
    return at ? strtoll(at + strlen(label), NULL, 10) : -1;
}

/* Takes the descriptor of a directory. */
static PidList numbered_entries(int dir)
{
    AUTO(fd_drop) int owned = dir;
    PidList pids = {0};
    _Alignas(struct dirent64) char entries[4096];
    for (ssize_t size; (size = getdents64(owned, entries, sizeof entries)) > 0;) {
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            long number = strtol(at + offsetof(struct dirent64, d_name), NULL, 10);
            if (number > 0)
                vec_push(&pids, (pid_t)number);
        }
    }
    return pids;
}

static PidList all_processes(void)
{
    return numbered_entries(open("/proc", O_RDONLY | O_CLOEXEC));
}

static void add_children_of_thread(pid_t parent, pid_t thread, PidList *out)
{
    char name[32], chunk[4096];
    snprintf(name, sizeof name, "task/%d/children", (int)thread);
    AUTO(fd_drop) int fd = open_proc(parent, name);
    pid_t child = 0;
    for (ssize_t size; (size = read(fd, chunk, sizeof chunk)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (chunk[i] == ' ')
                vec_push(out, child);
            child = chunk[i] == ' ' ? 0 : child * 10 + (chunk[i] - '0');
        }
    }
}

/* Every process and its parent, for kernels and sandboxes without the "children" file. Empty for the others. */
typedef struct {
    PidList all, parents;
} ProcessTable;

static void table_drop(ProcessTable *table)
{
    vec_drop(&table->all);
    vec_drop(&table->parents);
}

static ProcessTable table_if_needed(void)
{
    ProcessTable table = {0};
    if (!fs_exists("/proc/thread-self/children"))
        table.all = all_processes();
    for (size_t i = 0; i < table.all.len; i++) {
        ProcText status;
        read_proc(table.all.items[i], "status", &status);
        vec_push(&table.parents, (pid_t)field_of(&status, "\nPPid:"));
    }
    return table;
}

static void add_children(ProcessTable *table, pid_t parent, bool has_one_thread, PidList *out)
{
    for (size_t i = 0; i < table->parents.len; i++) {
        if (table->parents.items[i] == parent) {
            table->parents.items[i] = -1;
            vec_push(out, table->all.items[i]);
        }
    }
    if (table->all.len > 0)
        return;
    if (has_one_thread) {
        add_children_of_thread(parent, parent, out);
        return;
    }
    AUTO(vec_drop) PidList threads = numbered_entries(open_proc(parent, "task"));
    for (size_t i = 0; i < threads.len; i++)
        add_children_of_thread(parent, threads.items[i], out);
}

PidList processes_below_us(void)
{
    AUTO(table_drop) ProcessTable table = table_if_needed();
    PidList found = {0};
    add_children(&table, getpid(), false, &found);
    for (size_t next = 0; next < found.len; next++)
        add_children(&table, found.items[next], false, &found);
    return found;
}

static int64_t resident_bytes(const ProcText *status)
{
    if (field_of(status, "\nRssAnon:") >= 0)
        return (field_of(status, "\nRssAnon:") + MAX(0, field_of(status, "\nRssShmem:"))) * 1024;
    return MAX(0, field_of(status, "\nVmRSS:")) * 1024;
}

static int64_t memory_of(pid_t pid, bool exact)
{
    ProcText file;
    if (exact) {
        read_proc(pid, "smaps_rollup", &file);
        if (field_of(&file, "\nPss_Anon:") >= 0)
            return (field_of(&file, "\nPss_Anon:") + MAX(0, field_of(&file, "\nPss_Shmem:"))) * 1024;
    }
    read_proc(pid, "status", &file);
    return resident_bytes(&file);
}

int64_t processes_memory(const PidList *pids, bool exact)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < pids->len; i++)
        bytes += memory_of(pids->items[i], exact);
    return bytes;
}

int64_t processes_own_memory(void)
{
    return memory_of(getpid(), false);
}

/* Between vfork and exec, as when Go or Java starts a program, two processes have one address space, and even the exact
 * count gives all of it to each. Their sizes then agree, the file pages included, which a fork's do not. */
static bool shares_address_space_with_parent(const ProcText *status)
{
    ProcText parents;
    read_proc((pid_t)field_of(status, "\nPPid:"), "status", &parents);
    return field_of(status, "\nVmSize:") == field_of(&parents, "\nVmSize:") &&
           field_of(status, "\nRssFile:") == field_of(&parents, "\nRssFile:");
}

static ProcessTree measure_tree(ProcessTable *table, pid_t root, bool exact)
{
    ProcessTree tree = {0};
    AUTO(vec_drop) PidList distinct = {0};
    vec_push(&tree.pids, root);
    for (size_t next = 0; next < tree.pids.len; next++) {
        pid_t pid = tree.pids.items[next];
        ProcText status;
        read_proc(pid, "status", &status);
        add_children(table, pid, field_of(&status, "\nThreads:") == 1, &tree.pids);
        if (exact && shares_address_space_with_parent(&status))
            continue;
        tree.memory += resident_bytes(&status);
        tree.at_least = MAX(tree.at_least, resident_bytes(&status));
        if (exact)
            vec_push(&distinct, pid);
    }
    if (exact && tree.memory - tree.at_least > LITTLE_SHARED)
        tree.memory = processes_memory(&distinct, true);
    if (exact || tree.memory - tree.at_least <= LITTLE_SHARED)
        tree.at_least = tree.memory;
    return tree;
}

ProcessTrees process_trees_below_us(bool exact)
{
    AUTO(table_drop) ProcessTable table = table_if_needed();
    AUTO(vec_drop) PidList children = {0};
    /* Only the I/O thread, which is the first, starts children. */
    add_children(&table, getpid(), true, &children);
    ProcessTrees trees = {0};
    for (size_t i = 0; i < children.len; i++)
        vec_push(&trees, measure_tree(&table, children.items[i], exact));
    return trees;
}

void process_trees_drop(ProcessTrees *trees)
{
    for (size_t i = 0; i < trees->len; i++)
        vec_drop(&trees->items[i].pids);
    vec_drop(trees);
}

static bool is_marked(pid_t pid, const char *marker)
{
    AUTO(buf_drop) Buf environment = {0};
    AUTO_FREE char *path = text_printf("/proc/%d/environ", (int)pid);
    error_discard(fs_read(path, 8 * MIB, &environment));
    size_t length = strlen(marker);
    for (Str rest = buf_view(&environment), entry; str_next(&rest, '\0', &entry);) {
        if (str_starts(entry, marker) && (entry.len == length || entry.ptr[length] == '/'))
            return true;
    }
    return false;
}

void processes_kill_strays(const char *dir)
{
    AUTO_FREE char *marker = text_printf(RUN_DIR_VARIABLE "=%s", dir);
    for (int round = 0; round < STRAY_ROUNDS; round++) {
        AUTO(vec_drop) PidList all = all_processes();
        bool any = false;
        for (size_t i = 0; i < all.len; i++)
            any |= all.items[i] != getpid() && is_marked(all.items[i], marker) && kill(all.items[i], SIGKILL) == 0;
        if (!any)
            return;
        usleep(STRAY_PAUSE_US);
    }
}
