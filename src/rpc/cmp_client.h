/* The plugins behind the sidecar sockets of a directory, as a PluginProvider.
 *
 * A run counts against the limit until the sidecar has answered. Cancelling a call ends a stock sidecar's run: it is
 * the renderer that shares runs and keeps them going for callers that have given up. */
#pragma once

#include "plugin/provider.h"

typedef struct {
    const char *socket_dir;
    const char *temp_dir; /* where packed sources wait */
    size_t parallelism;   /* runs at once, in all sidecars together; 0: no limit */
    int64_t timeout_ms;   /* of a run in a stock sidecar */
} CmpClientOptions;

typedef struct CmpClient CmpClient;
/* What the options point to is borrowed for the client's life. */
CmpClient *cmp_client_new(const CmpClientOptions *options);
/* After the tasks that call it have ended. */
void cmp_client_drop(CmpClient **client);

/* Valid as long as the client. */
const PluginProvider *cmp_client_provider(const CmpClient *client);
/* Whether that plugin has had no socket yet, so soon after our own start that its sidecar may still be starting. */
bool cmp_client_awaits(const CmpClient *client, const char *name);
