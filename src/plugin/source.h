/* Questions about a plugin's source. Calls block. Thread: any. */
#pragma once

#include "base/error.h"
#include "base/glob.h"

#define PLUGIN_MAX_SOURCE (UINT64_C(16) << 30)

/* Whether a clean path is a .git, or lies in one. */
bool plugin_source_is_git_metadata(const char *name);

/* The directory app_path under root, with links resolved. Refuses one that is missing or leads outside. */
MUST_USE Error *plugin_source_app_dir(const char *root, const char *app_path, char **out);

/* Whether anything matches a pattern, which is relative to the application's directory and cannot leave root. */
MUST_USE Error *plugin_source_has(const char *root, const char *app_path, const char *pattern, GlobDialect dialect,
                                  bool *found);
