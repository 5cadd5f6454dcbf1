/* Questions about a plugin's source. Calls block. Thread: any. */
#pragma once

#include "base/error.h"
#include "base/glob.h"
#include "base/hash.h"

#define PLUGIN_MAX_SOURCE (UINT64_C(16) << 30)

/* A digest of the names, links, executable bits and contents in a tar or tar.gz. It leaves out times, owners, the modes
 * of directories and .git, all of which differ between a stock repo-server's archives of one commit. */
MUST_USE Error *plugin_source_digest(const char *archive, Digest *out);

/* The directory app_path under root, with links resolved. Refuses one that is missing or leads outside. */
MUST_USE Error *plugin_source_app_dir(const char *root, const char *app_path, char **out);

/* Whether anything matches a pattern, which is relative to the application's directory and cannot leave root. */
MUST_USE Error *plugin_source_has(const char *root, const char *app_path, const char *pattern, GlobDialect dialect,
                                  bool *found);
