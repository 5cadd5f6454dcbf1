/* Health scripts: running one, and finding one in the scripts directory. Loop thread only. */
#pragma once

#include "health/health.h"

/* A script that has once passed a limit gets the shorter time from then on: it runs on the loop, and many objects may
 * share it. That is still ample for the objects on which it behaves. */
enum { SCRIPT_CPU_MS = 1000, SCRIPT_CPU_MS_AFTER_BREACH = 25, SCRIPT_MAX_MIB = 1 };

Health script_assess(const char *script, bool open_libs, const json_t *live);

/* key is "group/Kind", or "Kind" in the core group. *script is borrowed until health_scripts_use, and is NULL if the
 * directory has none for that kind. */
MUST_USE Error *script_find_in_directory(const char *key, const char **script);
