/* The health checks that need no script. Their messages are those that Argo CD's users and alerts know. */
#pragma once

#include "health/health.h"

/* HEALTH_NONE for a kind without a check. */
Health builtin_health(const json_t *live);

/* An empty message becomes NULL. */
Health health_of(HealthStatus status, const char *format, ...) PRINTF_LIKE(2, 3);
/* The result of a check that failed. Consumes err. */
Health health_failure(Error *err);
