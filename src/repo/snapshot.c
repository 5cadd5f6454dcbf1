/* Paths, links and walks over any storage. */
#include "repo/snapshot.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "repo/storage.h"

enum { PATH_BYTES_PER_ENTRY = 128 };

struct Snapshot {
    const StorageOps *ops;
    void *storage;
    char *revision;
    bool is_fixed;
    atomic_bool links_are_sound;
    atomic_size_t holders;
};

Snapshot *snapshot_new_take(const StorageOps *ops, void *storage, const char *revision, bool is_fixed)
{
    Snapshot *snapshot = NEW(Snapshot);
    *snapshot = (Snapshot){ops, storage, text_dup(revision), is_fixed, .holders = 1};
    return snapshot;
}

Snapshot *snapshot_ref(Snapshot *snapshot)
{
    snapshot->holders++;
    return snapshot;
}

void *snapshot_storage(const Snapshot *snapshot)
{
    return snapshot->storage;
}

void snapshot_drop(Snapshot **handle)
{
    Snapshot *snapshot = MOVE(*handle);
    if (!snapshot || --snapshot->holders > 0)
        return;
    snapshot->ops->release(snapshot->storage);
    free(snapshot->revision);
    free(snapshot);
}

const char *snapshot_revision(const Snapshot *snapshot)
{
    return snapshot->revision;
}

void trail_drop(Trail *trail)
{
    strlist_drop(&trail->links);
    strlist_drop(&trail->detours);
}

static Error *out_of_bounds(const char *path)
{
    return error_new(ERR_DENIED, "%s: leads outside the repository", path);
}

/* The state of one snapshot_follow. */
typedef struct {
    Snapshot *snapshot;
    const char *asked;
    Trail *trail;
    Buf reached, ahead; /* reached is empty at the root */
    EntryKind kind;
    int hops;
} Cursor;

static void cursor_drop(Cursor *cursor)
{
    buf_drop(&cursor->reached);
    buf_drop(&cursor->ahead);
}

static void cursor_leave(Cursor *cursor)
{
    const char *slash = strrchr(cursor->reached.data, '/');
    buf_resize(&cursor->reached, slash ? (size_t)(slash - cursor->reached.data) : 0);
    cursor->kind = ENTRY_DIRECTORY;
}

static Error *cursor_follow_link(Cursor *cursor)
{
    if (++cursor->hops > SNAPSHOT_MAX_LINK_HOPS)
        return error_new(ERR_INVALID, "%s: too many levels of symbolic links", cursor->asked);
    if (cursor->trail)
        strlist_add(&cursor->trail->links, cursor->reached.data);
    AUTO(buf_drop) Buf target = {0};
    TRY(cursor->snapshot->ops->read_link(cursor->snapshot->storage, cursor->reached.data, &target));
    if (buf_text(&target)[0] == '/')
        return out_of_bounds(cursor->asked);
    AUTO_FREE char *ahead = text_printf("%s/%s", buf_text(&target), buf_text(&cursor->ahead));
    buf_drop(&cursor->ahead);
    buf_add(&cursor->ahead, ahead);
    cursor_leave(cursor);
    return NULL;
}

static Error *cursor_step(Cursor *cursor, const char *name, bool follow)
{
    if (text_is(name, "..")) {
        if (cursor->reached.len == 0)
            return out_of_bounds(cursor->asked);
        if (cursor->trail)
            strlist_add(&cursor->trail->detours, cursor->reached.data);
        cursor_leave(cursor);
        return NULL;
    }
    buf_printf(&cursor->reached, "%s%s", cursor->reached.len ? "/" : "", name);
    bool executable;
    TRY(cursor->snapshot->ops->kind(cursor->snapshot->storage, cursor->reached.data, &cursor->kind, &executable));
    return cursor->kind == ENTRY_LINK && follow ? cursor_follow_link(cursor) : NULL;
}

