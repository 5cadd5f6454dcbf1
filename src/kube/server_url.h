/* The forms in which an API server's address is written. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Rewrites cluster.server as scheme://host[:port][/path], from any form that client-go takes. A query or fragment only
 * tells registrations of one cluster apart, and is not sent. A user name and password move to `user`, unless that has
 * its own. Both arguments have the shape of a kubeconfig's entries. No error quotes the address. */
MUST_USE Error *kube_server_url_settle(json_t *cluster, json_t *user);
