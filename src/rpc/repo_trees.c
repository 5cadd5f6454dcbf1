/* The ApplicationSet controller deletes the Applications that a generator no longer yields, so a listing here is
 * complete or it is an error. */
#include <stdlib.h>

#include "base/fs.h"
#include "base/glob.h"
#include "io/pool.h"
#include "model/integrity.h"
#include "model/repository.h"
#include "model/signature.h"
#include "repo/revisions.h"
#include "rpc/methods.h"
#include "rpc/render_wire.h"
#include "rpc/repo_service.h"

#define MAX_FILES_SIZE (256 * MIB)

static int64_t fresh_after(const json_t *request)
{
    return doc_bool(request, "noRevisionCache") ? wire_fresh_since(request) : 0;
}

static Error *resolve(const RepoService *service, GrpcCall *call, const RepoQuery *query, char **commit)
{
    Error *err = repos_resolve(service->repos, query, commit);
    return grpc_with_code(call, GRPC_INTERNAL, error_wrap(err, "unable to resolve git revision %s", query->revision));
}

static Error *check_out(const RepoService *service, GrpcCall *call, const json_t *repo, const char *commit,
                        Snapshot **out)
{
    Error *err = repos_open(service->repos, &(RepoQuery){.repository = repo, .revision = commit}, out);
    AUTO_FREE char *url = repository_display_url(doc_str(repo, "repo"));
    return grpc_with_code(call, GRPC_INTERNAL,
                          error_wrap(err, "unable to checkout git repo %s with revision %s", url, commit));
}

static Error *check_signed(const RepoService *service, const json_t *request, const char *commit)
{
    const json_t *repo = doc_get(request, "repo"), *integrity = doc_get(request, "sourceIntegrity");
    if (integrity) {
        json_auto_t *result = NULL;
        TRY(repos_check_integrity(service->repos, repo, integrity, doc_str(request, "revision"), commit, &result));
        return integrity_result_error(result, "");
    }
    if (!doc_bool(request, "verifyCommit") || !signatures_enabled())
        return NULL;
    AUTO_FREE char *gpg_text = NULL;
    TRY(repos_verify_signature(service->repos, repo, commit, commit, &gpg_text));
    if (text_empty(gpg_text))
        return error_new(ERR_DENIED, "revision %s is not signed", commit);
    AUTO_FREE char *description = signature_describe(gpg_text);
    return signature_is_good(gpg_text) ? NULL : error_new(ERR_DENIED, "%s", description);
}

static Error *open_requested(const RepoService *service, GrpcCall *call, const json_t *request, Snapshot **out)
{
    TRY(rpc_require_repo(call, request));
    RepoQuery query = {doc_get(request, "repo"), NULL, doc_str(request, "revision"), fresh_after(request)};
    AUTO_FREE char *commit = NULL;
    TRY(resolve(service, call, &query, &commit));
    TRY(check_signed(service, request, commit));
    return check_out(service, call, query.repository, commit, out);
}

typedef struct {
    Snapshot *snapshot;
    StrList *directories;
} DirectorySearch;

static Error *find_directories(void *user)
{
    DirectorySearch *search = user;
    return snapshot_walk(search->snapshot, ".", 1U << ENTRY_DIRECTORY, search->directories);
}

static Error *serve_directories(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    const RepoService *service = user;
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(open_requested(service, call, request, &snapshot));
    AUTO(strlist_drop) StrList all = {0};
    TRY(pool_run(find_directories, &(DirectorySearch){snapshot, &all}));
    json_t *paths = json_array();
    for (size_t i = 0; i < all.len; i++)
        if (service->list_hidden_directories || (all.items[i][0] != '.' && !strstr(all.items[i], "/.")))
            json_array_append_new(paths, doc_string(str_of(all.items[i])));
    doc_set_take(reply, "paths", paths);
    return NULL;
}

typedef struct {
    Snapshot *snapshot;
    const char *path;  /* as asked for, but clean */
    Str pattern;       /* the same, in the dialect */
    Str literal_start; /* what comes before its first wildcard */
    bool new_globbing; /* doublestar's rules, which follow links; else those of `git ls-files` */
    size_t entries, size;
    json_t *files;
} FileSearch;

static bool search_matches(const FileSearch *search, const char *path)
{
    if (search->new_globbing)
        return glob_match(GLOB_DOUBLESTAR, search->pattern, str_of(path));
    return path_within(search->path, path) || glob_match(GLOB_TEXT, search->pattern, str_of(path));
}