Error *snapshot_follow(Snapshot *snapshot, const char *path, bool follow_last, Trail *trail, char **out,
                       EntryKind *kind)
{
    if (path[0] == '/')
        return out_of_bounds(path);
    if (strlen(path) >= PATH_MAX)
        return error_new(ERR_INVALID, "%.100s...: path is longer than %d bytes", path, PATH_MAX);
    AUTO(cursor_drop) Cursor cursor = {snapshot, path, trail, .kind = ENTRY_DIRECTORY};
    buf_add(&cursor.ahead, path);
    while (cursor.ahead.len > 0) {
        size_t length = strcspn(cursor.ahead.data, "/");
        AUTO_FREE char *name = str_dup((Str){cursor.ahead.data, length});
        buf_consume(&cursor.ahead, length + strspn(cursor.ahead.data + length, "/"));
        if (!*name || text_is(name, "."))
            continue;
        if (cursor.kind != ENTRY_DIRECTORY) {
            cursor.kind = ENTRY_ABSENT;
            break;
        }
        TRY(cursor_step(&cursor, name, follow_last || cursor.ahead.len > 0));
    }
    *out = cursor.reached.len ? buf_take(&cursor.reached) : text_dup(".");
    *kind = cursor.kind;
    return NULL;
}

Error *snapshot_stat(Snapshot *snapshot, const char *path, EntryKind *out)
{
    AUTO_FREE char *canonical = NULL;
    return snapshot_follow(snapshot, path, true, NULL, &canonical, out);
}

Error *snapshot_lstat(Snapshot *snapshot, const char *path, EntryKind *out)
{
    AUTO_FREE char *canonical = NULL;
    return snapshot_follow(snapshot, path, false, NULL, &canonical, out);
}

/* ENTRY_ABSENT as the wanted kind accepts any that is present. */
static Error *find(Snapshot *snapshot, const char *path, EntryKind wanted, char **out)
{
    static const char *const names[] = {[ENTRY_FILE] = "file", [ENTRY_DIRECTORY] = "directory", [ENTRY_LINK] = "link"};
    AUTO_FREE char *canonical = NULL;
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_follow(snapshot, path, wanted != ENTRY_LINK, NULL, &canonical, &kind));
    if (kind == ENTRY_ABSENT)
        return error_new(ERR_NOT_FOUND, "%s: no such file or directory", path);
    if (wanted != ENTRY_ABSENT && kind != wanted)
        return error_new(ERR_INVALID, "%s: not a %s", path, names[wanted]);
    *out = MOVE(canonical);
    return NULL;
}

Error *snapshot_resolve(Snapshot *snapshot, const char *path, char **out)
{
    return find(snapshot, path, ENTRY_ABSENT, out);
}

void snapshot_listing_drop(SnapshotListing *listing)
{
    for (size_t i = 0; i < listing->len; i++)
        free(listing->items[i].name);
    vec_drop(listing);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const SnapshotEntry *)a)->name, ((const SnapshotEntry *)b)->name);
}

static Error *list_canonical(Snapshot *snapshot, const char *dir, SnapshotListing *out)
{
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot->ops->list(snapshot->storage, dir, &listing));
    if (listing.len > SNAPSHOT_MAX_ENTRIES)
        return error_new(ERR_TOO_LARGE, "%s: holds more than %d files and directories", dir, SNAPSHOT_MAX_ENTRIES);
    mem_sort(listing.items, listing.len, sizeof(SnapshotEntry), compare_entries);
    /* Git would refuse to check these out, but it transfers them. */
    for (size_t i = 0; i < listing.len; i++) {
        const char *name = listing.items[i].name;
        if (!*name || text_is(name, ".") || text_is(name, "..") || strcasecmp(name, ".git") == 0 || strchr(name, '/') ||
            (i > 0 && text_is(name, listing.items[i - 1].name)))
            return error_new(ERR_INVALID, "%s: holds an entry with the illegal or repeated name \"%s\"", dir, name);
    }
    *out = listing;
    listing = (SnapshotListing){0};
    return NULL;
}

Error *snapshot_list(Snapshot *snapshot, const char *path, SnapshotListing *out)
{
    AUTO_FREE char *canonical = NULL;
    TRY(find(snapshot, path, ENTRY_DIRECTORY, &canonical));
    return list_canonical(snapshot, canonical, out);
}

Error *snapshot_read(Snapshot *snapshot, const char *path, size_t max_size, Buf *out)
{
    AUTO_FREE char *canonical = NULL;
    TRY(find(snapshot, path, ENTRY_FILE, &canonical));
    return snapshot->ops->read(snapshot->storage, canonical, max_size, out);
}

