/* When `flotilla wait` is over, and how it went. Pure. */
#pragma once

#include "base/doc.h"

typedef struct {
    bool sync, health, operation;
    const char *revision; /* empty for any */
} Awaited;

/* What is yet to happen, to complete "waiting for"; NULL once there is an outcome, good or bad. */
const char *readiness_missing(const json_t *app, const Awaited *awaited);
/* That outcome. */
MUST_USE Error *readiness_failure(const json_t *app, const Awaited *awaited);
