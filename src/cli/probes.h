/* What every role serves on its --metrics-port. */
#pragma once

#include "io/web.h"

/* Serves /metrics and /healthz. The caller may add routes. */
MUST_USE Error *probes_listen(const char *address, int64_t port, Web **out);
