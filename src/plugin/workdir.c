#include "plugin/workdir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/fs.h"
#include "base/map.h"
#include "budget/processes.h"
#include "io/loop.h"
#include "io/pool.h"
#include "io/task.h"
#include "plugin/order.h"

#define PREFIX "flotilla-plugins-"

enum { SWEEP_MS = 1000 };

/* A checkout as an archive. The runs that need it hold hard links to it. */
typedef struct {
    char *path;
    Gate packing;
    bool packed;
    int callers;
} Tarball;

struct Workdir {
    char *path;
    int lock;
    Map tarballs; /* by source id */
    Timer *sweeper;
};

/* -1 if it is absent, or held. */
static int lock_dir(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0)
        fd_drop(&fd);
    return fd;
}

bool workdir_is_alive(const char *path)
{
    AUTO(fd_drop) int lock = lock_dir(path);
    return lock < 0 && errno == EWOULDBLOCK;
}

static void clear_abandoned(const char *parent)
{
    AUTO(strlist_drop) StrList names = {0};
    error_discard(fs_list(parent, &names));
    for (size_t i = 0; i < names.len; i++) {
        if (!text_starts(names.items[i], PREFIX))
            continue;
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        AUTO(fd_drop) int lock = lock_dir(path);
        struct stat info;
        if (lock < 0 || fstat(lock, &info) != 0 || info.st_uid != geteuid())
            continue;
        processes_kill_strays(path);
        error_discard(fs_remove_tree(path));
    }
}

static void tarball_free(void *user)
{
    Tarball *tarball = user;
    unlink(tarball->path);
    free(tarball->path);
    free(tarball);
}

static void sweep_tarballs(void *user)
{
    Workdir *workdir = user;
    for (MapIter it = map_iter(&workdir->tarballs); map_next(&it);) {
        const Tarball *tarball = it.value;
        struct stat info;
        if (tarball->callers == 0 && (stat(tarball->path, &info) != 0 || info.st_nlink == 1))
            tarball_free(map_remove(&workdir->tarballs, it.key));
    }
    if (map_count(&workdir->tarballs) > 0)
        timer_start(workdir->sweeper, SWEEP_MS);
}

Error *workdir_new(const char *parent, Workdir **out)
{
    if (text_empty(parent))
        parent = temp_root();
    TRY(fs_make_dirs(parent, 0700));
    AUTO_FREE char *real_parent = realpath(parent, NULL);
    if (!real_parent)
        return error_errno("%s", parent);
    clear_abandoned(real_parent);
    /* A neighbour that starts at this moment may clear the new directory away before it is locked. */
    for (int attempt = 0; attempt < 5; attempt++) {
        AUTO(temp_dir_drop) char *path = NULL;
        TRY(error_wrap(temp_dir_new(real_parent, PREFIX, &path), "plugins need a writable directory"));
        AUTO(fd_drop) int lock = lock_dir(path);
        if (lock < 0 || !fs_is_dir(path))
            continue;
        Workdir *workdir = *out = NEW(Workdir);
        *workdir = (Workdir){MOVE(path), lock, .sweeper = timer_new(sweep_tarballs, workdir)};
        lock = -1;
        return NULL;
    }
    return error_new(ERR_FAILED, "cannot lock a directory in %s: plugins need a file system with flock", real_parent);
}

void workdir_drop(Workdir **workdir)
{
    Workdir *self = MOVE(*workdir);
    if (!self)
        return;
    timer_drop(&self->sweeper);
    map_clear(&self->tarballs, tarball_free);
    temp_dir_drop(&self->path);
    close(self->lock);
    free(self);
}

const char *workdir_path(const Workdir *workdir)
{
    return workdir->path;
}

typedef struct {
    const char *from, *to;
} Transfer;

typedef struct {
    const PluginCall *call;
    const char *to;
} Packing;

static Error *pack_dir(void *user)
{
    const Packing *packing = user;
    AUTO(fd_drop) int fd = open(packing->to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno("%s", packing->to);
    ArchiveSummary summary;
    AUTO(strlist_drop) StrList sent_apart = strlist_of(PLUGIN_PACK_DIR "/*");
    return archive_pack(packing->call->dir, packing->call->packs ? &sent_apart : NULL, fd, &summary);
}

static Error *copy_file(void *user)
{
    const Transfer *transfer = user;
    AUTO(fd_drop) int from = open(transfer->from, O_RDONLY | O_CLOEXEC);
    AUTO(fd_drop) int to = from < 0 ? -1 : open(transfer->to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t count = to < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, GIB);
    return count < 0 ? error_errno("copying %s", transfer->from) : NULL;
}

Error *workdir_link_or_copy(const char *from, const char *to)
{
    return link(from, to) == 0 ? NULL : pool_run(copy_file, &(Transfer){from, to});
}

static Error *ensure_packed(Tarball *tarball, const PluginCall *call)
{
    TRY(gate_enter(&tarball->packing));
    AUTO(gate_release) Gate *held = &tarball->packing;
    if (!tarball->packed)
        TRY(pool_run(pack_dir, &(Packing){call, tarball->path}));
    tarball->packed = true;
    return NULL;
}

static Error *stage_shared(Workdir *workdir, const PluginCall *call, const char *to)
{
    Tarball *tarball = map_get(&workdir->tarballs, call->source_id);
    if (!tarball) {
        tarball = NEW(Tarball);
        tarball->path = text_printf("%s/%s.tar", workdir->path, sha256_of(str_of(call->source_id)).hex);
        tarball->packing.limit = 1;
        map_put(&workdir->tarballs, call->source_id, tarball);
    }
    tarball->callers++;
    Error *err = ensure_packed(tarball, call);
    if (!err)
        err = workdir_link_or_copy(tarball->path, to);
    tarball->callers--;
    timer_start_by(workdir->sweeper, SWEEP_MS);
    return err;
}

Error *workdir_stage(Workdir *workdir, const PluginCall *call, char **dir)
{
    AUTO(temp_dir_drop) char *made = NULL;
    TRY(temp_dir_new(workdir->path, "run-", &made));
    AUTO_FREE char *archive = path_join(made, ORDER_SOURCE);
    if (call->archive)
        TRY(workdir_link_or_copy(call->archive, archive));
    else if (text_empty(call->source_id))
        TRY(pool_run(pack_dir, &(Packing){call, archive}));
    else
        TRY(stage_shared(workdir, call, archive));
    *dir = MOVE(made);
    return NULL;
}
