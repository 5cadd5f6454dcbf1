/* For the files of this module: a Differ's options, and the form in which it compares objects. Places are edited by
 * copying, as in diff/value.h. */
#pragma once

#include "diff/diff.h"

struct Differ {
    Settings *settings;
    DiffLookups lookups;
    json_t *rules;
    uint64_t hash;
    bool server_side_diff, server_side_apply, include_webhooks;
    Error *exhausted; /* a jq program passed a limit, which is not worth waiting for again on each object */
};

bool differ_applies_server_side(const Differ *differ, const json_t *target);

/* *out stays NULL for an apiVersion that needs none. */
MUST_USE Error *differ_schema(const Differ *differ, const char *api_version, Schema **out);

/* Takes out of both what the trusted managers have changed. */
void differ_ignore_managers(const Differ *differ, json_t **target, json_t **live);

/* Respells *object, which may be NULL, and takes out the ignored fields. Rules are chosen by subject, as last-applied
 * may lack a namespace and a rule may remove a name. */
MUST_USE Error *differ_normalize(Differ *differ, const json_t *subject, json_t **object);

/* The three inputs of a comparison, normalized. original is NULL if there is no record of one. */
typedef struct {
    json_t *original, *target, *live;
} Sides;
void sides_drop(Sides *sides);

MUST_USE Error *sides_prepare(Differ *differ, const json_t *original, const json_t *target, const json_t *live,
                              Sides *out);
/* The part of that which needs a schema. */
MUST_USE Error *sides_respell(const Differ *differ, const json_t *subject, const SchemaNode *type, Sides *sides);