Error *snapshot_readlink(Snapshot *snapshot, const char *path, Buf *out)
{
    AUTO_FREE char *canonical = NULL;
    TRY(find(snapshot, path, ENTRY_LINK, &canonical));
    return snapshot->ops->read_link(snapshot->storage, canonical, out);
}

Error *snapshot_is_executable(Snapshot *snapshot, const char *canonical, bool *out)
{
    EntryKind kind;
    return snapshot->ops->kind(snapshot->storage, canonical, &kind, out);
}

Error *snapshot_copy(Snapshot *snapshot, const char *canonical, int fd)
{
    return snapshot->ops->copy(snapshot->storage, canonical, fd);
}

Error *snapshot_count_entry(size_t *count, int depth, const char *path)
{
    if (depth > SNAPSHOT_MAX_DEPTH)
        return error_new(ERR_TOO_LARGE, "%.200s: nested more than %d directories deep", path, SNAPSHOT_MAX_DEPTH);
    /* Callers keep the paths, so a long one counts several times. */
    *count += 1 + strlen(path) / PATH_BYTES_PER_ENTRY;
    if (*count > SNAPSHOT_MAX_ENTRIES)
        return error_new(ERR_TOO_LARGE, "more than %d files and directories, or fewer with long paths, at %.200s",
                         SNAPSHOT_MAX_ENTRIES, path);
    return NULL;
}

static Error *walk(Snapshot *snapshot, const char *dir, unsigned kinds, int depth, size_t *count, StrList *out)
{
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(list_canonical(snapshot, dir, &listing));
    for (size_t i = 0; i < listing.len; i++) {
        AUTO_FREE char *path = path_join(dir, listing.items[i].name);
        TRY(snapshot_count_entry(count, depth, path));
        if (kinds & (1U << listing.items[i].kind))
            strlist_add(out, path);
        if (listing.items[i].kind == ENTRY_DIRECTORY)
            TRY(walk(snapshot, path, kinds, depth + 1, count, out));
    }
    return NULL;
}

Error *snapshot_walk(Snapshot *snapshot, const char *dir, unsigned kinds, StrList *out)
{
    AUTO_FREE char *canonical = NULL;
    size_t count = 0;
    TRY(find(snapshot, dir, ENTRY_DIRECTORY, &canonical));
    return walk(snapshot, canonical, kinds, 1, &count, out);
}

Error *snapshot_find_links(Snapshot *snapshot, const char *dir, StrList *out)
{
    if (snapshot->ops->find_links)
        return snapshot->ops->find_links(snapshot->storage, dir, out);
    return snapshot_walk(snapshot, dir, 1U << ENTRY_LINK, out);
}

static Error *hash_entry(Snapshot *snapshot, const char *path, Sha256 *hash)
{
    EntryKind kind = ENTRY_ABSENT;
    bool executable = false;
    AUTO(buf_drop) Buf contents = {0};
    TRY(snapshot->ops->kind(snapshot->storage, path, &kind, &executable));
    if (kind == ENTRY_FILE)
        TRY(snapshot->ops->read(snapshot->storage, path, GIB, &contents));
    else if (kind == ENTRY_LINK)
        TRY(snapshot->ops->read_link(snapshot->storage, path, &contents));
    sha256_add(hash, (Str){(char[]){(char)kind, (char)executable}, 2});
    sha256_add_field(hash, buf_view(&contents));
    return NULL;
}

static Error *hash_contents(Snapshot *snapshot, const char *path, EntryKind kind, ContentId *out)
{
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    AUTO(strlist_drop) StrList below = {0};
    TRY(hash_entry(snapshot, path, hash));
    if (kind == ENTRY_DIRECTORY)
        TRY(snapshot_walk(snapshot, path, ~0U, &below));
    size_t prefix = text_is(path, ".") ? 0 : strlen(path) + 1;
    for (size_t i = 0; i < below.len; i++) {
        sha256_add_field(hash, str_of(below.items[i] + prefix));
        TRY(hash_entry(snapshot, below.items[i], hash));
    }
    snprintf(out->text, sizeof(out->text), "%s", sha256_finish(hash).hex);
    return NULL;
}

