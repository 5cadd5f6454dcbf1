/* Health scripts: running one, and finding one in the scripts directory. Loop thread only, unless noted. */
#pragma once

#include "health/health.h"

enum { SCRIPT_MAX_MIB = 1 };

typedef struct {
    const char *text;
    bool open_libs;
} Script;

/* One run, within these limits. *out is set unless it passed one, which is ERR_TIMEOUT or ERR_TOO_LARGE. Any thread. */
MUST_USE Error *script_run(Script script, const json_t *live, int64_t cpu_ms, size_t memory_mib, Health *out);

/* Runs a script so that it holds up only its owner, the Application that the object belongs to. Waits. */
Health script_assess(Script script, Str owner, const json_t *live);
/* The same without waiting: the result may be postponed. */
Health script_glance(Script script, Str owner, const json_t *live);

/* key is "group/Kind", or "Kind" in the core group. *script is borrowed until health_scripts_use, and is NULL if the
 * directory has none for that kind. */
MUST_USE Error *script_find_in_directory(const char *key, const char **script);
