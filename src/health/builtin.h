/* The health checks that need no script. Their messages are those that Argo CD's users and alerts know. */
#pragma once

#include "health/health.h"

/* A custom resource without a check is judged by the conventions. HEALTH_NONE for any other kind without one. */
Health builtin_health(const json_t *live);
