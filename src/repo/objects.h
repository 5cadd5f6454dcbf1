/* Reading a mirror's objects through libgit2, and showing a commit as a Snapshot. Private to this folder.
 * Thread: any. Nothing here waits. */
#pragma once

#include <git2/oid.h>
#include <git2/types.h>

#include "repo/snapshot.h"

typedef struct ObjectStore ObjectStore;
MUST_USE Error *objects_open(const char *git_dir, ObjectStore **out);
ObjectStore *objects_ref(ObjectStore *store);
void objects_drop(ObjectStore **handle);
const char *objects_dir(const ObjectStore *store);
/* Whether an object that had to be there could not be read. */
bool objects_are_damaged(const ObjectStore *store);
/* For an LFS file that had to be there: marks the store as damaged. */
ERROR_RESULT Error *objects_report_missing(ObjectStore *store, const char *shown);
/* id is full or shortened. */
bool objects_have(ObjectStore *store, const char *id);

typedef struct {
    git_oid id, tree;
} Commit;
/* The commit that id is, or that the tag id points to. Like git, and unlike libgit2, it takes any author and date. */
MUST_USE Error *objects_read_commit(ObjectStore *store, const char *id, Commit *out);
/* *out is the commit's own id if libgit2 can parse it, and else that of a new commit with the same tree. */
MUST_USE Error *objects_parsable_commit(ObjectStore *store, const Commit *commit, git_oid *out);

/* Checks an object's type and size without loading it. Errors name it as `shown`, as do those of the next two. */
MUST_USE Error *objects_check(ObjectStore *store, const git_oid *id, git_object_t wanted, const char *shown,
                              size_t max_size);
MUST_USE Error *objects_tree(ObjectStore *store, const git_oid *id, const char *shown, git_tree **out);
void objects_tree_drop(git_tree **tree);
MUST_USE Error *objects_blob(ObjectStore *store, const git_oid *id, const char *shown, size_t max_size,
                             git_odb_object **out);
void objects_blob_drop(git_odb_object **blob);
/* Appends a blob as a checkout would write it at that path, by the commit's .gitattributes. */
MUST_USE Error *objects_convert(ObjectStore *store, const git_oid *commit, const git_oid *blob, const char *path,
                                Buf *out);
/* A bounded memory of trees that hold no link, submodule or .gitattributes at any depth. */
bool objects_tree_is_plain(ObjectStore *store, const git_oid *id);
void objects_note_plain_tree(ObjectStore *store, const git_oid *id);

/* A commit's files. A submodule is an empty directory until it is mounted. */
typedef struct CommitTree CommitTree;
/* *snapshot owns *tree. With lfs, a pointer file reads as the file that it stands for. */
MUST_USE Error *commit_tree_open(ObjectStore *store, const char *id, bool lfs, CommitTree **tree, Snapshot **snapshot);
/* Call this first. It reads every tree that the store has not seen before, takes note of .gitattributes, and appends
 * each submodule's path and then its commit id. */
MUST_USE Error *commit_tree_survey(CommitTree *tree, StrList *submodules);
/* Only before the snapshot is shared. submodule comes from commit_tree_open. */
void commit_tree_mount(CommitTree *tree, const char *path, Snapshot *submodule);
/* For a snapshot from commit_tree_open: its mounted submodules, and theirs. */
size_t commit_tree_count_mounts(const Snapshot *snapshot);
/* Likewise: whether its store, or a submodule's, is damaged. */
bool commit_tree_is_damaged(const Snapshot *snapshot);
