/* Argo CD's plugin protocol, served for one plugin on its Unix socket. */
#pragma once

#include "plugin/host.h"

typedef struct CmpServer CmpServer;

/* Uploads wait in spool_dir. A NULL socket_dir is $ARGOCD_PLUGINSOCKFILEPATH, or its default. */
MUST_USE Error *cmp_server_start(PluginRunner *runner, const char *spool_dir, const char *socket_dir, CmpServer **out);
/* Removes the socket, and waits until the calls under way are answered or timeout_ms has passed. */
void cmp_server_drain(CmpServer *server, int64_t timeout_ms);
/* Cancels the calls, and removes the socket. */
void cmp_server_drop(CmpServer **server);
