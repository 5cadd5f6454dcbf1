/* From a revision to a commit's snapshot, with its submodules and LFS files. */
#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "io/pool.h"
#include "model/repository.h"
#include "repo/access.h"
#include "repo/git.h"

enum { MAX_SUBMODULES = 256, MAX_SUBMODULE_DEPTH = 4 };

static Error *open_commit(Remote *remote, const char *id, int depth, int64_t fresh_after_ms, Snapshot **out);

/* .gitmodules as {name: {path, url, update}}. */
static Error *read_gitmodules(const Remote *remote, const ObjectStore *store, const char *commit, json_t *out)
{
    AUTO(strlist_drop) StrList args = strlist_of("config", "--no-includes", "--null", "--list");
    strlist_addf(&args, "--blob=%s:.gitmodules", commit);
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(access_run_local_git(remote, objects_dir(store), &args, NULL, &result));
    if (result.status != 0)
        return error_new(ERR_INVALID, ".gitmodules: " STR_FMT, STR_ARG(str_trim(buf_view(&result.errors))));
    Str rest = buf_view(&result.output), key, value;
    for (Str item; str_next(&rest, '\0', &item);) {
        str_cut(item, '\n', &key, &value);
        AUTO_FREE char *name = str_dup(key);
        char *field = strrchr(name, '.');
        if (!text_starts(name, "submodule.") || !field)
            continue;
        *field++ = '\0';
        if (!json_object_get(out, name))
            json_object_set_new_nocheck(out, name, json_object());
        json_object_set_new(json_object_get(out, name), field, doc_string(value));
    }
    return NULL;
}

/* Git reads "../x" as a neighbour of the parent repository. */
static char *submodule_url(const Remote *parent, const char *written)
{
    if (!text_starts(written, "./") && !text_starts(written, "../"))
        return text_dup(written);
    Str whole = str_trim(str_of(doc_str(parent->repository, "repo")));
    AUTO_FREE char *path = path_join(parent->url.path, written);
    return text_printf("%.*s%s", (int)(whole.len - strlen(parent->url.path)), whole.ptr, path);
}

static Error *submodule_repository(const Remote *parent, const char *written_url, json_t **out)
{
    /* These work on any host without giving it anything to reuse. */
    static const char *const portable[] = {"sshPrivateKey", "proxy", "noProxy"};
    AUTO_FREE char *text = submodule_url(parent, written_url);
    AUTO(url_drop) Url url = {0};
    TRY(url_parse(text, &url));
    if (text_is(url.scheme, "file") && !text_is(parent->url.scheme, "file"))
        return error_new(ERR_DENIED, "a remote repository's submodule cannot be a local path");
    json_t *repository = url_same_origin(&url, &parent->url) ? json_deep_copy(parent->repository) : json_object();
    for (size_t i = 0; i < COUNT(portable); i++)
        doc_set_copy(repository, portable[i], doc_get(parent->repository, portable[i]));
    doc_set_str(repository, "repo", text);
    doc_remove(repository, "depth");
    doc_remove(repository, "enableLfs");
    *out = repository;
    return NULL;
}

static Error *mount_submodule(Remote *parent, CommitTree *tree, json_t *modules, const char *path, const char *id,
                              int depth)
{
    const char *name;
    json_t *module, *found = NULL;
    json_object_foreach(modules, name, module) {
        AUTO_FREE char *its_path = path_clean(doc_str(module, "path"));
        found = text_is(its_path, path) ? module : found;
    }
    if (doc_is(found, "update", "none"))
        return NULL;
    if (!*doc_str(found, "url"))
        return error_new(ERR_INVALID, ".gitmodules gives no URL for it");
    if (depth >= MAX_SUBMODULE_DEPTH)
        return error_new(ERR_TOO_LARGE, "submodules are nested more than %d deep", MAX_SUBMODULE_DEPTH);
    json_auto_t *repository = NULL;
    AUTO(remote_release) Remote *remote = NULL;
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(submodule_repository(parent, doc_str(found, "url"), &repository));
    TRY(remote_hold(parent->repos, repository, false, &remote));
    TRY(error_wrap(open_commit(remote, id, depth + 1, clock_ms(), &snapshot), "%s", remote->shown));
    commit_tree_mount(tree, path, snapshot);
    return NULL;
}

typedef struct {
    ObjectStore *store;
    const char *id;
    bool lfs;
    CommitTree *tree;
    Snapshot *snapshot;
    StrList submodules; /* path, commit, path, commit... */
} Loading;

