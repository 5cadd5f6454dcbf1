/* What a kind of storage supplies to be a Snapshot. Private to this folder.
 * Every path here is canonical, and its parent is a directory. Calls come from any thread. */
#pragma once

#include "repo/snapshot.h"

typedef struct {
    Error *(*kind)(void *storage, const char *path, EntryKind *kind, bool *executable);
    Error *(*list)(void *storage, const char *path, SnapshotListing *out); /* in any order */
    Error *(*read)(void *storage, const char *path, size_t max_size, Buf *out);
    Error *(*read_link)(void *storage, const char *path, Buf *out);
    Error *(*copy)(void *storage, const char *path, int fd);
    void (*release)(void *storage);
    /* Optional short cuts for what would otherwise take a walk. */
    Error *(*content_id)(void *storage, const char *path, ContentId *out);
    Error *(*find_links)(void *storage, const char *dir, StrList *out);
    /* Optional. Appends the path, the Git directory and the commit of each repository in it, the outermost first. */
    void (*repositories)(void *storage, const char *path, StrList *out);
} StorageOps;

/* is_fixed promises that the contents never change. */
Snapshot *snapshot_new_take(const StorageOps *ops, void *storage, const char *revision, bool is_fixed);
void *snapshot_storage(const Snapshot *snapshot);

/* root, a directory inside temp_dir, unpacked from an archive with that checksum. temp_dir goes with the snapshot. */
Snapshot *snapshot_of_unpacked_take(char *temp_dir, const char *root, const Digest *checksum, const char *revision);

/* Follows a path. Links that were followed go to trail->links, and directories left again by ".." to trail->detours;
 * trail may be NULL. If the path leads nowhere, *kind is ENTRY_ABSENT and *out is the step at which it failed. */
typedef struct {
    StrList links, detours;
} Trail;
void trail_drop(Trail *trail);
MUST_USE Error *snapshot_follow(Snapshot *snapshot, const char *path, bool follow_last, Trail *trail, char **out,
                                EntryKind *kind);
/* Appends the links below a canonical directory. */
MUST_USE Error *snapshot_find_links(Snapshot *snapshot, const char *dir, StrList *out);
MUST_USE Error *snapshot_is_executable(Snapshot *snapshot, const char *canonical, bool *out);
MUST_USE Error *snapshot_copy(Snapshot *snapshot, const char *canonical, int fd);

/* Counts the entries of one walk, so that a tree that repeats itself cannot take for ever. */
MUST_USE Error *snapshot_count_entry(size_t *count, int depth, const char *path);

/* For contents that lie in a file on disk. Errors name it as `shown`. */
MUST_USE Error *storage_read_file(const char *file, const char *shown, size_t max_size, Buf *out);
MUST_USE Error *storage_copy_file(const char *file, const char *shown, int fd);
