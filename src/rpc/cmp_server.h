/* Argo CD's plugin protocol, served for one plugin on its Unix socket. */
#pragma once

#include "plugin/host.h"

typedef struct CmpServer CmpServer;

/* Where sidecars have their sockets: $ARGOCD_PLUGINSOCKFILEPATH, or its default. */
const char *cmp_socket_dir(void);

/* Uploads wait in spool_dir. */
MUST_USE Error *cmp_server_start(PluginRunner *runner, const char *spool_dir, CmpServer **out);
/* Removes the socket, and waits until the calls under way are answered or timeout_ms has passed. */
void cmp_server_drain(CmpServer *server, int64_t timeout_ms);
/* Cancels the calls, and removes the socket. */
void cmp_server_drop(CmpServer **server);
