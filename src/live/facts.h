/* What the index needs from an object, skimmed from its text. Pure. */
#pragma once

#include "base/arena.h"
#include "model/tracking.h"

/* Kinds that are treated specially. */
typedef enum {
    ROLE_PLAIN,
    ROLE_POD,
    ROLE_NODE,
    ROLE_ENDPOINTS,
    ROLE_SECRET,
    ROLE_CLAIM,
    ROLE_STATEFUL_SET,
    ROLE_OPERATOR_VERSION,
    ROLE_API_DEFINITION,
} Role;
Role role_of(const char *group, const char *kind);
/* Whether the facts of every such object come from more than its metadata. */
bool role_needs_bodies(Role role);

/* Strings are never NULL. */
typedef struct {
    const char *group, *version, *kind, *name, *uid;
} OwnerFact;

typedef struct {
    int64_t cpu_millis, memory_bytes;
} Requests;

typedef struct {
    const char *ns, *name, *uid, *resource_version;
    bool deleting;
} Identity;

typedef struct {
    Identity id;
    const char *instance; /* "" if untracked */
    OwnerFact *owners;    /* real and inferred, but for a claim's StatefulSet */
    size_t owner_count;
    const char *claim_templates; /* a StatefulSet's, as a comma list */
    const char *node;            /* a Pod's */
    Requests requests;           /* of a Pod that has a node */
    bool finished;
    bool read_body; /* more than the metadata went into these, or would have */
} Facts;

Identity identity_skim(Arena *arena, Str metadata);
/* object may be empty. */
Facts facts_skim(Arena *arena, Role role, const Tracking *tracking, Str object, Str metadata);
/* What the scheduler sets aside for a Pod with this spec. */
Requests pod_requests(Str spec);
