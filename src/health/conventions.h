/* The health of a custom resource that has no check of its own, by the Kubernetes API conventions. */
#pragma once

#include "health/health.h"

/* Whether the object is a custom resource, as far as its group tells. */
bool conventions_apply(const json_t *live);
/* HEALTH_NONE for an object whose status says nothing that the conventions define. */
Health conventions_health(const json_t *live);

/* The item of status.conditions with that type, or NULL. */
const json_t *health_condition(const json_t *live, const char *type);
