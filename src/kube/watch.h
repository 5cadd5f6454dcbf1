/* The list-then-watch protocol alone, remembering no objects. kube/informer.h is the form that most callers want; this
 * one is for a caller with an index of its own, who works out from each list what has gone. */
#pragma once

#include "kube/client.h"

typedef enum {
    WATCH_LISTING, /* a list begins; an earlier one may never have ended */
    WATCH_ITEM,    /* text is an object of that list */
    WATCH_LISTED,  /* the list was complete */
    WATCH_OPEN,    /* the server has accepted the watch */
    WATCH_CHANGED, /* text is a new or changed object */
    WATCH_DELETED, /* text is its last state */
    WATCH_FAILED,  /* error says why; it will be tried again */
} WatchStep;

typedef struct {
    WatchStep step;
    Str text; /* with apiVersion and kind */
    Str metadata;
    Str resource_version; /* of the object, or for WATCH_LISTED of the list */
    const Error *error;
    /* Set if the server was asked for metadata alone, and text is then empty. A handler that makes it true for an item
     * or a change gets that object again, whole, and so all that follow. The first page of a list begins anew. */
    bool *needs_body;
} WatchEvent;

typedef struct {
    const char *api_version, *kind, *plural, *ns, *label_selector, *field_selector;
    /* Borrows the event and must not wait. It may drop the task that follows the collection. */
    void (*handle)(void *user, const WatchEvent *event);
    void *user;
    /* Asks for metadata alone until the handler needs a body, and again each time that a watch has run its course. */
    bool metadata_first;
    /* For a busy collection: changes are read in batches, and so may come a tenth of a second late. */
    bool batched;
} WatchSpec;

/* Follows the collection until the task is cancelled. spec is borrowed throughout. Waits. */
void kube_watch(KubeClient *client, const WatchSpec *spec);
/* One list: WATCH_LISTING, the items and WATCH_LISTED. Waits. */
MUST_USE Error *kube_watch_list(KubeClient *client, const WatchSpec *spec);
