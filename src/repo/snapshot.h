/* A read-only tree of files: a Git commit with its submodules and LFS files, an unpacked chart or OCI artifact, or a
 * local directory.
 *
 * Paths:   relative to the root, which is "." or "". A path is canonical if it is clean and passes through no symlink.
 * Errors:  ERR_NOT_FOUND means exactly that the path is absent. ERR_DENIED: the path, or a link on it, is absolute or
 *          leaves the root. ERR_INVALID: a link loop, or the wrong kind of file. Damaged storage is ERR_UNAVAILABLE,
 *          and is repaired by the next repos_open.
 * Thread:  any, several at once, except snapshot_drop, which is for the I/O thread. Nothing here waits. A lookup or a
 *          small read takes microseconds; snapshot_materialize and large reads belong on the pool. */
#pragma once

#include "base/error.h"
#include "base/hash.h"

enum { SNAPSHOT_MAX_DEPTH = 128, SNAPSHOT_MAX_LINK_HOPS = 40, SNAPSHOT_MAX_ENTRIES = 1000000 };

typedef struct Snapshot Snapshot;

/* A local directory, less any ".git" in it. */
MUST_USE Error *snapshot_of_directory(const char *dir, Snapshot **out);
Snapshot *snapshot_ref(Snapshot *snapshot);
void snapshot_drop(Snapshot **handle);

/* The full commit id, the chart's version or the artifact's digest; "" for a local directory. */
const char *snapshot_revision(const Snapshot *snapshot);

typedef enum { ENTRY_ABSENT, ENTRY_FILE, ENTRY_DIRECTORY, ENTRY_LINK } EntryKind;

/* An absent path, or a dangling link, is ENTRY_ABSENT and no error. stat follows a final link, and lstat does not. */
MUST_USE Error *snapshot_stat(Snapshot *snapshot, const char *path, EntryKind *out);
MUST_USE Error *snapshot_lstat(Snapshot *snapshot, const char *path, EntryKind *out);
/* The canonical path of what path leads to. Released with free(). */
MUST_USE Error *snapshot_resolve(Snapshot *snapshot, const char *path, char **out);

typedef struct {
    char *name;
    EntryKind kind; /* a link is ENTRY_LINK */
    bool executable;
} SnapshotEntry;
typedef VEC(SnapshotEntry) SnapshotListing;
void snapshot_listing_drop(SnapshotListing *listing);

/* These two follow links. Entries are sorted by bytes; *out starts zeroed. */
MUST_USE Error *snapshot_list(Snapshot *snapshot, const char *path, SnapshotListing *out);
/* Appends the file to out. ERR_TOO_LARGE past max_size, before it is loaded. */
MUST_USE Error *snapshot_read(Snapshot *snapshot, const char *path, size_t max_size, Buf *out);
MUST_USE Error *snapshot_readlink(Snapshot *snapshot, const char *path, Buf *out);

/* Appends the canonical paths of everything below dir whose kind is in the mask, such as 1 << ENTRY_FILE, parents
 * first. Links are not followed. */
MUST_USE Error *snapshot_walk(Snapshot *snapshot, const char *dir, unsigned kinds, StrList *out);

typedef struct {
    char text[80];
} ContentId;
/* Equal ids mean equal names, modes and bytes at and below the path, in any two snapshots. For Git it is the mode and
 * object id, so it costs one lookup. An absent path has an id too. A final link, and links below, count by their
 * text and not by what they lead to: see snapshot_digest. */
MUST_USE Error *snapshot_content_id(Snapshot *snapshot, const char *path, ContentId *out);

/* All that a tool can reach from these paths: each one's target, the links on the way, and so on for every link below
 * them. The result is canonical, sorted, and holds no path under another. Absent paths stay in it, as their arrival
 * would matter. *out starts zeroed. */
MUST_USE Error *snapshot_closure(Snapshot *snapshot, const StrList *paths, StrList *out);
/* ERR_DENIED if a link in that closure is absolute or leaves the root. The other functions take such a link as it is.
 */
MUST_USE Error *snapshot_check_closure(Snapshot *snapshot, const StrList *paths);
/* A hash of that closure's paths and content ids: what a render's cache key needs to know of its files. */
MUST_USE Error *snapshot_digest(Snapshot *snapshot, const StrList *paths, Digest *out);
/* Writes that closure into dir, which exists, at the same relative paths; "." is everything. Files get 0644 or 0755.
 * What dir holds already is kept, so a second call may add paths. */
MUST_USE Error *snapshot_materialize(Snapshot *snapshot, const StrList *paths, const char *dir);

/* ERR_DENIED, "repository contains out-of-bounds symlinks. file: F", if any link anywhere is absolute or leaves the
 * root at any step. For Git the answer is kept, and a new commit costs only the trees that it changed. */
MUST_USE Error *snapshot_check_links(Snapshot *snapshot);

/* Appends the files and links that differ between two snapshots, as `git diff --name-only --no-renames` would. */
MUST_USE Error *snapshot_changes(Snapshot *from, Snapshot *to, StrList *out);

/* Appends the path, the mirror's directory and the commit of each Git repository in it, the outermost first. */
void snapshot_repositories(Snapshot *snapshot, StrList *out);
