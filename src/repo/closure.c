/* What a tool can reach from some paths of a snapshot: for a cache key, and as files on disk. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/map.h"
#include "repo/storage.h"

typedef struct {
    StrList paths;
    StrList detours; /* directories that must exist, if only empty, for a ".." to work */
    char *way_out;   /* the first link that leaves the root, or NULL */
} Closure;

static void closure_drop(Closure *closure)
{
    strlist_drop(&closure->paths);
    strlist_drop(&closure->detours);
    free(closure->way_out);
}

static bool has_ancestor(const Map *set, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (map_get_str(set, (Str){path, (size_t)(slash - path)}))
            return true;
    return !text_is(path, ".") && map_has(set, ".");
}

/* Adds what one path leads to, and queues the links below it. */
static Error *reach(Snapshot *snapshot, const char *path, Trail *trail, Map *reached, StrList *queue, char **way_out)
{
    AUTO_FREE char *target = NULL;
    EntryKind kind = ENTRY_ABSENT;
    size_t links_before = trail->links.len;
    Error *err = snapshot_follow(snapshot, path, true, trail, &target, &kind);
    /* A link that loops or leaves the root is itself all there is to copy. */
    if ((error_is(err, ERR_INVALID) || error_is(err, ERR_DENIED)) && trail->links.len > links_before) {
        if (err->kind == ERR_DENIED && !*way_out)
            *way_out = text_dup(trail->links.items[trail->links.len - 1]);
        error_drop(&err);
        return NULL;
    }
    if (err || map_has(reached, target) || has_ancestor(reached, target))
        return err;
    map_put(reached, target, snapshot);
    return kind == ENTRY_DIRECTORY ? snapshot_find_links(snapshot, target, queue) : NULL;
}

static Error *closure_of(Snapshot *snapshot, const StrList *paths, Closure *out)
{
    AUTO(map_drop) Map reached = {0};
    AUTO(trail_drop) Trail trail = {0};
    AUTO(strlist_drop) StrList queue = {0};
    strlist_extend(&queue, paths);
    size_t count = 0;
    for (size_t i = 0; i < queue.len; i++) {
        TRY(snapshot_count_entry(&count, 0, queue.items[i]));
        TRY(reach(snapshot, queue.items[i], &trail, &reached, &queue, &out->way_out));
    }
    for (size_t i = 0; i < trail.links.len; i++)
        map_put(&reached, trail.links.items[i], snapshot);
    for (MapIter it = map_iter(&reached); map_next(&it);)
        if (!has_ancestor(&reached, it.key))
            strlist_add(&out->paths, it.key);
    strlist_sort_unique(&out->paths);
    strlist_extend(&out->detours, &trail.detours);
    strlist_sort_unique(&out->detours);
    return NULL;
}

Error *snapshot_closure(Snapshot *snapshot, const StrList *paths, StrList *out)
{
    AUTO(closure_drop) Closure closure = {0};
    TRY(closure_of(snapshot, paths, &closure));
    strlist_extend(out, &closure.paths);
    return NULL;
}

Error *snapshot_check_closure(Snapshot *snapshot, const StrList *paths)
{
    AUTO(closure_drop) Closure closure = {0};
    TRY(closure_of(snapshot, paths, &closure));
    return closure.way_out ? error_new(ERR_DENIED, "%s: the link leads outside the repository", closure.way_out) : NULL;
}

Error *snapshot_digest(Snapshot *snapshot, const StrList *paths, Digest *out)
{
    AUTO(closure_drop) Closure closure = {0};
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    TRY(closure_of(snapshot, paths, &closure));
    for (size_t i = 0; i < closure.paths.len; i++) {
        ContentId id;
        TRY(snapshot_content_id(snapshot, closure.paths.items[i], &id));
        sha256_add_field(hash, str_of(closure.paths.items[i]));
        sha256_add_field(hash, str_of(id.text));
    }
    for (size_t i = 0; i < closure.detours.len; i++) {
        sha256_add_field(hash, str_of(closure.detours.items[i]));
        sha256_add_field(hash, STR("passed through"));
    }
    *out = sha256_finish(hash);
    return NULL;
}

/* Directories are entered by descriptor and never through a link, so nothing lands outside the destination. */
static Error *enter_directory(int parent, const char *name, int *out)
{
    if (mkdirat(parent, name, 0755) != 0 && errno != EEXIST)
        return error_errno("creating directory %s", name);
    *out = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return *out < 0 ? error_errno("opening directory %s", name) : NULL;
}

static Error *enter_path(int root, const char *dir, int *out)
{
    AUTO(fd_drop) int current = -1;
    Str rest = str_of(dir);
    for (Str step; str_next(&rest, '/', &step);) {
        AUTO_FREE char *name = str_dup(step);
        int next = -1;
        TRY(enter_directory(current < 0 ? root : current, name, &next));
        fd_drop(&current);
        current = next;
    }
    *out = current;
    current = -1;
    return NULL;
}

typedef struct {
    Snapshot *snapshot;
    size_t count;
} Writer;

static Error *write_entry(Writer *writer, int parent, const char *path, const SnapshotEntry *entry, int depth)
{
    TRY(snapshot_count_entry(&writer->count, depth, path));
    AUTO(fd_drop) int fd = -1;
    if (entry->kind == ENTRY_FILE) {
        fd = openat(parent, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->executable ? 0755 : 0644);
        if (fd < 0)
            return errno == EEXIST ? NULL : error_errno("creating %s", path);
        return snapshot_copy(writer->snapshot, path, fd);
    }
    if (entry->kind == ENTRY_LINK) {
        AUTO(buf_drop) Buf target = {0};
        TRY(snapshot_readlink(writer->snapshot, path, &target));
        if (symlinkat(buf_text(&target), parent, entry->name) != 0 && errno != EEXIST)
            return error_errno("creating link %s", path);
        return NULL;
    }
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(writer->snapshot, path, &listing));
    TRY(enter_directory(parent, entry->name, &fd));
    for (size_t i = 0; i < listing.len; i++) {
        AUTO_FREE char *child = path_join(path, listing.items[i].name);
        TRY(write_entry(writer, fd, child, &listing.items[i], depth + 1));
    }
    return NULL;
}

static Error *write_path(Writer *writer, int root, const char *path)
{
    AUTO_FREE char *name = text_dup(path_base(path));
    SnapshotEntry entry = {.name = name};
    TRY(snapshot_lstat(writer->snapshot, path, &entry.kind));
    if (entry.kind == ENTRY_ABSENT)
        return NULL;
    TRY(snapshot_is_executable(writer->snapshot, path, &entry.executable));
    AUTO_FREE char *dir = path_dir(path);
    AUTO(fd_drop) int parent = -1;
    TRY(enter_path(root, dir, &parent));
    return write_entry(writer, parent, path, &entry, 0);
}

Error *snapshot_materialize(Snapshot *snapshot, const StrList *paths, const char *dir)
{
    AUTO(closure_drop) Closure closure = {0};
    TRY(closure_of(snapshot, paths, &closure));
    AUTO(fd_drop) int root = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_errno("opening %s", dir);
    Writer writer = {snapshot};
    for (size_t i = 0; i < closure.paths.len; i++)
        TRY(write_path(&writer, root, closure.paths.items[i]));
    for (size_t i = 0; i < closure.detours.len; i++) {
        AUTO(fd_drop) int detour = -1;
        TRY(enter_path(root, closure.detours.items[i], &detour));
    }
    return NULL;
}
