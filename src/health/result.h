/* How a check makes its result. */
#pragma once

#include "health/health.h"

/* An empty message becomes NULL. */
Health health_of(HealthStatus status, const char *format, ...) PRINTF_LIKE(2, 3);
/* The result of a check that failed. Consumes err. */
Health health_failure(Error *err);
