/* The flags that `flotilla controller` and `flotilla up` share. */
#pragma once

#include "cli/flags.h"
#include "controller/options.h"

typedef struct {
    ControllerOptions options;
    const char *max_prune, *health_scripts;
    const char *metrics_address, *dashboard_address, *webhook_address;
    bool webhook_allow_unsigned;
    int64_t metrics_port;
} ControllerFlags;

extern const Flag controller_flags[];

/* Works out the options that no single flag gives, and checks them together. */
MUST_USE Error *controller_flags_finish(ControllerFlags *flags, bool beside_renders);
