/* Test cases of health scripts: <group>/<Kind>/health_test.yaml, and the objects that it names. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define HEALTH_CASES_FILE "health_test.yaml"

typedef struct {
    const char *path;             /* of the object */
    const char *status, *message; /* as expected */
} HealthCase;

/* dir is laid out as Argo CD's resource_customizations, or holds one. visit borrows the case. */
MUST_USE Error *health_cases_each(const char *dir, void (*visit)(void *user, const HealthCase *test), void *user);
/* The first document of a YAML file, which must be a map. The caller drops *out whatever the result. */
MUST_USE Error *health_case_read(const char *path, json_t **out);
