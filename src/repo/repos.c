/* The cache directory, the table of remotes, and the choice between Git, Helm and OCI. */
#include "repo/repos.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "io/pool.h"
#include "model/repository.h"
#include "repo/charts.h"
#include "repo/git.h"

enum { MAX_PROCESSES = 256, SALT_BYTES = 16, SWEEP_INTERVAL_MS = 30 * 1000, UNUSED_MIRROR_S = 24 * 3600 };

static const char *env_text(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return text_empty(value) ? fallback : value;
}

static int64_t env_number(const char *name, bool (*parse)(Str, int64_t *), int64_t least, int64_t fallback)
{
    const char *text = getenv(name);
    int64_t value = 0;
    if (text_empty(text))
        return fallback;
    if (parse(str_of(text), &value) && value >= least && value <= INT32_MAX)
        return value;
    log_warn("%s=%s is malformed or out of range: using the default", name, text);
    return fallback;
}

ReposOptions repos_default_options(void)
{
    enum { GIGABYTE = 1000 * 1000 * 1000 };
    bool submodules = true;
    return (ReposOptions){
        .revision_ttl_ms = 3 * MINUTE_MS,
        .exec_timeout_ms = env_number("ARGOCD_EXEC_TIMEOUT", duration_parse_setting, 0, 90 * SECOND_MS),
        .request_timeout_ms = env_number("ARGOCD_GIT_REQUEST_TIMEOUT", duration_parse_setting, 0, 15 * SECOND_MS),
        .attempts = (int)env_number("ARGOCD_GIT_ATTEMPTS_COUNT", str_to_int, 0, 1),
        .first_retry_ms = env_number("ARGOCD_GIT_RETRY_DURATION", duration_parse_setting, 0, 250),
        .retry_factor = env_number("ARGOCD_GIT_RETRY_FACTOR", str_to_int, 0, 2),
        .last_retry_ms = env_number("ARGOCD_GIT_RETRY_MAX_DURATION", duration_parse_setting, 0, 5 * SECOND_MS),
        .ls_remote_limit = (size_t)env_number("ARGOCD_GIT_LS_REMOTE_PARALLELISM_LIMIT", str_to_int, 0, 0),
        .submodules = !str_to_bool(str_of(getenv("ARGOCD_GIT_MODULES_ENABLED")), &submodules) || submodules,
        .max_chart_size = GIGABYTE,
        .max_artifact_size = GIGABYTE,
        .max_index_size = GIGABYTE,
        .oci_layer_types = "application/vnd.oci.image.layer.v1.tar,application/vnd.oci.image.layer.v1.tar+gzip,"
                           "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
        .ssh_dir = env_text("ARGOCD_SSH_DATA_PATH", "/app/config/ssh"),
        .tls_dir = env_text("ARGOCD_TLS_DATA_PATH", "/app/config/tls"),
        .gpg_dir = env_text("ARGOCD_GPG_DATA_PATH", "/app/config/gpg/source"),
    };
}

static void remote_free(void *value)
{
    Remote *remote = value;
    remote_forget(remote, true);
    mirror_drop(&remote->mirror);
    json_decref(remote->repository);
    url_drop(&remote->url);
    free(remote->shown);
    free(remote->registry_authorization);
    free(remote);
}

static Error *remote_new(Repos *repos, const json_t *repository, const char *url, const char *key, Remote **out)
{
    AUTO_FREE char *shown = repository_display_url(doc_str(repository, "repo"));
    Url parsed = {0};
    TRY(error_wrap(url_parse(url, &parsed), "repository '%.300s'", shown));
    AUTO_FREE char *salted = text_printf("%s%s", repos->salt, key);
    *out = NEW(Remote);
    **out = (Remote){repos, json_deep_copy(repository), parsed, MOVE(shown), sha256_of(str_of(salted))};
    map_put(&repos->remotes, key, *out);
    return NULL;
}

Error *remote_hold(Repos *repos, const json_t *repository, bool is_helm, Remote **out)
{
    AUTO_FREE char *written = str_dup(str_trim(str_of(doc_str(repository, "repo"))));
    const char *scheme = is_helm && !strstr(written, "://") ? "oci://" : "";
    AUTO_FREE char *key = text_printf("%s%s", scheme, repository_identity(repository).hex);
    Remote *remote = map_get(&repos->remotes, key);
    if (!remote) {
        AUTO_FREE char *url = text_printf("%s%s", scheme, written);
        TRY(remote_new(repos, repository, url, key, &remote));
    }
    remote->holders++;
    *out = remote;
    return NULL;
}

