/* The order of the steps of a pass. Pure: reconcile.c takes the steps. */
#pragma once

#include <stdbool.h>

/* What a pass has been asked to do. */
typedef enum {
    WANT_TREE = 1 << 0,    /* something below a managed object changed */
    WANT_COMPARE = 1 << 1, /* compare, and take the next step of an operation or deletion */
    WANT_POLL = 1 << 2,    /* the same, and move reconciledAt */
    WANT_PROBE = 1 << 3,   /* the repository moved: see whether that changes the manifests */
    WANT_OBJECTS = 1 << 4, /* some managed objects were updated: see whether that changes the status */
} Want;

typedef enum {
    PASS_BEGIN,
    PASS_PROBE,   /* get the latest manifests, and see whether they are those that were last compared */
    PASS_YIELD,   /* they are: go to the back of the queue, as others may have real work to do for this commit */
    PASS_CONFIRM, /* they are, and nothing else has changed: show the new time and revision */
    PASS_TREE,    /* rebuild the resource tree alone */
    PASS_OPERATE, /* take the sync operation as far as it can go now */
    PASS_DELETE,  /* the same for the Application's deletion */
    PASS_REFRESH, /* compare, and decide on an automated sync */
    PASS_STORE,
    PASS_END,
} PassStep;

/* As they are after the last step. */
typedef struct {
    unsigned wanted;
    bool comparable;   /* its spec is valid and its cluster has been listed */
    bool known_synced; /* and the live state is complete */
    bool same_manifests;
    bool may_yield;
    bool has_operation, deleted, gone;
    bool sync_started; /* the refresh has just staged the first operation of this pass */
} PassFacts;

PassStep pass_order_next(PassStep last, const PassFacts *facts);
