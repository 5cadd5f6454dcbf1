/* The request bodies of kubectl's client-side apply. No input is changed; results are the caller's and may share
 * values with the inputs. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "diff/patch.h"
#include "diff/schema.h"

#define LAST_APPLIED_ANNOTATION "kubectl.kubernetes.io/last-applied-configuration"
#define FIELD_MANAGER "argocd-controller"

/* The object to POST: target with its last-applied annotation, byte for byte as kubectl writes it. The top level,
 * metadata and annotations are fresh maps that the caller may change. */
json_t *apply_creation(const json_t *target);

/* What live's last-applied annotation holds; NULL if it is absent or not a JSON object. */
json_t *apply_last_applied(const json_t *live);

/* The three-way patch that takes live to target. *out is NULL when there is nothing to send ("unchanged"). Otherwise
 * its top level and its "metadata" (always present) are fresh maps, so the caller may add a resourceVersion.
 * schema is that of target's apiVersion; NULL only when schema_is_wanted says so or the server has no such document. */
MUST_USE Error *apply_patch(const Schema *schema, const json_t *target, const json_t *live, PatchType *type,
                            json_t **out);

/* The manager that wrote live's last-applied annotation, or NULL. live needs its managedFields. */
const char *apply_client_side_manager(const json_t *live);

/* The JSON patch (PATCH_JSON) to send before a server-side apply, which hands the fields of the client-side manager
 * old_manager to FIELD_MANAGER. live needs its managedFields. The patch pins live's resourceVersion, so a stale one
 * gives a conflict. NULL when there is nothing to migrate. */
json_t *apply_migration_patch(const json_t *live, const char *old_manager);
