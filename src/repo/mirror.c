/* A remote's bare mirror, at <mirrors>/<name>/<generation>.
 *
 * One task writes to it at a time, and no other process does, so any lock file is stale. Readers need no turn, as packs
 * only appear whole. A damaged mirror is thrown away. Its successor gets a new generation because libgit2 shares open
 * packs by path, and would go on reading the old file. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "io/pool.h"
#include "model/repository.h"
#include "repo/access.h"
#include "repo/git.h"

enum { MAX_PACKS = 24, MAX_REBUILDS = 3, REBUILD_PERIOD_MS = 10 * 60 * 1000, CHECK_INTERVAL_MS = 60 * 1000 };

typedef struct Mirror {
    ObjectStore *store; /* NULL until it is opened */
    Gate writer;
    int64_t fetched_ms; /* when the last successful fetch of all branches and tags started */
    int64_t checked_ms, first_rebuild_ms;
    int rebuilds;
} Mirror;

void mirror_drop(Mirror **handle)
{
    Mirror *mirror = MOVE(*handle);
    if (mirror)
        objects_drop(&mirror->store);
    free(mirror);
}

static int remove_leftover(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info;
    const char *name = path + place->base;
    bool is_temporary = text_starts(name, "tmp_") || text_starts(name, ".tmp-") || text_ends(name, ".keep");
    if (type == FTW_F && (text_ends(name, ".lock") || text_is(name, "packed-refs.new") ||
                          (is_temporary && place->level == 3 && strstr(path, "/objects/pack/"))))
        unlink(path);
    return 0;
}

/* Lays out an empty repository, or puts right what a killed git left in one. */
static Error *prepare(void *user)
{
    const char *dir = user;
    static const char *const folders[] = {"objects/pack", "refs"};
    static const char *const files[][2] = {{"HEAD", "ref: refs/heads/main\n"}, {"config", "[core]\n\tbare = true\n"}};
    for (size_t i = 0; i < COUNT(folders); i++) {
        AUTO_FREE char *path = path_join(dir, folders[i]);
        TRY(fs_make_dirs(path, 0700));
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *path = path_join(dir, files[i][0]);
        TRY(fs_write_atomic(path, str_of(files[i][1]), 0600));
    }
    return nftw(dir, remove_leftover, 16, FTW_PHYS) == 0 ? NULL : error_errno("tidying the Git mirror");
}

static Error *remove_tree(void *path)
{
    return fs_remove_tree(path);
}

static Error *open_store(Remote *remote)
{
    AUTO_FREE char *home = path_join(remote->repos->mirrors_dir, remote->name.hex);
    AUTO(strlist_drop) StrList generations = {0};
    TRY(fs_make_dirs(home, 0700));
    TRY(fs_list(home, &generations));
    AUTO_FREE char *generation = generations.len ? text_dup(generations.items[0]) : random_hex(4);
    AUTO_FREE char *dir = path_join(home, generation);
    Error *err = pool_run(prepare, dir);
    if (!err)
        err = objects_open(dir, &remote->mirror->store);
    if (err && !error_is(err, ERR_CANCELLED))
        error_discard(pool_run(remove_tree, home));
    return err;
}

static Error *rebuild(Remote *remote)
{
    Mirror *mirror = remote->mirror;
    if (mirror->rebuilds == 0 || clock_ms() - mirror->first_rebuild_ms > REBUILD_PERIOD_MS) {
        mirror->first_rebuild_ms = clock_ms();
        mirror->rebuilds = 0;
    }
    /* If fetching anew does not help, the fault is in the repository itself. */
    if (++mirror->rebuilds > MAX_REBUILDS)
        return NULL;
    log_warn("the mirror of %s is damaged: fetching it again", remote->shown);
    objects_drop(&mirror->store);
    mirror->fetched_ms = 0;
    /* The rename keeps a half-removed mirror from being found after a crash. */
    AUTO_FREE char *home = path_join(remote->repos->mirrors_dir, remote->name.hex);
    AUTO_FREE char *suffix = random_hex(8);
    AUTO_FREE char *trash = text_printf("%s/damaged-%s", remote->repos->scratch_dir, suffix);
    TRY(pool_run(remove_tree, rename(home, trash) == 0 ? trash : home));
    return open_store(remote);
}

/* If head is set, HEAD is that commit until the next fetch. */
static Error *run_fetch(Remote *remote, const StrList *args, const char *head)
{
    AUTO_FREE char *dir = text_dup(objects_dir(remote->mirror->store));
    AUTO_FREE char *head_path = path_join(dir, "HEAD");
    TRY(pool_run(prepare, dir));
    if (head)
        TRY(fs_write_atomic(head_path, str_of(head), 0600));
    int64_t started_ms = clock_ms();
    Error *err = access_run_git(remote, dir, args, remote->repos->options.exec_timeout_ms, NULL);
    return remote_record(remote, REQUEST_FETCH, started_ms, err);
}

/* One object by its full id, or with NULL all branches and tags. */
static Error *fetch(Remote *remote, const char *id)
{
    AUTO(strlist_drop)
    StrList args = strlist_of("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules");
    if (doc_int(remote->repository, "depth") > 0)
        strlist_addf(&args, "--depth=%lld", (long long)doc_int(remote->repository, "depth"));
    if (id) {
        strlist_add(&args, "origin");
        strlist_addf(&args, "+%s:refs/flotilla/last", id);
        return run_fetch(remote, &args, NULL);
    }
    AUTO(strlist_drop)
    StrList all = strlist_of("--prune", "origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*");
    strlist_extend(&args, &all);
    int64_t started_ms = clock_ms();
    TRY(run_fetch(remote, &args, NULL));
    remote->mirror->fetched_ms = started_ms;
    return NULL;
}