static bool search_may_reach(const FileSearch *search, const char *path)
{
    size_t common = MIN(strlen(path), search->literal_start.len);
    return text_is(search->path, ".") || memcmp(path, search->literal_start.ptr, common) == 0;
}

static Error *search_take(FileSearch *search, const char *path)
{
    AUTO(buf_drop) Buf content = {0};
    TRY(error_wrap(snapshot_read(search->snapshot, path, MAX_FILES_SIZE - search->size, &content), "%s", path));
    search->size += content.len;
    json_object_set_new_nocheck(search->files, path, json_stringn_nocheck(buf_text(&content), content.len));
    return NULL;
}

/* What a link counts as. One that leaves the repository, or leads back above itself, is ENTRY_ABSENT. */
static Error *search_follow(const FileSearch *search, const char *dir, const char *path, EntryKind *kind)
{
    Error *err = snapshot_stat(search->snapshot, path, kind);
    if (error_is(err, ERR_DENIED) || error_is(err, ERR_INVALID)) {
        *kind = ENTRY_ABSENT;
        error_drop(&err);
    }
    if (err || *kind != ENTRY_DIRECTORY)
        return err;
    AUTO_FREE char *target = NULL;
    AUTO_FREE char *parent = NULL;
    TRY(snapshot_resolve(search->snapshot, path, &target));
    TRY(snapshot_resolve(search->snapshot, dir, &parent));
    if (path_within(target, parent))
        *kind = ENTRY_ABSENT;
    return NULL;
}

static Error *search_directory(FileSearch *search, const char *dir, int depth)
{
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(search->snapshot, dir, &listing));
    search->entries += listing.len;
    if (depth > SNAPSHOT_MAX_DEPTH || search->entries > SNAPSHOT_MAX_ENTRIES)
        return error_new(ERR_TOO_LARGE, "the tree has more than %d levels or %d entries", SNAPSHOT_MAX_DEPTH,
                         SNAPSHOT_MAX_ENTRIES);
    for (size_t i = 0; i < listing.len; i++) {
        AUTO_FREE char *path = path_join(dir, listing.items[i].name);
        EntryKind kind = listing.items[i].kind;
        if (!search_may_reach(search, path))
            continue;
        if (kind == ENTRY_LINK && search->new_globbing)
            TRY(search_follow(search, dir, path, &kind));
        if (kind == ENTRY_DIRECTORY)
            TRY(search_directory(search, path, depth + 1));
        else if (kind != ENTRY_ABSENT && search_matches(search, path))
            TRY(search_take(search, path));
    }
    return NULL;
}

static Error *find_files(void *user)
{
    return search_directory(user, ".", 0);
}

/* Git's wildcards are those of GLOB_TEXT, less the braces and with either sign for "not". */
static char *pathspec_to_glob(const char *path)
{
    Buf glob = {0};
    for (const char *at = path; *at; at++) {
        if (*at == '{' || *at == '}')
            buf_add_char(&glob, '\\');
        buf_append(&glob, *at == '^' && at > path && at[-1] == '[' ? STR("!") : (Str){at, 1});
    }
    return buf_take(&glob);
}

static Error *serve_files(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(open_requested(user, call, request, &snapshot));
    bool new_globbing = doc_bool(request, "newGlobbing");
    const char *asked = doc_str(request, "path");
    AUTO_FREE char *path = path_clean(new_globbing ? asked + strspn(asked, "/") : asked);
    AUTO_FREE char *pattern = new_globbing ? text_dup(path) : pathspec_to_glob(path);
    FileSearch search = {snapshot, path, str_of(pattern), {path, strcspn(path, "*?[{\\")}, new_globbing};
    search.files = doc_ensure(reply, "map");

    Error *err = NULL;
    if (path_escapes(path))
        err = error_new(ERR_INVALID, "it is outside the repository");
    else if (path[0] == ':' && !new_globbing)
        err = error_new(ERR_INVALID, "pathspec magic is not supported");
    else if (!glob_is_valid(new_globbing ? GLOB_DOUBLESTAR : GLOB_TEXT, search.pattern))
        err = error_new(ERR_INVALID, "syntax error in pattern");
    else
        err = pool_run(find_files, &search);
    return grpc_with_code(call, GRPC_INTERNAL, error_wrap(err, "unable to list files for pattern %s", asked));
}

typedef struct {
    Snapshot *from, *to;
    const StrList *paths;
    bool changed;
} Comparison;

