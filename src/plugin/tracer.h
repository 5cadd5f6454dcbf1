/* Finds out which files of its private copy a run has read, with no privileges. For a worker or an agent: calls block.
 *
 * inotify reports every open, whatever follows it: a read, a mapping, an exec or a clone of the file's blocks, some of
 * which leave the access time alone. A file that was moved, linked or changed may have been read under another name, so
 * it counts as well. Nobody sees a stat or a failed lookup. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef struct Tracer Tracer;

/* Watches everything under root, and an existing file outside it that stands for the revision. It cannot fail: a tracer
 * that cannot see says so at the end. */
Tracer *tracer_start(const char *root, const char *revision_file);
void tracer_drop(Tracer **tracer);

/* The kernel keeps only so many events, so call tracer_drain whenever this is readable. -1 for a NULL tracer. */
int tracer_fd(const Tracer *tracer);
void tracer_drain(Tracer *tracer);

/* Once the run's processes are gone. Writes the paths that were read to a file, each followed by a NUL, and returns
 *   {"untraced": why the result is good for this commit alone}  or  {"listedGit": whether it listed a .git}. */
json_t *tracer_finish(Tracer *tracer, const char *reads_path);
