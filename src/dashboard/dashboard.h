/* The read-only dashboard: a page built into the binary, and the JSON that it polls. docs/dashboard.md describes it. */
#pragma once

#include "controller/controller.h"

typedef struct Dashboard Dashboard;

/* address is HOST:PORT. The controller is borrowed for the dashboard's life. */
MUST_USE Error *dashboard_start(Controller *controller, const char *address, Dashboard **out);
void dashboard_drop(Dashboard **handle);
