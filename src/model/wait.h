/* Why an Application is not getting further. Log lines, `flotilla explain` and the dashboard are made from this. Pure.
 */
#pragma once

#include "base/doc.h"

typedef enum {
    WAIT_NONE,
    WAIT_CLUSTER_LIST, /* subject: the cluster */
    WAIT_REFS,         /* the repository */
    WAIT_SOURCE,       /* to be fetched and rendered */
    WAIT_TOOL,         /* Helm, Kustomize or Jsonnet */
    WAIT_PLUGIN,
    WAIT_REPO_SERVER,     /* a call timed out, and the render goes on there */
    WAIT_MEMORY,          /* how much its pass needs */
    WAIT_OPERATION_OWNER, /* the shard that began the operation */
    WAIT_RETRY,           /* what went wrong */
    WAIT_WINDOW,
    WAIT_HEALTH, /* an object, as "group/Kind/name"; so for the next three */
    WAIT_HOOK,
    WAIT_HOOK_DELETION,
    WAIT_DELETION,
    WAIT_SIBLING,      /* the Application that may want an object */
    WAIT_CONFIRMATION, /* what is to be deleted, and how to confirm it */
    WAIT_MANUAL_SYNC,  /* why no automated sync starts */
    WAIT_PAUSED,       /* who paused it, when and why */
    WAIT_ROLLED_BACK,  /* likewise */
    WAIT_DEPENDENCY,   /* the chain, from names and fixed words alone: "b, which depends on a, which is Degraded" */
    WAIT_DEPENDENT,    /* the Application that is to be deleted first */
} WaitKind;

/* subject is borrowed, and may be NULL. */
typedef struct {
    WaitKind kind;
    const char *subject;
    size_t others; /* further objects that are waited for */
} Wait;

/* The `waitingFor` of docs/cli.md. */
const char *wait_category(WaitKind kind);
/* Completes "waits for". Released with free(). */
char *wait_describe(Wait wait);

/* {"kind", "subject", "others"}, or NULL for WAIT_NONE; and back, with the subject borrowed. */
json_t *wait_to_json(Wait wait);
Wait wait_from_json(const json_t *value);

/* A Wait that owns its subject. Valid when zeroed. */
typedef struct {
    Wait wait;
    char *subject;
} KeptWait;
void kept_wait_set(KeptWait *kept, Wait wait);
void kept_wait_drop(KeptWait *kept);
