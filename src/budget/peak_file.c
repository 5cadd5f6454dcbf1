/* A journal of lines "WORD INSTANCE FAMILY REST", which is rewritten when it has grown long. It is never synced, as the
 * page cache outlives a container. */
#include "budget/peak_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"

enum { MAX_FILES = 64, LINES_BETWEEN_REWRITES = 20000 };

typedef struct {
    PeakKey key;
    char *name;
    int count;
} Unfinished;

struct PeakFile {
    int fd;
    Peaks *peaks;
    Map unfinished; /* by instance */
    size_t lines;
};

static void unfinished_free(void *entry)
{
    free(((Unfinished *)entry)->name);
    free(entry);
}

static void count_start(PeakFile *file, const PeakKey *key, Str name)
{
    Unfinished *entry = map_get(&file->unfinished, key->instance);
    if (!entry) {
        map_put(&file->unfinished, key->instance, entry = NEW(Unfinished));
        *entry = (Unfinished){*key, str_dup(name)};
    }
    entry->count++;
}

static void count_end(PeakFile *file, const PeakKey *key)
{
    Unfinished *entry = map_get(&file->unfinished, key->instance);
    if (entry && --entry->count == 0)
        unfinished_free(map_remove(&file->unfinished, key->instance));
}

static void add_line(Buf *out, const char *word, const PeakKey *key, const char *rest)
{
    buf_printf(out, "%s %s %s %.*s\n", word, key->instance, key->family, (int)MIN(strcspn(rest, "\n"), 300), rest);
}

static void add_instance(Buf *out, const InstancePeak *instance)
{
    AUTO_FREE char *peak = text_printf("%" PRId64, instance->peak);
    add_line(out, instance->is_suspect ? "suspect" : "peak", &instance->key, peak);
}

static void read_line(PeakFile *file, Str line)
{
    Str word, instance, family;
    PeakKey key = {0};
    if (!str_cut(line, ' ', &word, &line) || !str_cut(line, ' ', &instance, &line) ||
        !str_cut(line, ' ', &family, &line) || instance.len != sizeof key.instance - 1 ||
        family.len != sizeof key.family - 1)
        return;
    memcpy(key.instance, instance.ptr, instance.len);
    memcpy(key.family, family.ptr, family.len);
    int64_t peak = 0;
    if (str_is(word, "start"))
        count_start(file, &key, line);
    else if (str_is(word, "end"))
        count_end(file, &key);
    else if (str_is(word, "suspect"))
        peaks_suspect(file->peaks, &key);
    else if (str_is(word, "peak") && str_to_int(line, &peak) && peak < INT64_MAX / 4)
        peaks_record(file->peaks, &key, peak);
}

static void rewrite(PeakFile *file)
{
    AUTO(buf_drop) Buf text = {0};
    for (MapIter it = map_iter(&file->peaks->instances); map_next(&it);)
        add_instance(&text, it.value);
    for (MapIter it = map_iter(&file->unfinished); map_next(&it);) {
        const Unfinished *entry = it.value;
        for (int i = 0; i < entry->count; i++)
            add_line(&text, "start", &entry->key, entry->name);
    }
    if (ftruncate(file->fd, 0) == 0)
        error_discard(fd_write_all(file->fd, buf_view(&text)));
    file->lines = 0;
}

static void append(PeakFile *file, const Buf *text)
{
    if (++file->lines > LINES_BETWEEN_REWRITES)
        rewrite(file);
    else
        error_discard(fd_write_all(file->fd, buf_view(text)));
}

static int take_file(const char *path, Buf *text)
{
    for (int i = 0; i < MAX_FILES; i++) {
        AUTO_FREE char *candidate = i == 0 ? text_dup(path) : text_printf("%s.%d", path, i);
        int fd = open(candidate, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return -1;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
            error_discard(fs_read(candidate, 16 * MIB, text));
            return fd;
        }
        close(fd);
    }
    return -1;
}

PeakFile *peak_file_open(const char *path, Peaks *peaks, StrList *suspects)
{
    AUTO(buf_drop) Buf text = {0};
    int fd = take_file(path, &text);
    if (fd < 0) {
        log_warn("cannot write %s, so the peaks of renders will not survive a restart", path);
        return NULL;
    }
    PeakFile *file = NEW(PeakFile);
    *file = (PeakFile){fd, peaks};
    for (Str rest = buf_view(&text), line; str_cut(rest, '\n', &line, &rest);)
        read_line(file, line);
    for (MapIter it = map_iter(&file->unfinished); map_next(&it);) {
        const Unfinished *entry = it.value;
        peaks_suspect(peaks, &entry->key);
        strlist_add(suspects, entry->name);
    }
    map_clear(&file->unfinished, unfinished_free);
    rewrite(file);
    return file;
}

void peak_file_drop(PeakFile **file)
{
    if (!*file)
        return;
    close((*file)->fd);
    map_clear(&(*file)->unfinished, unfinished_free);
    mem_drop((void *)file);
}

void peak_file_started(PeakFile *file, const PeakKey *key, const char *name)
{
    if (!file)
        return;
    count_start(file, key, str_of(name));
    AUTO(buf_drop) Buf text = {0};
    add_line(&text, "start", key, name);
    append(file, &text);
}

void peak_file_ended(PeakFile *file, const PeakKey *key)
{
    if (!file)
        return;
    count_end(file, key);
    AUTO(buf_drop) Buf text = {0};
    add_line(&text, "end", key, "");
    const InstancePeak *instance = map_get(&file->peaks->instances, key->instance);
    if (instance)
        add_instance(&text, instance);
    append(file, &text);
}