static void loading_drop(Loading *loading)
{
    objects_drop(&loading->store);
    snapshot_drop(&loading->snapshot);
    strlist_drop(&loading->submodules);
}

static Error *read_trees(void *user)
{
    Loading *loading = user;
    TRY(commit_tree_open(loading->store, loading->id, loading->lfs, &loading->tree, &loading->snapshot));
    return commit_tree_survey(loading->tree, &loading->submodules);
}

static Error *check_submodule_count(size_t count)
{
    return count > MAX_SUBMODULES
               ? error_new(ERR_TOO_LARGE, "the commit has more than %d submodules, nested ones included",
                           MAX_SUBMODULES)
               : NULL;
}

static Error *mount_submodules(Remote *remote, const Loading *loading, int depth)
{
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_lstat(loading->snapshot, ".gitmodules", &kind));
    if (kind != ENTRY_FILE)
        return NULL;
    TRY(check_submodule_count(loading->submodules.len / 2));
    json_auto_t *modules = json_object();
    TRY(read_gitmodules(remote, loading->store, snapshot_revision(loading->snapshot), modules));
    for (size_t i = 0; i < loading->submodules.len; i += 2) {
        const char *path = loading->submodules.items[i], *id = loading->submodules.items[i + 1];
        TRY(error_wrap(mount_submodule(remote, loading->tree, modules, path, id, depth), "submodule %s", path));
    }
    return check_submodule_count(commit_tree_count_mounts(loading->snapshot));
}

/* The key is "<id> <depth of submodule nesting>". */
static Error *fetch_commit(Remote *remote, const char *key, void **out)
{
    AUTO_FREE char *id = str_dup((Str){key, strcspn(key, " ")});
    int depth = key[strlen(id) + 1] - '0';
    AUTO(loading_drop) Loading loading = {.id = id, .lfs = doc_bool(remote->repository, "enableLfs")};
    TRY(mirror_obtain(remote, id, &loading.store));
    Error *err = pool_run(read_trees, &loading);
    if (err && objects_are_damaged(loading.store)) {
        error_drop(&err);
        loading_drop(&loading);
        TRY(mirror_obtain(remote, id, &loading.store));
        err = pool_run(read_trees, &loading);
    }
    TRY(err);
    if (loading.lfs)
        TRY(mirror_fetch_lfs(remote, snapshot_revision(loading.snapshot)));
    if (loading.submodules.len > 0 && remote->repos->options.submodules)
        TRY(mount_submodules(remote, &loading, depth));
    *out = MOVE(loading.snapshot);
    return NULL;
}

static bool is_sound(const void *snapshot)
{
    return !commit_tree_is_damaged(snapshot);
}

static Error *open_commit(Remote *remote, const char *id, int depth, int64_t fresh_after_ms, Snapshot **out)
{
    static const Question question = {"commit", fetch_commit, remote_release_snapshot, .keep_ms = 5 * MINUTE_MS,
                                      .is_usable = is_sound};
    AUTO_FREE char *key = text_printf("%s %d", id, depth);
    void *snapshot = NULL;
    TRY(remote_ask(remote, &question, key, (Freshness){.failure_after_ms = fresh_after_ms}, &snapshot));
    *out = snapshot_ref(snapshot);
    return NULL;
}

Error *gitrepo_open(Remote *remote, const RepoQuery *query, Snapshot **out)
{
    int64_t fresh_after_ms = query_fresh_after(query);
    AUTO_FREE char *id = NULL;
    TRY(refs_resolve(remote, query->revision, fresh_after_ms, &id));
    AUTO(error_drop) Error *err = open_commit(remote, id, 0, fresh_after_ms, out);
    if (!error_is(err, ERR_NOT_FOUND) || revision_is_commit(query->revision))
        return MOVE(err);
    /* A force-push may have taken the commit away since the refs were listed. */
    AUTO_FREE char *newer = NULL;
    TRY(refs_resolve(remote, query->revision, clock_ms(), &newer));
    return text_is(newer, id) ? MOVE(err) : open_commit(remote, newer, 0, fresh_after_ms, out);
}

Error *gitrepo_resolve(Remote *remote, const RepoQuery *query, char **out)
{
    AUTO_FREE char *id = NULL;
    TRY(refs_resolve(remote, query->revision, query_fresh_after(query), &id));
    if (!revision_is_commit(id)) {
        AUTO(snapshot_drop) Snapshot *snapshot = NULL;
        TRY(gitrepo_open(remote, query, &snapshot));
        text_set(&id, snapshot_revision(snapshot));
    }
    for (char *c = id; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    *out = MOVE(id);
    return NULL;
}
