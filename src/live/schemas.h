/* The OpenAPI schemas of one cluster, fetched when first needed and kept until the server's version changes.
 * Thread: the loop's only. */
#pragma once

#include "diff/schema.h"
#include "kube/client.h"

typedef struct Schemas Schemas;

/* The client is referenced. Makes no request. */
Schemas *schemas_new(KubeClient *client);
void schemas_drop(Schemas **handle);

/* A new reference to the schema of that apiVersion, or NULL if it has no built-in kinds. A schema that cannot be had
 * is an ERR_UNAVAILABLE, and is asked for again by a later call. Waits. */
MUST_USE Error *schemas_get(Schemas *schemas, const char *api_version, Schema **out);
