#include "plugin/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "plugin/source.h"

/* The coarsest clock of a file system has steps of two seconds. */
enum { CLOCK_STEP_MS = 2500 };

typedef struct {
    ino_t inode;
    int64_t changed_ns;
    bool was_opened;
} TracedFile;

struct Tracer {
    char *root;
    int fd;
    StrList dirs; /* by watch descriptor, relative to the root */
    int revision_watch;
    Map files; /* by path */
    int64_t newest_ns;
    bool read_revision, read_git, listed_git;
    Error *blindness;
};

static int64_t changed_ns(const struct stat *info)
{
    return info->st_ctim.tv_sec * INT64_C(1000000000) + info->st_ctim.tv_nsec;
}

static Error *add_watch(Tracer *tracer, const char *path, const char *name, int *watch)
{
    *watch = inotify_add_watch(tracer->fd, path, IN_OPEN | IN_DONT_FOLLOW);
    if (*watch < 0 && errno == ENOSPC)
        return error_new(ERR_FAILED, "the node's fs.inotify.max_user_watches is used up");
    if (*watch < 0)
        return error_errno("inotify");
    while (tracer->dirs.len < (size_t)*watch)
        strlist_add(&tracer->dirs, "");
    strlist_add(&tracer->dirs, name);
    return tracer->dirs.len == (size_t)*watch + 1 ? NULL : error_new(ERR_FAILED, "inotify has reused a watch");
}

/* A directory is watched after all below it, so that this walk leaves no events. */
static Error *watch_tree(Tracer *tracer, const char *dir)
{
    AUTO_FREE char *dir_path = path_join(tracer->root, dir);
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir_path, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *name = path_join(dir, names.items[i]), *path = path_join(tracer->root, name);
        struct stat info;
        if (lstat(path, &info) != 0)
            return error_errno("%s", name);
        if (S_ISDIR(info.st_mode))
            TRY(watch_tree(tracer, name));
        if (!S_ISREG(info.st_mode))
            continue;
        TracedFile *file = NEW(TracedFile);
        *file = (TracedFile){info.st_ino, changed_ns(&info)};
        map_put(&tracer->files, name, file);
        tracer->newest_ns = MAX(tracer->newest_ns, file->changed_ns);
    }
    return add_watch(tracer, dir_path, dir, &(int){0});
}

/* A change within the clock's step in which a file was made would leave its time as it was. */
static Error *await_later_time(const Tracer *tracer, const char *path)
{
    for (int64_t until = clock_ms() + CLOCK_STEP_MS; clock_ms() < until; usleep(1000)) {
        struct stat info;
        if (utimensat(AT_FDCWD, path, NULL, 0) != 0 || stat(path, &info) != 0)
            return error_errno("%s", path);
        if (changed_ns(&info) > tracer->newest_ns)
            return NULL;
    }
    return error_new(ERR_FAILED, "the file system does not record when a file changes");
}

static Error *begin(Tracer *tracer, const char *revision_file)
{
    if (tracer->fd < 0)
        return errno == EMFILE ? error_new(ERR_FAILED, "the node's fs.inotify.max_user_instances is used up")
                               : error_errno("inotify");
    TRY(watch_tree(tracer, "."));
    TRY(await_later_time(tracer, revision_file));
    TRY(add_watch(tracer, revision_file, "", &tracer->revision_watch));
    /* Some file systems and sandboxes take a watch, and then report nothing. */
    AUTO(fd_drop) int probe = open(revision_file, O_RDONLY | O_CLOEXEC);
    tracer_drain(tracer);
    if (!tracer->read_revision)
        return error_new(ERR_FAILED, "the file system does not report reads");
    tracer->read_revision = false;
    return NULL;
}

Tracer *tracer_start(const char *root, const char *revision_file)
{
    Tracer *tracer = NEW(Tracer);
    tracer->root = text_dup(root);
    tracer->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    Error *err = begin(tracer, revision_file);
    if (err) {
        error_drop(&tracer->blindness);
        tracer->blindness = err;
        fd_drop(&tracer->fd);
    }
    return tracer;
}

void tracer_drop(Tracer **tracer)
{
    Tracer *self = MOVE(*tracer);
    if (!self)
        return;
    fd_drop(&self->fd);
    strlist_drop(&self->dirs);
    map_clear(&self->files, free);
    error_drop(&self->blindness);
    free(self->root);
    free(self);
}

int tracer_fd(const Tracer *tracer)
{
    return tracer ? tracer->fd : -1;
}

static void note_event(Tracer *tracer, const struct inotify_event *event)
{
    if ((event->mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) && !tracer->blindness)
        tracer->blindness = error_new(ERR_FAILED, "it opened files faster than they could be noted");
    if (!(event->mask & IN_OPEN))
        return;
    const char *dir = tracer->dirs.items[event->wd];
    if (event->wd == tracer->revision_watch) {
        tracer->read_revision = true;
    } else if (event->mask & IN_ISDIR) {
        tracer->listed_git |= plugin_source_is_git_metadata(dir);
    } else if (event->len > 0) {
        AUTO_FREE char *name = path_join(dir, event->name);
        TracedFile *file = map_get(&tracer->files, name);
        if (file)
            file->was_opened = true;
    }
}

void tracer_drain(Tracer *tracer)
{
    _Alignas(struct inotify_event) char events[64 * KIB];
    /* A short read has emptied the queue. Going on until there is nothing could keep the supervisor here for good. */
    for (ssize_t size = sizeof events; size > (ssize_t)sizeof events / 2;) {
        size = read(tracer->fd, events, sizeof events);
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            note_event(tracer, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
}

static bool may_have_been_read(const Tracer *tracer, const char *name, const TracedFile *file)
{
    AUTO_FREE char *path = path_join(tracer->root, name);
    struct stat info;
    return file->was_opened || lstat(path, &info) != 0 || info.st_ino != file->inode ||
           changed_ns(&info) != file->changed_ns;
}

static Error *write_reads(Tracer *tracer, const char *reads_path)
{
    tracer_drain(tracer);
    TRY(error_copy(tracer->blindness));
    AUTO(buf_drop) Buf reads = {0};
    for (MapIter it = map_iter(&tracer->files); map_next(&it);) {
        if (!may_have_been_read(tracer, it.key, it.value))
            continue;
        tracer->read_git |= plugin_source_is_git_metadata(it.key);
        buf_append(&reads, (Str){it.key, strlen(it.key) + 1});
    }
    return fs_write(reads_path, buf_view(&reads), 0600);
}

json_t *tracer_finish(Tracer *tracer, const char *reads_path)
{
    json_t *trace = json_object();
    AUTO(error_drop) Error *err = error_wrap(write_reads(tracer, reads_path), "could not be traced");
    if (err)
        doc_set_str(trace, "untraced", err->message);
    else if (tracer->read_git || tracer->read_revision)
        doc_set_str(trace, "untraced", tracer->read_git ? "read .git" : "read $FLOTILLA_REVISION_FILE");
    else
        doc_set_take(trace, "listedGit", json_boolean(tracer->listed_git));
    return trace;
}
