/* Both ends of the calls with which a repo-server gives Flotilla's sidecar the Git packs that it lacks. */
#pragma once

#include "plugin/host.h"
#include "rpc/sidecar.h"

/* Their user pointer is a PluginHost. */
extern const GrpcRoute pack_transfer_routes[];

/* Sends those of the call's packs that the sidecar does not have yet. Waits. */
MUST_USE Error *pack_transfer_send(Sidecar *sidecar, const PluginCall *call);
