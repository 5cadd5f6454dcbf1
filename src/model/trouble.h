/* The worst thing that an Application's status shows. Every shard keeps this of every Application. Pure. */
#pragma once

#include "base/doc.h"

/* Worst first, after TROUBLE_NONE. */
typedef enum __attribute__((packed)) {
    TROUBLE_NONE,
    TROUBLE_DEGRADED,
    TROUBLE_SYNC_FAILED,
    TROUBLE_SYNC_RETRYING,
    TROUBLE_INVALID,
    TROUBLE_UNCOMPARED,
    TROUBLE_UNDELETABLE,
    TROUBLE_SYNC_BLOCKED,
    TROUBLE_DELETION_HELD,
    TROUBLE_KEEPS_DRIFTING,
    TROUBLE_SHARED,
    TROUBLE_SLOW_SYNC, /* the slow ones count only once they have lasted */
    TROUBLE_SLOW_DELETION,
    TROUBLE_SLOW_ROLLOUT,
    TROUBLE_LAST_SYNC_FAILED, /* though it is Synced */
    TROUBLE_OUT_OF_SYNC,
    TROUBLE_HEALTH_UNKNOWN,
} TroubleKind;
enum { TROUBLE_KINDS = TROUBLE_HEALTH_UNKNOWN + 1 };

typedef struct __attribute__((packed)) {
    TroubleKind kind;
    uint32_t since_s; /* Unix time; 0 if the status does not say */
} Trouble;

/* Reads no list of objects, so it takes the same time for any Application. */
Trouble app_trouble(const json_t *app);
/* Its kind, or TROUBLE_NONE for something slow that has not lasted long yet. */
TroubleKind trouble_at(Trouble trouble, int64_t now_s);
/* Whether something has failed, as opposed to waiting for time or for a person. */
bool trouble_is_failure(TroubleKind kind);
/* A few words, such as "Sync failed". */
const char *trouble_title(TroubleKind kind);
