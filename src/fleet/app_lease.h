/* A Lease that belongs to one Application, and holds a JSON object in an annotation. Records and holds are such. */
#pragma once

#include "kube/client.h"

/* On each of them, so that one watch brings them all. */
#define APP_LEASE_LABEL "flotilla/record"
#define APP_LEASE_APPLICATION "flotilla/application"
enum { APP_LEASE_FORMAT = 1 };

/* role is the value of the label. */
json_t *app_lease_new(const char *name, const json_t *app, const char *role, const char *annotation,
                      const json_t *content);

typedef struct {
    const char *ns, *name;
    const char *version; /* that is to be replaced; NULL if there is no such Lease yet */
    json_t *lease;       /* NULL deletes it */
    KubeGuard *guard;
    void *guard_user;
} AppLeaseWrite;

/* *out is the Lease as it is now, and stays NULL after a deletion. ERR_CONFLICT if it has another version, and
 * ERR_NOT_FOUND if the one to be changed has gone. Waits. */
MUST_USE Error *app_lease_write(KubeClient *client, const AppLeaseWrite *write, json_t **out);
