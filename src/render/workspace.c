#include "render/workspace.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/map.h"
#include "io/pool.h"
#include "io/task.h"
#include "model/repository.h"
#include "repo/git_dir.h"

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
    StrList packs;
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
    StrList *packs;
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

static Error *fill_on_pool(Error *(*work)(void *), const Plan *plan, StrList *packs, char **out)
{
    Fill fill = {plan, packs};
    Error *err = pool_run(work, &fill);
    if (err)
        scratch_drop(&fill.dir);
    else
        *out = fill.dir;
    return err;
}

Error *scratch_new(const Plan *plan, char **out)
{
    return fill_on_pool(fill_scratch, plan, NULL, out);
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

static bool is_excluded(const StrList *patterns, const char *path)
{
    for (size_t i = 0; patterns && i < patterns->len; i++)
        if (glob_match(GLOB_FILEPATH, str_of(patterns->items[i]), str_of(path)))
            return true;
    return false;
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
        struct stat info;
        if (is_excluded(patterns, relative))
            TRY(fs_remove_tree(path));
        else if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
            TRY(remove_excluded(patterns, root, relative));
    }
    return NULL;
}

static bool gets_git(const Plan *plan)
{
    static const char *const essentials[] = {".git", ".git/HEAD", ".git/objects", PLUGIN_PACK_DIR};
    for (size_t i = 0; i < COUNT(essentials); i++)
        if (is_excluded(plan->options->plugin_exclusions, essentials[i]))
            return false;
    return plan->wants_git && plan->keyed_by_commit && (plan_is_local(plan) || snapshot_has_git(plan->snapshot));
}

static Error *add_git(const Fill *fill)
{
    const Plan *plan = fill->plan;
    if (plan_is_local(plan))
        return plan->options->working_tree ? git_dir_write_for_working_tree(plan->options->working_tree, fill->dir)
                                           : NULL;
    AUTO_FREE char *url = repository_display_url(doc_str(plan->repo, "repo"));
    strlist_drop(fill->packs);
    return git_dir_write(plan->snapshot, url, fill->dir, fill->packs);
}

static Error *fill_checkout(void *user)
{
    Fill *fill = user;
    const StrList *exclusions = fill->plan->options->plugin_exclusions;
    TRY(temp_dir_new(fill->plan->workspace->dir, "checkout", &fill->dir));
    TRY(write_tree(fill->plan, 0, fill->dir));
    if (exclusions && exclusions->len > 0)
        TRY(remove_excluded(exclusions, fill->dir, "."));
    return gets_git(fill->plan) ? error_wrap(add_git(fill), "preparing .git") : NULL;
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
    AUTO(strlist_drop) StrList parts = strlist_of(root.text);
    if (gets_git(plan))
        snapshot_repositories(plan->snapshot, &parts);
    AUTO_FREE char *text = strlist_join(&parts, "\n");
    *out = sha256_of(str_of(text));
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
        TRY(fill_on_pool(fill_checkout, plan, &checkout->packs, &checkout->dir));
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

const StrList *checkout_packs(const Checkout *checkout)
{
    return checkout->packs.len > 0 ? &checkout->packs : NULL;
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
    strlist_drop(&checkout->packs);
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
