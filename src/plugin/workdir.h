/* The directory that holds the sources and results of plugin runs.
 *
 * Each process has its own, and holds a lock on it. One without a lock belonged to a process that died, and whoever
 * starts next clears it away, with any process that still works there. */
#pragma once

#include "plugin/provider.h"

typedef struct Workdir Workdir;

/* parent may be NULL for $TMPDIR. */
MUST_USE Error *workdir_new(const char *parent, Workdir **out);
void workdir_drop(Workdir **workdir);
const char *workdir_path(const Workdir *workdir);

/* Whether a living process holds the work directory at that path. */
bool workdir_is_alive(const char *path);

/* Makes a directory for one order, with the call's source in it as an archive. The caller removes it, with
 * temp_dir_drop. Calls with one source_id share one copy. Waits. */
MUST_USE Error *workdir_stage(Workdir *workdir, const PluginCall *call, char **dir);

/* A hard link, or else a copy. Waits. */
MUST_USE Error *workdir_link_or_copy(const char *from, const char *to);
