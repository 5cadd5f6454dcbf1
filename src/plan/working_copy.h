/* The user's Git checkout, as two commits. Uncommitted files become a commit in a scratch directory, so neither the
 * checkout nor its repository gains or loses anything. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* As on the command line; empty means the default. */
typedef struct {
    const char *base, *head, *branch;
    StrList urls;
} WorkingCopyOptions;

/* Valid when zeroed. */
typedef struct {
    Arena arena;
    const char *root;
    const char *base, *head; /* commit ids */
    const char *committed;   /* head without the uncommitted files */
    const char *branch;      /* that the change is merged into */
    bool branch_is_default;
    StrList urls;      /* that name this repository; the last is its own path */
    StrList addresses; /* the same, in the form in which they are compared */
    char *git_dir;     /* the scratch directory, whose objects include the repository's */
} WorkingCopy;

/* Of the current directory. Drop *out whatever the result. Waits. */
MUST_USE Error *working_copy_open(const WorkingCopyOptions *options, WorkingCopy *out);
void working_copy_drop(WorkingCopy *copy);

/* Packs the history and tags of both commits into git_dir, from where plugins get their .git. Waits. */
MUST_USE Error *working_copy_pack_history(WorkingCopy *copy);

/* Whether an ApplicationSource names this repository; or this repository and its branch. */
bool working_copy_is_named(const WorkingCopy *copy, const json_t *source);
bool working_copy_serves(const WorkingCopy *copy, const json_t *source);