Error *snapshot_content_id(Snapshot *snapshot, const char *path, ContentId *out)
{
    AUTO_FREE char *canonical = NULL;
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_follow(snapshot, path, false, NULL, &canonical, &kind));
    if (kind == ENTRY_ABSENT) {
        *out = (ContentId){"absent"};
        return NULL;
    }
    if (snapshot->ops->content_id)
        return snapshot->ops->content_id(snapshot->storage, canonical, out);
    return hash_contents(snapshot, canonical, kind, out);
}

/* Judges the link's text as Argo CD does, which also covers one that dangles. */
static bool climbs_out(const char *link, Str target)
{
    int depth = 0;
    for (const char *c = link; *c; c++)
        depth += *c == '/';
    if (str_starts(target, "/"))
        return true;
    for (Str step; depth >= 0 && str_next(&target, '/', &step);)
        depth += str_is(step, "..") ? -1 : step.len > 0 && !str_is(step, ".");
    return depth < 0;
}

Error *snapshot_check_links(Snapshot *snapshot)
{
    if (snapshot->links_are_sound)
        return NULL;
    AUTO(strlist_drop) StrList links = {0};
    TRY(snapshot_find_links(snapshot, ".", &links));
    for (size_t i = 0; i < links.len; i++) {
        AUTO(buf_drop) Buf target = {0};
        TRY(snapshot->ops->read_link(snapshot->storage, links.items[i], &target));
        /* Text that stays inside can still get out through another link. A loop leads nowhere, and is harmless. */
        EntryKind kind;
        AUTO(error_drop) Error *err = snapshot_stat(snapshot, links.items[i], &kind);
        if (error_is(err, ERR_DENIED) || climbs_out(links.items[i], buf_view(&target)))
            return error_new(ERR_DENIED, "repository contains out-of-bounds symlinks. file: %s", links.items[i]);
        if (err && !error_is(err, ERR_INVALID))
            return MOVE(err);
    }
    snapshot->links_are_sound = snapshot->is_fixed;
    return NULL;
}

typedef struct {
    Snapshot *sides[2];
    size_t count;
    StrList *out;
} Comparison;

static Error *compare_paths(Comparison *comparison, const char *path, const EntryKind kinds[2], int depth)
{
    ContentId ids[2] = {0};
    TRY(snapshot_count_entry(&comparison->count, depth, path));
    for (int side = 0; side < 2 && kinds[0] == kinds[1]; side++)
        TRY(snapshot_content_id(comparison->sides[side], path, &ids[side]));
    if (kinds[0] == kinds[1] && text_is(ids[0].text, ids[1].text))
        return NULL;
    if (kinds[0] == ENTRY_FILE || kinds[0] == ENTRY_LINK || kinds[1] == ENTRY_FILE || kinds[1] == ENTRY_LINK)
        strlist_add(comparison->out, path);

    AUTO(snapshot_listing_drop) SnapshotListing left = {0};
    AUTO(snapshot_listing_drop) SnapshotListing right = {0};
    if (kinds[0] == ENTRY_DIRECTORY)
        TRY(list_canonical(comparison->sides[0], path, &left));
    if (kinds[1] == ENTRY_DIRECTORY)
        TRY(list_canonical(comparison->sides[1], path, &right));
    for (size_t l = 0, r = 0; l < left.len || r < right.len;) {
        int order = l == left.len ? 1 : r == right.len ? -1 : compare_entries(&left.items[l], &right.items[r]);
        AUTO_FREE char *child = path_join(path, order <= 0 ? left.items[l].name : right.items[r].name);
        EntryKind child_kinds[2] = {ENTRY_ABSENT, ENTRY_ABSENT};
        if (order <= 0)
            child_kinds[0] = left.items[l++].kind;
        if (order >= 0)
            child_kinds[1] = right.items[r++].kind;
        TRY(compare_paths(comparison, child, child_kinds, depth + 1));
    }
    return NULL;
}

Error *snapshot_changes(Snapshot *from, Snapshot *to, StrList *out)
{
    Comparison comparison = {{from, to}, .out = out};
    return compare_paths(&comparison, ".", (EntryKind[]){ENTRY_DIRECTORY, ENTRY_DIRECTORY}, 0);
}

void snapshot_repositories(Snapshot *snapshot, StrList *out)
{
    if (snapshot->ops->repositories)
        snapshot->ops->repositories(snapshot->storage, ".", out);
}
