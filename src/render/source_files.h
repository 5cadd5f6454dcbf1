/* The files of a Git commit as they are, for a controller that must know what a commit did to a source. */
#pragma once

#include "render/source.h"
#include "repo/repos.h"

/* ManifestSource.read_files for repositories in this process. Waits. */
MUST_USE Error *source_files_read(Repos *repos, const RenderRequest *request, const char *dir, const char *pattern,
                                  json_t **out);

/* Whether anything at or below the paths, which may be patterns, differs between two commits. In doubt it does. The
 * only errors are ERR_UNAVAILABLE and ERR_CANCELLED. Waits. */
MUST_USE Error *source_files_differ(ManifestSource *source, const json_t *repo, const char *from, const char *to,
                                    const StrList *paths, bool *differ);

/* Whether a source's failure to read files is an outage, or a cancellation. An outage is made ERR_UNAVAILABLE. */
bool source_files_may_come_later(Error *err, bool revision_exists);