/* Branches and tags bring nearly every commit. One that only a pull request or a force-push left is asked for by id,
 * which a shallow mirror tries first. */
static Error *fetch_until_present(Remote *remote, const char *id, int64_t asked_ms)
{
    Mirror *mirror = remote->mirror;
    bool is_shallow = doc_int(remote->repository, "depth") > 0;
    AUTO(error_drop) Error *failure = NULL;
    for (int step = 0; step < 2 && !objects_have(mirror->store, id); step++) {
        bool by_id = is_shallow == (step == 0);
        if (by_id ? !revision_is_commit(id) : mirror->fetched_ms > asked_ms)
            continue;
        AUTO(error_drop) Error *err = fetch(remote, by_id ? id : NULL);
        if (err && err->kind != ERR_UNAVAILABLE && err->kind != ERR_NOT_FOUND)
            return error_wrap(MOVE(err), "failed to fetch");
        if (!by_id)
            failure = MOVE(err);
    }
    if (objects_have(mirror->store, id))
        return NULL;
    if (failure)
        return error_wrap(MOVE(failure), "failed to fetch");
    return error_new(ERR_NOT_FOUND, "unable to resolve '%s' to a commit SHA: the repository has no such commit", id);
}

static Error *run_in_mirror(const Remote *remote, const StrList *args, int *status)
{
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(access_run_local_git(remote, objects_dir(remote->mirror->store), args, NULL, &result));
    *status = result.status;
    return NULL;
}

/* After a failed fetch: whether the remote is well and the mirror is not. */
static bool fails_inspection(Remote *remote, int64_t asked_ms)
{
    Mirror *mirror = remote->mirror;
    const RefList *refs = NULL;
    if ((mirror->checked_ms && clock_ms() - mirror->checked_ms < CHECK_INTERVAL_MS) ||
        error_discard(refs_get(remote, asked_ms, &refs)))
        return false;
    mirror->checked_ms = clock_ms();
    AUTO(strlist_drop) StrList args = strlist_of("fsck", "--connectivity-only", "--no-dangling", "--no-progress");
    int status = 0;
    return !error_discard(run_in_mirror(remote, &args, &status)) && status != 0;
}

/* Each fetch adds a pack. Merging them geometrically is cheap, and keeps commits that a rollback may still want. */
static Error *merge_packs(Remote *remote)
{
    AUTO_FREE char *dir = path_join(objects_dir(remote->mirror->store), "objects/pack");
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    size_t packs = 0;
    for (size_t i = 0; i < names.len; i++)
        packs += text_ends(names.items[i], ".pack");
    if (packs <= MAX_PACKS)
        return NULL;
    AUTO(strlist_drop)
    StrList args = strlist_of("repack", "-d", "-n", "-q", "--geometric=2", "--no-write-bitmap-index");
    int status = 0;
    TRY(run_in_mirror(remote, &args, &status));
    if (status != 0)
        return error_new(ERR_FAILED, "git repack ended with status %d", status);
    ObjectStore *reopened = NULL;
    TRY(objects_open(objects_dir(remote->mirror->store), &reopened));
    objects_drop(&remote->mirror->store);
    remote->mirror->store = reopened;
    return NULL;
}

static Error *take_turn(Remote *remote, Gate **turn)
{
    TRY(gate_enter(&remote->mirror->writer));
    *turn = &remote->mirror->writer;
    if (!remote->mirror->store)
        return open_store(remote);
    return objects_are_damaged(remote->mirror->store) ? rebuild(remote) : NULL;
}

static Error *fetch_in_turn(Remote *remote, const char *id)
{
    int64_t asked_ms = clock_ms();
    AUTO(gate_release) Gate *turn = NULL;
    TRY(take_turn(remote, &turn));
    AUTO(error_drop) Error *err = fetch_until_present(remote, id, asked_ms);
    if ((error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_NOT_FOUND)) && fails_inspection(remote, asked_ms)) {
        TRY(rebuild(remote));
        return fetch_until_present(remote, id, asked_ms);
    }
    if (err)
        return MOVE(err);
    err = merge_packs(remote);
    if (err && !error_is(err, ERR_CANCELLED))
        log_warn("merging the packs of %s: %s", remote->shown, err->message);
    return NULL;
}

Error *mirror_obtain(Remote *remote, const char *id, ObjectStore **out)
{
    if (!remote->mirror) {
        remote->mirror = NEW(Mirror);
        remote->mirror->writer.limit = 1;
    }
    ObjectStore *store = remote->mirror->store;
    if (!store || objects_are_damaged(store) || !objects_have(store, id))
        TRY(fetch_in_turn(remote, id));
    *out = objects_ref(remote->mirror->store);
    return NULL;
}

Error *mirror_fetch_lfs(Remote *remote, const char *commit)
{
    AUTO_FREE char *program = child_find_program("git-lfs");
    if (!program)
        return error_new(ERR_FAILED, "enableLfs is set, but git-lfs is not installed");
    AUTO(gate_release) Gate *turn = NULL;
    TRY(take_turn(remote, &turn));
    AUTO(strlist_drop) StrList args = strlist_of("lfs", "fetch", "origin", commit);
    /* git-lfs looks for .lfsconfig in HEAD. */
    return error_wrap(run_fetch(remote, &args, commit), "failed to fetch LFS files");
}
