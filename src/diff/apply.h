/* What an apply goes by, and what it makes of an object. No input is changed; results are the caller's and may share
 * values with the inputs. */
#pragma once

#include <jansson.h>

#include "diff/schema.h"

#define LAST_APPLIED_ANNOTATION "kubectl.kubernetes.io/last-applied-configuration"
#define FIELD_MANAGER "argocd-controller"

/* The object to POST: target with its last-applied annotation, byte for byte as kubectl writes it. The top level,
 * metadata and annotations are fresh maps that the caller may change. */
json_t *apply_creation(const json_t *target);

/* What live's last-applied annotation holds; NULL if it is absent or not a JSON object. */
json_t *apply_last_applied(const json_t *live);

/* The record of what Git last said of an object, which tells a field that has left Git from one that others added. */
typedef struct {
    json_t *object;    /* NULL if there is no record */
    bool has_defaults; /* it was read off the fields that a create or replace owns, the server's defaults among them */
    bool server_side;  /* it is just what the server will go by in a server-side apply */
} Original;

/* From the last-applied annotation, or else from live's managedFields, which come first for a server-side apply. */
Original apply_original(const json_t *live, bool server_side);
void original_drop(Original *original);

/* What a replace leaves of live: target, and what the server keeps for itself. */
json_t *apply_replacement(const json_t *target, const json_t *live);

/* live as it must be before a server-side apply, so that a field which leaves the manifest leaves the object. Its
 * managedFields give that apply the fields of our other writes, of whoever wrote last-applied, as in kubectl, and of
 * old_manager, which may be NULL. live needs its managedFields. */
json_t *apply_migrated(const json_t *live, const char *old_manager);

/* Whether a server-side apply that removed all members of a map has lost the map too, though target has it. The server
 * then stores a null or nothing, and a second apply mends that. */
bool apply_lost_a_map(const json_t *target, const json_t *before, const json_t *after);

/* As apply_migrated, for the defaults of a choice that target no longer makes, such as rollingUpdate when the strategy
 * becomes Recreate. Nobody owns them, so the server keeps them and then refuses the mixture. */
json_t *apply_claim_old_choices(const SchemaNode *type, const json_t *target, const json_t *live);
