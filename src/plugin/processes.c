#include "plugin/processes.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"

enum { STRAY_ROUNDS = 100, STRAY_PAUSE_US = 10000 };

/* False if the process has gone meanwhile, or is not ours to read. */
static bool read_proc(pid_t pid, const char *file, Buf *out)
{
    AUTO_FREE char *path = text_printf("/proc/%d/%s", (int)pid, file);
    return !error_discard(fs_read(path, 8 * MIB, out));
}

static PidList numbered_entries(const char *dir)
{
    PidList pids = {0};
    AUTO(strlist_drop) StrList names = {0};
    error_discard(fs_list(dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        int64_t number = 0;
        if (str_to_int(str_of(names.items[i]), &number))
            vec_push(&pids, (pid_t)number);
    }
    return pids;
}

/* The number after a label such as "\nRssAnon:", or -1. */
static int64_t field_of(const Buf *text, const char *label)
{
    const char *at = strstr(buf_text(text), label);
    return at ? strtoll(at + strlen(label), NULL, 10) : -1;
}

static void add_listed_children(pid_t parent, PidList *out)
{
    AUTO_FREE char *dir = text_printf("/proc/%d/task", (int)parent);
    AUTO(vec_drop) PidList threads = numbered_entries(dir);
    for (size_t i = 0; i < threads.len; i++) {
        AUTO_FREE char *file = text_printf("task/%d/children", (int)threads.items[i]);
        AUTO(buf_drop) Buf text = {0};
        read_proc(parent, file, &text);
        int64_t child = 0;
        for (Str rest = buf_view(&text), word; str_next(&rest, ' ', &word);) {
            if (str_to_int(word, &child))
                vec_push(out, (pid_t)child);
        }
    }
}

/* For kernels and sandboxes without the "children" file. */
static PidList scan_for_descendants(void)
{
    AUTO(vec_drop) PidList all = numbered_entries("/proc"), parents = {0};
    for (size_t i = 0; i < all.len; i++) {
        AUTO(buf_drop) Buf status = {0};
        read_proc(all.items[i], "status", &status);
        vec_push(&parents, (pid_t)field_of(&status, "\nPPid:"));
    }
    PidList found = {0};
    for (size_t next = 0; next <= found.len; next++) {
        pid_t parent = next == 0 ? getpid() : found.items[next - 1];
        for (size_t i = 0; i < parents.len; i++) {
            if (parents.items[i] == parent) {
                parents.items[i] = -1;
                vec_push(&found, all.items[i]);
            }
        }
    }
    return found;
}

PidList processes_below_us(void)
{
    if (!fs_exists("/proc/thread-self/children"))
        return scan_for_descendants();
    PidList found = {0};
    add_listed_children(getpid(), &found);
    for (size_t next = 0; next < found.len; next++)
        add_listed_children(found.items[next], &found);
    return found;
}

static int64_t memory_kib(pid_t pid, bool exact)
{
    AUTO(buf_drop) Buf text = {0};
    if (exact && read_proc(pid, "smaps_rollup", &text) && field_of(&text, "\nPss_Anon:") >= 0)
        return field_of(&text, "\nPss_Anon:") + MAX(0, field_of(&text, "\nPss_Shmem:"));
    buf_drop(&text);
    read_proc(pid, "status", &text);
    if (field_of(&text, "\nRssAnon:") >= 0)
        return field_of(&text, "\nRssAnon:") + MAX(0, field_of(&text, "\nRssShmem:"));
    return MAX(0, field_of(&text, "\nVmRSS:"));
}

int64_t processes_memory(const PidList *pids, bool exact)
{
    int64_t kib = 0;
    for (size_t i = 0; i < pids->len; i++)
        kib += memory_kib(pids->items[i], exact);
    return kib * 1024;
}

static bool is_marked(pid_t pid, const char *marker)
{
    AUTO(buf_drop) Buf environment = {0};
    read_proc(pid, "environ", &environment);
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
        AUTO(vec_drop) PidList all = numbered_entries("/proc");
        bool any = false;
        for (size_t i = 0; i < all.len; i++)
            any |= all.items[i] != getpid() && is_marked(all.items[i], marker) && kill(all.items[i], SIGKILL) == 0;
        if (!any)
            return;
        usleep(STRAY_PAUSE_US);
    }
}
