/* A ".git" for a snapshot that has been written out, so that somebody else's `git` works there as in a clone.
 * Thread: any. It blocks, so it belongs on the pool. */
#pragma once

#include "repo/snapshot.h"

/* Whether the snapshot is a Git commit. */
bool snapshot_has_git(Snapshot *snapshot);

/* Gives root and each submodule a detached HEAD, an index, the tags, and the branches as those of origin. The packs of
 * them all are links in root's .git/objects/pack, whose names are appended to packs. Nothing else of the mirror is
 * taken, and origin_url must hold no credential. */
MUST_USE Error *git_dir_write(Snapshot *snapshot, const char *origin_url, const char *root, StrList *packs);

/* The same for a copy of somebody's working tree, whose objects are borrowed and never written to. Does nothing if that
 * is not the root of a repository with a commit. */
MUST_USE Error *git_dir_write_for_working_tree(const char *working_tree, const char *root);