void remote_release(Remote **handle)
{
    Remote *remote = MOVE(*handle);
    if (!remote)
        return;
    remote->holders--;
    remote->used_ms = clock_ms();
}

static Error *remove_tree(void *path)
{
    return fs_remove_tree(path);
}

/* Mirrors in use are touched at every sweep, so an old one belongs to a URL or a credential that has gone. */
static Error *remove_unused_mirror(const Repos *repos)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(repos->mirrors_dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(repos->mirrors_dir, names.items[i]);
        AUTO_FREE char *trash = path_join(repos->scratch_dir, names.items[i]);
        struct stat info;
        if (stat(path, &info) == 0 && clock_wall_s() - info.st_mtime > UNUSED_MIRROR_S && rename(path, trash) == 0)
            return pool_run(remove_tree, trash);
    }
    return NULL;
}

static void sweep(void *user)
{
    Repos *repos = user;
    while (!error_discard(task_sleep(SWEEP_INTERVAL_MS))) {
        for (MapIter it = map_iter(&repos->remotes); map_next(&it);) {
            Remote *remote = it.value;
            AUTO_FREE char *mirror = path_join(repos->mirrors_dir, remote->name.hex);
            utimensat(AT_FDCWD, mirror, NULL, 0);
            remote_forget(remote, false);
            if (remote->holders == 0 && map_count(&remote->answers) == 0 && clock_ms() - remote->used_ms > HOUR_MS)
                remote_free(map_remove(&repos->remotes, it.key));
        }
        AUTO(error_drop) Error *err = remove_unused_mirror(repos);
        if (err && !error_is(err, ERR_CANCELLED))
            log_warn("removing unused mirrors: %s", err->message);
    }
}

/* The kernel frees the lock however the process ends. */
static Error *claim_directory(Repos *repos, const char *cache_dir, char **out)
{
    TRY(fs_make_dirs(cache_dir, 0700));
    AUTO_FREE char *absolute = realpath(cache_dir, NULL);
    if (!absolute)
        return error_errno("%s", cache_dir);
    for (int i = 0; i < MAX_PROCESSES; i++) {
        AUTO_FREE char *dir = text_printf("%s/repos-%d", absolute, i);
        AUTO_FREE char *lock = path_join(dir, "lock");
        TRY(fs_make_dirs(dir, 0700));
        fd_drop(&repos->lock_fd);
        repos->lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        if (repos->lock_fd >= 0 && flock(repos->lock_fd, LOCK_EX | LOCK_NB) == 0) {
            *out = MOVE(dir);
            return NULL;
        }
        if (errno != EWOULDBLOCK)
            return error_errno("locking %s", lock);
    }
    return error_new(ERR_TOO_LARGE, "%s is in use by %d processes", cache_dir, MAX_PROCESSES);
}

static Error *load_salt(Repos *repos, const char *dir)
{
    AUTO_FREE char *path = path_join(dir, "salt");
    AUTO(buf_drop) Buf salt = {0};
    if (!error_discard(fs_read(path, KIB, &salt)) && strlen(buf_text(&salt)) == 2 * (size_t)SALT_BYTES) {
        repos->salt = buf_take(&salt);
        return NULL;
    }
    repos->salt = random_hex(SALT_BYTES);
    return fs_write_atomic(path, str_of(repos->salt), 0600);
}

static Error *prepare_directories(Repos *repos, const char *cache_dir)
{
    AUTO_FREE char *dir = NULL;
    TRY(claim_directory(repos, cache_dir, &dir));
    TRY(load_salt(repos, dir));
    repos->mirrors_dir = path_join(dir, "mirrors");
    repos->scratch_dir = path_join(dir, "scratch");
    /* Keys stay off the disk where they can, and a Pod's sidecars see the same /dev/shm. The name is the same after a
     * restart, so that what a crash left is removed. */
    repos->keys_dir = access("/dev/shm", W_OK) == 0
                          ? text_printf("/dev/shm/flotilla-%.16s", sha256_of(str_of(repos->salt)).hex)
                          : path_join(repos->scratch_dir, "keys");
    TRY(fs_remove_tree(repos->keys_dir));
    TRY(fs_remove_tree(repos->scratch_dir));
    TRY(fs_make_dirs(repos->scratch_dir, 0700));
    return fs_make_dirs(repos->mirrors_dir, 0700);
}

