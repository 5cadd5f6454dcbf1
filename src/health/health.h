/* The health of live objects: Lua from the settings, Lua from a directory, a built-in check, or the conventions that
 * custom resources follow, in that order. Loop thread only. */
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
    bool failed;    /* the check itself failed: status is HEALTH_UNKNOWN and message says why */
    bool postponed; /* from health_glance alone: it failed only for lack of time, so ask health_assess */
    char *message;  /* owned; NULL when empty */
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

/* live needs its apiVersion and kind. Waits, if a script is slow; in a cancelled task that check fails. */
Health health_assess(const Settings *settings, const json_t *live);
/* The same, but an object that is being deleted goes to its check like any other. Scripts' test cases expect that. */
Health health_run_check(const Settings *settings, const json_t *live);
/* As health_assess, for callbacks: it never waits, and gives scripts a small share of the loop. */
Health health_glance(const Settings *settings, const json_t *live);
/* False only if two versions of an object surely have the same status. Never waits. */
bool health_may_differ(const Settings *settings, const json_t *before, const json_t *after);

/* A new custom resource has no health until its operator first writes a status, and some kinds never get one. This is
 * how much longer a sync wave should wait for that, or 0. Ask only about kinds that have a status subresource. */
int64_t health_first_status_wait_ms(const Settings *settings, const json_t *live, int64_t now_unix_ms);
