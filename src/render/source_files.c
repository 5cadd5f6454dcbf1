#include "render/source_files.h"

#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "io/pool.h"
#include "model/repository.h"

#define MAX_FILES_SIZE (32 * MIB)

typedef struct {
    Snapshot *snapshot;
    const char *dir, *pattern;
    json_t *files;
} Reading;

static Error *list_paths(const Reading *reading, StrList *paths)
{
    if (strchr(reading->pattern, '/') || strstr(reading->pattern, "**"))
        return snapshot_walk(reading->snapshot, reading->dir, 1U << ENTRY_FILE, paths);
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(reading->snapshot, reading->dir, &listing));
    for (size_t i = 0; i < listing.len; i++)
        if (listing.items[i].kind == ENTRY_FILE)
            strlist_add_take(paths, path_join(reading->dir, listing.items[i].name));
    return NULL;
}

static Error *read_matching(void *user)
{
    Reading *reading = user;
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_stat(reading->snapshot, reading->dir, &kind));
    if (kind != ENTRY_DIRECTORY)
        return NULL;
    AUTO_FREE char *dir = NULL;
    TRY(snapshot_resolve(reading->snapshot, reading->dir, &dir));
    AUTO(strlist_drop) StrList paths = {0};
    TRY(list_paths(&(Reading){reading->snapshot, dir, reading->pattern}, &paths));
    size_t size = 0, start = text_is(dir, ".") ? 0 : strlen(dir) + 1;
    for (size_t i = 0; i < paths.len; i++) {
        if (!glob_match(GLOB_DOUBLESTAR, str_of(reading->pattern), str_of(paths.items[i] + start)))
            continue;
        AUTO(buf_drop) Buf content = {0};
        TRY(snapshot_read(reading->snapshot, paths.items[i], MAX_FILES_SIZE - size, &content));
        size += content.len;
        json_object_set_new_nocheck(reading->files, paths.items[i],
                                    json_stringn_nocheck(buf_text(&content), content.len));
    }
    return NULL;
}

Error *source_files_read(Repos *repos, const RenderRequest *request, const char *dir, const char *pattern, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(repos_open(repos, &(RepoQuery){.repository = request->repo, .revision = request->revision}, &snapshot));
    json_auto_t *files = json_object();
    TRY(pool_run(read_matching, &(Reading){snapshot, dir, pattern, files}));
    *out = MOVE(files);
    return NULL;
}

static bool any_within(const StrList *paths, const StrList *files)
{
    for (size_t i = 0; i < paths->len; i++)
        for (size_t k = 0; k < files->len; k++)
            if (path_within(paths->items[i], files->items[k]) ||
                glob_match(GLOB_DOUBLESTAR, str_of(paths->items[i]), str_of(files->items[k])))
                return true;
    return false;
}

bool source_files_may_come_later(Error *err, bool revision_exists)
{
    /* Argo CD's repo-server has one code for a failed fetch and for a commit that is gone. */
    if (error_is(err, ERR_TIMEOUT) || (revision_exists && error_is(err, ERR_FAILED)))
        err->kind = ERR_UNAVAILABLE;
    return error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_CANCELLED);
}

/* The path may be a directory, a file or a pattern. */
static Error *read_path(ManifestSource *source, const json_t *repo, const char *revision, const char *path,
                        json_t **out)
{
    RenderRequest request = {repo, .revision = revision};
    json_auto_t *below = NULL;
    TRY(source->read_files(source, &request, path, "**/*", &below));
    if (json_object_size(below) == 0)
        return source->read_files(source, &request, ".", path, out);
    *out = MOVE(below);
    return NULL;
}

/* Argo CD's repo-server does not list what changed, but hands out files. *differ starts as true. */
static Error *compare_contents(ManifestSource *source, const json_t *repo, const char *from, const char *to,
                               const StrList *paths, bool *differ)
{
    for (size_t i = 0; i < paths->len; i++) {
        json_auto_t *before = NULL, *after = NULL;
        AUTO(error_drop) Error *err = read_path(source, repo, to, paths->items[i], &after);
        if (!err)
            err = read_path(source, repo, from, paths->items[i], &before);
        if (source_files_may_come_later(err, !after))
            return MOVE(err);
        if (err || !json_equal(before, after))
            return NULL;
    }
    *differ = false;
    return NULL;
}

Error *source_files_differ(ManifestSource *source, const json_t *repo, const char *from, const char *to,
                           const StrList *paths, bool *differ)
{
    *differ = !text_is(from, to);
    if (!*differ || !revision_is_commit(from) || !revision_is_commit(to))
        return NULL;
    AUTO(strlist_drop) StrList files = {0};
    if (!error_discard(source->changed_files(source, &(RenderRequest){repo, .revision = to}, from, &files)) &&
        files.len > 0) {
        *differ = any_within(paths, &files);
        return NULL;
    }
    return compare_contents(source, repo, from, to, paths, differ);
}