/* Children run in other directories than we do. */
static const char *absolute_path(Arena *arena, const char *path)
{
    AUTO_FREE char *here = text_starts(path, "/") ? NULL : getcwd(NULL, 0);
    return here ? arena_printf(arena, "%s/%s", here, path) : arena_text(arena, path);
}

Error *repos_new(const ReposOptions *options, Repos **out)
{
    AUTO(repos_drop) Repos *repos = NEW(Repos);
    *repos = (Repos){*options, .lock_fd = -1, .listings.limit = options->ls_remote_limit};
    repos->options.cache_dir = NULL;
    repos->options.oci_layer_types = arena_text(&repos->arena, options->oci_layer_types);
    repos->options.ssh_dir = absolute_path(&repos->arena, options->ssh_dir);
    repos->options.tls_dir = absolute_path(&repos->arena, options->tls_dir);
    repos->options.gpg_dir = absolute_path(&repos->arena, options->gpg_dir);
    TRY(error_wrap(prepare_directories(repos, options->cache_dir), "preparing the repository cache"));
    repos->sweeper = task_start(sweep, repos);
    *out = MOVE(repos);
    return NULL;
}

void repos_drop(Repos **handle)
{
    Repos *repos = MOVE(*handle);
    if (!repos)
        return;
    task_drop(&repos->sweeper);
    /* A call of one remote can be waiting on another, so all end before any is freed. */
    for (MapIter it = map_iter(&repos->remotes); map_next(&it);)
        remote_cancel_calls(it.value);
    map_clear(&repos->remotes, remote_free);
    connections_forget(repos);
    free(repos->roots_file);
    temp_dir_drop(&repos->keys_dir);
    temp_dir_drop(&repos->scratch_dir);
    fd_drop(&repos->lock_fd);
    arena_drop(&repos->arena);
    free(repos->mirrors_dir);
    free(repos->salt);
    free(repos);
}

typedef struct {
    Error *(*resolve)(Remote *remote, const RepoQuery *query, char **out);
    Error *(*open)(Remote *remote, const RepoQuery *query, Snapshot **out);
    bool is_helm;
} SourceKind;

static const SourceKind *kind_of(const RepoQuery *query)
{
    static const SourceKind git = {gitrepo_resolve, gitrepo_open}, chart = {chart_resolve, chart_open, true},
                            artifact = {artifact_resolve, artifact_open};
    return text_starts(doc_str(query->repository, "repo"), "oci://") ? &artifact
           : text_empty(query->chart)                                ? &git
                                                                     : &chart;
}

Error *repos_resolve(Repos *repos, const RepoQuery *query, char **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    TRY(remote_hold(repos, query->repository, kind_of(query)->is_helm, &remote));
    return kind_of(query)->resolve(remote, query, out);
}

Error *repos_open(Repos *repos, const RepoQuery *query, Snapshot **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    TRY(remote_hold(repos, query->repository, kind_of(query)->is_helm, &remote));
    return kind_of(query)->open(remote, query, out);
}

Error *repos_test(Repos *repos, const json_t *repository)
{
    const char *type = *doc_str(repository, "type") ? doc_str(repository, "type") : "git";
    if (!text_list_has("git,helm,oci", type))
        return error_new(ERR_INVALID, "a repository's type must be git, helm or oci, not '%.100s'", type);
    AUTO(remote_release) Remote *remote = NULL;
    const RefList *refs = NULL;
    TRY(remote_hold(repos, repository, !text_is(type, "git"), &remote));
    if (text_is(type, "oci"))
        return registry_test(remote);
    return text_is(type, "helm") ? chart_test(remote) : refs_get(remote, clock_ms(), &refs);
}

Error *repos_list_refs(Repos *repos, const json_t *repository, StrList *branches, StrList *tags)
{
    AUTO(remote_release) Remote *remote = NULL;
    const RefList *refs = NULL;
    TRY(remote_hold(repos, repository, false, &remote));
    TRY(refs_get(remote, clock_ms(), &refs));
    refs_names(refs, "refs/heads/", NULL, branches);
    refs_names(refs, "refs/tags/", NULL, tags);
    return NULL;
}

Error *repos_git_access(Repos *repos, const json_t *repository, GitAccess *out)
{
    AUTO(remote_release) Remote *remote = NULL;
    TRY(remote_hold(repos, repository, false, &remote));
    Error *err = access_for_git(remote, NULL, out);
    if (err)
        repos_git_access_drop(out);
    return err;
}
