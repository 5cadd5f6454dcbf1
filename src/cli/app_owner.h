/* Finding one Application and the shard that owns it, and asking that shard about it (shard/contact.h). */
#pragma once

#include "fleet/holds.h"
#include "shard/roster.h"

/* Valid when zeroed. */
typedef struct {
    KubeClient *client; /* borrowed */
    char *key;          /* "namespace/name" */
    json_t *app;
    StoredHold stored; /* empty too if it could not be read */
    Roster roster;
    Error *roster_error;      /* the Leases could not be read, so none of the following is known */
    const TableShard *owner;  /* NULL if it has none */
    const TableShard *target; /* the shard that should own it, if that is another */
    bool owner_is_silent;     /* it has stopped renewing its Lease */
    size_t other_live_shards;
} AppOwner;

/* operand is NAME, in the client's namespace, or NAMESPACE/NAME. Drop *out whatever the result. Waits. */
MUST_USE Error *app_owner_open(KubeClient *client, const char *operand, AppOwner *out);
/* Asks the owner, which there must be: through the API server if it runs in a Pod, else or failing that directly.
 * After a failure it finds out whether the owner is silent. Waits. */
MUST_USE Error *app_owner_ask(AppOwner *lookup, const char *path, int64_t timeout_ms, json_t **out);
void app_owner_drop(AppOwner *lookup);
