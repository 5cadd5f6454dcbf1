/* Reading a mirror's objects through libgit2, and showing a commit as a Snapshot. Private to this folder.
 * Thread: any. Nothing here waits. */
#pragma once

#include <git2/oid.h>
#include <git2/types.h>

#include "repo/snapshot.h"

typedef struct ObjectStore ObjectStore;
MUST_USE Error *objects_open(const char *git_dir, ObjectStore **out);
ObjectStore *objects_ref(ObjectStore *store);
void objects_drop(ObjectStore **store);
const char *objects_dir(const ObjectStore *store);
/* Whether an object that had to be there could not be read. */
bool objects_are_damaged(const ObjectStore *store);
/* id is full or shortened. */
bool objects_have(ObjectStore *store, const char *id);
/* The commit that id is, or that the tag id points to. The caller frees it with git_commit_free. */
MUST_USE Error *objects_commit(ObjectStore *store, const char *id, git_commit **out);
/* Errors name the object as `shown`. */
MUST_USE Error *objects_tree(ObjectStore *store, const git_oid *id, const char *shown, git_tree **out);
void objects_tree_drop(git_tree **tree);
MUST_USE Error *objects_blob(ObjectStore *store, const git_oid *id, const char *shown, size_t max_size,
                             git_odb_object **out);
void objects_blob_drop(git_odb_object **blob);
/* A bounded memory of trees that hold no link or submodule at any depth. */
bool objects_tree_is_plain(ObjectStore *store, const git_oid *id);
void objects_note_plain_tree(ObjectStore *store, const git_oid *id);

/* A commit's files. A submodule is an empty directory until it is mounted. */
typedef struct CommitTree CommitTree;
/* *snapshot owns *tree. With lfs, a pointer file reads as the file that it stands for. */
MUST_USE Error *commit_tree_open(ObjectStore *store, const char *id, bool lfs, CommitTree **tree, Snapshot **snapshot);
/* Appends each submodule's path and then its commit id. Reads every tree that the store has not seen before. */
MUST_USE Error *commit_tree_submodules(CommitTree *tree, StrList *out);
/* Only before the snapshot is shared. submodule comes from commit_tree_open. */
void commit_tree_mount(CommitTree *tree, const char *path, Snapshot *submodule);
/* For a snapshot from commit_tree_open: whether its store, or a submodule's, is damaged. */
bool commit_tree_is_damaged(const Snapshot *snapshot);
