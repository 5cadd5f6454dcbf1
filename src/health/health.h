/* The health of live objects: Lua from the settings, Lua from a directory, or a built-in check, in that order. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "model/settings.h"

/* From best to worst, so the health of several is the greatest. HEALTH_NONE: the kind has no notion of health. */
typedef enum {
    HEALTH_NONE,
    HEALTH_HEALTHY,
    HEALTH_SUSPENDED,
    HEALTH_PROGRESSING,
    HEALTH_MISSING,
    HEALTH_DEGRADED,
    HEALTH_UNKNOWN,
} HealthStatus;

typedef struct {
    HealthStatus status;
    bool failed;   /* the check itself failed: status is HEALTH_UNKNOWN and message says why */
    char *message; /* owned; NULL when empty */
} Health;
void health_drop(Health *health);

/* "Healthy" and so on; "" for HEALTH_NONE, which is also what any other name parses to. */
const char *health_name(HealthStatus status);
HealthStatus health_parse(const char *name);
HealthStatus health_worst(HealthStatus a, HealthStatus b);

/* Names the directory, laid out as Argo CD's resource_customizations or holding one, from which scripts are read when a
 * kind first needs one. Process-wide; NULL forgets it and all that was read. Fails if it is not a directory. */
MUST_USE Error *health_scripts_use(const char *dir);
size_t health_scripts_count(void);

bool health_has_script(const Settings *settings, const char *group, const char *kind);

/* live needs its apiVersion and kind. Loop thread only; never waits. */
Health health_assess(const Settings *settings, const json_t *live);
/* The same, but an object that is being deleted goes to its check like any other. Scripts' test cases expect that. */
Health health_run_check(const Settings *settings, const json_t *live);
