/* The shards as an onlooker sees them, without joining. */
#pragma once

#include "kube/client.h"
#include "shard/table.h"

typedef struct {
    Table table; /* has no shards if none has ever run */
    bool is_live[SHARD_MAX];
} Roster;

/* A shard whose Lease looks old by this machine's clock is live only if it is seen to renew, which takes up to half the
 * Lease's duration. ERR_INVALID if the table is damaged or of a newer format. Drop out->table on success. Waits. */
MUST_USE Error *roster_read(KubeClient *client, const char *ns, Roster *out);
