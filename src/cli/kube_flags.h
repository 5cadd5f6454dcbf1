/* kubectl's client flags. Put a KubeOverrides in the command's options, and list the group:
 *   {"Kubernetes", kube_flags, offsetof(Options, kube)} */
#pragma once

#include "cli/flags.h"
#include "kube/client.h"

extern const Flag kube_flags[];

/* Loads the configuration and makes a client, with no request. options may be NULL. */
MUST_USE Error *kube_flags_client(const KubeOverrides *flags, const KubeOptions *options, KubeClient **out);

/* Adds the cure to a failed request's error, for a person at a terminal. Consumes err; NULL stays NULL. */
MUST_USE Error *kube_flags_explain(const KubeClient *client, Error *err);