static Error *compare_trees(void *user)
{
    Comparison *comparison = user;
    AUTO(strlist_drop) StrList files = {0};
    TRY(snapshot_changes(comparison->from, comparison->to, &files));
    for (size_t p = 0; p < comparison->paths->len; p++) {
        const char *given = comparison->paths->items[p];
        AUTO_FREE char *path = path_clean(given + strspn(given, "/"));
        for (size_t f = 0; f < files.len && !comparison->changed; f++)
            comparison->changed =
                path_within(path, files.items[f]) || glob_match(GLOB_FILEPATH, str_of(path), str_of(files.items[f]));
    }
    return NULL;
}

/* Sets *commit to what the query names now, and *changed if one of the request's paths differs from synced. */
static Error *source_changed(const RepoService *service, GrpcCall *call, const json_t *request, const RepoQuery *query,
                             const char *synced, char **commit, bool *changed)
{
    TRY(resolve(service, call, query, commit));
    if (text_is(*commit, synced))
        return NULL;
    AUTO(snapshot_drop) Snapshot *to = NULL;
    AUTO(snapshot_drop) Snapshot *from = NULL;
    TRY(check_out(service, call, query->repository, *commit, &to));
    AUTO(strlist_drop) StrList paths = doc_to_strlist(doc_get(request, "paths"));
    Comparison comparison = {.to = to, .paths = &paths};
    /* A force push may have removed the synced commit. */
    if (!revision_is_commit(synced) ||
        error_discard(repos_open(service->repos, &(RepoQuery){query->repository, NULL, synced}, &from))) {
        *changed = true;
        return NULL;
    }
    comparison.from = from;
    TRY(pool_run(compare_trees, &comparison));
    *changed |= comparison.changed;
    return NULL;
}

static StrList referenced_names(const json_t *source)
{
    AUTO(strlist_drop) StrList files = doc_to_strlist(doc_get(source, "helm.valueFiles"));
    DOC_EACH(parameter, doc_get(source, "helm.fileParameters"))
        strlist_add(&files, doc_str(parameter, "path"));
    StrList names = {0};
    for (size_t i = 0; i < files.len; i++)
        if (files.items[i][0] == '$')
            strlist_add_take(&names, str_dup((Str){files.items[i], strcspn(files.items[i], "/")}));
    strlist_sort_unique(&names);
    return names;
}

static Error *references_changed(const RepoService *service, GrpcCall *call, const json_t *request, bool *changed)
{
    AUTO(strlist_drop) StrList names = referenced_names(doc_get(request, "source"));
    for (size_t i = 0; i < names.len && !*changed; i++) {
        const json_t *now = json_object_get(doc_get(request, "refSources"), names.items[i]);
        const json_t *synced = json_object_get(doc_get(request, "syncedRefSources"), names.items[i]);
        RepoQuery query = {doc_get(now, "repo"), NULL, doc_str(now, "targetRevision"), fresh_after(request)};
        AUTO_FREE char *commit = NULL;
        if (query.repository && synced)
            TRY(source_changed(service, call, request, &query, doc_str(synced, "targetRevision"), &commit, changed));
        else
            *changed = true;
    }
    return NULL;
}

/* No cache entry needs renaming, as ours are keyed by content. Unlike Argo CD, this never says "unchanged" of a source
 * that it has not compared, since auto-sync would then pass over a new revision. */
static Error *serve_update_revision(void *user, GrpcCall *call, const json_t *request, json_t *reply)
{
    TRY(rpc_require_repo(call, request));
    RepoQuery query = {doc_get(request, "repo"), doc_str(request, "source.chart"), doc_str(request, "revision"),
                       fresh_after(request)};
    const char *synced = doc_str(request, "syncedRevision");
    AUTO_FREE char *tag = NULL;
    TRY(repos_apply_tag_prefix(((RepoService *)user)->repos, doc_str(request, "source.tagPrefix"), &query, &tag));
    bool is_git = repo_query_is_git(&query);
    bool changed = !doc_get(request, "paths") || (!is_git && !text_is(query.revision, synced));
    AUTO_FREE char *commit = NULL;
    if (!changed && is_git)
        TRY(source_changed(user, call, request, &query, synced, &commit, &changed));
    if (doc_bool(request, "hasMultipleSources"))
        TRY(references_changed(user, call, request, &changed));
    doc_set_take(reply, "changes", json_boolean(changed));
    doc_set_nonempty(reply, "revision", commit);
    return NULL;
}

const GrpcRoute repo_tree_routes[] = {
    {&RPC_GIT_DIRECTORIES, serve_directories},
    {&RPC_GIT_FILES, serve_files},
    {&RPC_UPDATE_REVISION, serve_update_revision},
    {0},
};
