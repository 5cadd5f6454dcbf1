/* Where a hold (model/hold.h) is kept: in the Lease flotilla-hold-UID, in the controller's namespace `ns`. People write
 * it with their own credentials, and need get, list, create, patch and delete on Leases there.
 *
 * To roll back, set the hold first and the operation second. After a person's operation the controller asks the API
 * server for the hold, so whoever sees the rollback also finds it. Every function that takes a client waits. */
#pragma once

#include "kube/client.h"
#include "model/hold.h"

#define HOLD_PREFIX "flotilla-hold-"

/* Valid when zeroed. */
typedef struct {
    json_t *hold;  /* NULL if there is none */
    char *version; /* of its Lease */
} StoredHold;
void stored_hold_drop(StoredHold *stored);

/* Released with free(). */
char *hold_lease_name(const json_t *app);
/* The hold in such a Lease; never NULL. */
json_t *hold_of_lease(const json_t *lease);

/* From the API server itself, never from a cache. */
MUST_USE Error *holds_read(KubeClient *client, const char *ns, const json_t *app, StoredHold *out);
/* An object with every hold, by the uid of its Application. */
MUST_USE Error *holds_list(KubeClient *client, const char *ns, json_t **out);

/* Puts `hold` in the place of *stored, which is from holds_read, and updates that. NULL lifts the hold. ERR_CONFLICT if
 * somebody has changed it meanwhile. A rollback should leave a pause in place. guard may be NULL. */
MUST_USE Error *holds_replace(KubeClient *client, const char *ns, const json_t *app, StoredHold *stored,
                              const json_t *hold, KubeGuard *guard, void *user);
