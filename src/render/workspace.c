#include "render/workspace.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/map.h"
#include "io/pool.h"
#include "io/task.h"

enum { CHECKOUT_LINGER_MS = 5000 };

struct Workspace {
    char *dir;
    int lock;
    Map checkouts; /* by id */
    TaskGroup cleaners;
};

struct Checkout {
    Workspace *workspace;
    Digest id;
    char *dir; /* NULL until it is filled */
    Gate filling;
    size_t users;
    bool has_cleaner;
    int64_t released_ms;
};

static int lock_directory(const char *path, int how)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, how) != 0)
        fd_drop(&fd);
    return fd;
}

/* A live process holds a lock on its directory. */
static Error *remove_abandoned(const char *parent)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(parent, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        AUTO(fd_drop) int lock = lock_directory(path, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            TRY(fs_remove_tree(path));
    }
    return NULL;
}

Error *workspace_new(const char *parent, Workspace **out)
{
    /* Held so that no neighbour takes our directory for abandoned before it is locked. */
    AUTO(fd_drop) int parent_lock = -1;
    if (parent) {
        TRY(fs_make_dirs(parent, 0700));
        parent_lock = lock_directory(parent, LOCK_EX);
        TRY(remove_abandoned(parent));
    }
    AUTO_FREE char *dir = NULL;
    TRY(temp_dir_new(parent, "flotilla-render", &dir));
    /* Tools run elsewhere, and print resolved paths. */
    char *resolved = realpath(dir, NULL);
    if (!resolved)
        return error_errno("resolving %s", dir);
    *out = NEW(Workspace);
    **out = (Workspace){.dir = resolved, .lock = lock_directory(resolved, LOCK_EX | LOCK_NB)};
    return NULL;
}

void workspace_drop(Workspace **workspace)
{
    if (!*workspace)
        return;
    task_group_drop(&(*workspace)->cleaners);
    map_drop(&(*workspace)->checkouts);
    temp_dir_drop(&(*workspace)->dir);
    fd_drop(&(*workspace)->lock);
    mem_drop((void *)workspace);
}

typedef struct {
    const Plan *plan;
    char *dir;
} Fill;

static Error *write_tree(const Plan *plan, size_t index, const char *dir)
{
    const PlanTree *tree = &plan->trees.items[index];
    AUTO(strlist_drop) StrList everything = strlist_of(".");
    TRY(fs_make_dirs(dir, 0700));
    return snapshot_materialize(tree->snapshot, index == 0 && plan->reads_anything ? &everything : &tree->paths, dir);
}

static Error *fill_scratch(void *user)
{
    Fill *fill = user;
    TRY(temp_dir_new(fill->plan->workspace->dir, "tool", &fill->dir));
    for (size_t i = 0; i < fill->plan->trees.len; i++) {
        AUTO_FREE char *dir = path_join(fill->dir, fill->plan->trees.items[i].name);
        TRY(write_tree(fill->plan, i, dir));
    }
    return NULL;
}

static Error *fill_on_pool(Error *(*work)(void *), const Plan *plan, char **out)
{
    Fill fill = {plan};
    Error *err = pool_run(work, &fill);
    if (err)
        scratch_drop(&fill.dir);
    else
        *out = fill.dir;
    return err;
}

Error *scratch_new(const Plan *plan, char **out)
{
    return fill_on_pool(fill_scratch, plan, out);
}

static Error *remove_directory(void *path)
{
    return fs_remove_tree(path);
}

void scratch_drop(char **dir)
{
    if (*dir && !error_discard(pool_run(remove_directory, *dir)))
        mem_drop((void *)dir);
    temp_dir_drop(dir);
}

/* Walks what is on disk, never through a link. */
static Error *remove_excluded(const StrList *patterns, const char *root, const char *below)
{
    AUTO_FREE char *dir = path_join(root, below);
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *relative = path_join(below, names.items[i]);
        AUTO_FREE char *path = path_join(root, relative);
        bool excluded = false;
        for (size_t p = 0; p < patterns->len; p++)
            excluded |= glob_match(GLOB_FILEPATH, str_of(patterns->items[p]), str_of(relative));
        struct stat info;
        if (excluded)
            TRY(fs_remove_tree(path));
        else if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
            TRY(remove_excluded(patterns, root, relative));
    }
    return NULL;
}

static Error *fill_checkout(void *user)
{
    Fill *fill = user;
    const StrList *exclusions = fill->plan->options->plugin_exclusions;
    TRY(temp_dir_new(fill->plan->workspace->dir, "checkout", &fill->dir));
    TRY(write_tree(fill->plan, 0, fill->dir));
    return exclusions && exclusions->len > 0 ? remove_excluded(exclusions, fill->dir, ".") : NULL;
}

static Error *identify(const Plan *plan, Digest *out)
{
    if (plan_is_local(plan)) {
        AUTO_FREE char *unique = random_hex(16);
        *out = sha256_of(str_of(unique));
        return NULL;
    }
    if (!plan->reads_anything)
        return snapshot_digest(plan->snapshot, &plan->trees.items[0].paths, out);
    ContentId root;
    TRY(snapshot_content_id(plan->snapshot, ".", &root));
    *out = sha256_of(str_of(root.text));
    return NULL;
}

Error *checkout_acquire(const Plan *plan, Checkout **out)
{
    Digest id;
    TRY(identify(plan, &id));
    AUTO(checkout_release) Checkout *checkout = map_get(&plan->workspace->checkouts, id.hex);
    if (!checkout) {
        checkout = NEW(Checkout);
        *checkout = (Checkout){.workspace = plan->workspace, .id = id, .filling = {.limit = 1}};
        map_put(&plan->workspace->checkouts, id.hex, checkout);
    }
    checkout->users++;
    TRY(gate_enter(&checkout->filling));
    AUTO(gate_release) Gate *held = &checkout->filling;
    if (!checkout->dir)
        TRY(fill_on_pool(fill_checkout, plan, &checkout->dir));
    *out = MOVE(checkout);
    return NULL;
}

const char *checkout_dir(const Checkout *checkout)
{
    return checkout->dir;
}

const char *checkout_id(const Checkout *checkout)
{
    return checkout->id.hex;
}

static void remove_when_idle(void *user)
{
    Checkout *checkout = user;
    while (checkout->users == 0 && clock_ms() < checkout->released_ms + CHECKOUT_LINGER_MS)
        if (error_discard(task_sleep(CHECKOUT_LINGER_MS)))
            break;
    checkout->has_cleaner = false;
    if (checkout->users > 0)
        return;
    map_remove(&checkout->workspace->checkouts, checkout->id.hex);
    scratch_drop(&checkout->dir);
    free(checkout);
}

void checkout_release(Checkout **checkout)
{
    Checkout *self = MOVE(*checkout);
    if (!self || --self->users > 0)
        return;
    self->released_ms = clock_ms();
    if (!self->has_cleaner)
        task_spawn(&self->workspace->cleaners, remove_when_idle, self);
    self->has_cleaner = true;
}
