/* The deletion policy: whether an object that an Application no longer wants may be deleted now, and if not, why.
 * Prunes and cascades both ask it. Pure. docs/deleting.md gives the rules in words. */
#pragma once

#include "base/doc.h"

/* Without --max-prune, a sync may lose this many objects whatever the size of the Application. */
enum { MASS_DELETION_FLOOR = 10 };
/* The values of --max-prune that are no count. */
enum { MAX_PRUNE_DEFAULT = -1, MAX_PRUNE_OFF = -2 };

typedef enum { BY_AUTOMATED_SYNC, BY_MANUAL_SYNC, BY_CASCADE } DeletionCause;

typedef enum {
    DELETION_GO,
    DELETION_KEEP,  /* it stays */
    DELETION_WAIT,  /* for something that should soon be known; other work goes on */
    DELETION_HOLD,  /* until a person confirms it or the reason ends; other work goes on */
    DELETION_BLOCK, /* until a person confirms it; other work waits too, as the user asked */
} DeletionAction;

typedef enum {
    REASON_NONE,
    /* To keep. */
    REASON_PRUNE_OFF,
    REASON_OPTION,     /* Prune=false or Delete=false */
    REASON_HELM_KEEP,  /* helm.sh/resource-policy: keep */
    REASON_NEVER_OURS, /* a CRD, the Application itself, or an object whose tracking mark was copied from another */
    REASON_WANTED,     /* subject: the Application */
    REASON_CONTENTS,   /* a Namespace or a CRD; subject: what in it must stay */
    REASON_HOOK_NEEDS, /* a PostDelete hook has yet to run */
    /* To wait. */
    REASON_CLUSTER_UNKNOWN, /* subject: why */
    REASON_SIBLING_BEHIND,  /* subject: the Application; so for the next two */
    /* To hold. */
    REASON_SIBLING_OVERDUE,
    REASON_SIBLING_BROKEN,
    REASON_EMPTY_SOURCE, /* subject: the source */
    REASON_MASS,
    /* To block. */
    REASON_CONFIRM_OPTION, /* Prune=confirm or Delete=confirm */
    REASON_MAX_PRUNE,
} DeletionReason;

typedef struct {
    DeletionReason reason;
    const char *subject; /* borrowed from the input */
} DeletionVerdict;
DeletionAction deletion_action(DeletionVerdict verdict);

/* What earlier passes noted about an object; see deletion_marks.h. */
typedef struct {
    int64_t listed_s; /* when it was first put on a list to confirm, or 0 */
    bool in_mass;     /* it is listed as part of a mass deletion */
    bool confirmed;
    bool due;       /* an automated sync has found it no part of a mass deletion, and has yet to delete it */
    bool postponed; /* an automated sync has ended without deleting it */
    bool spared;    /* a cascade has left it for the PostDelete hooks */
    bool suspected; /* it looked like part of a mass deletion, which first had to wait */
    size_t staying; /* how many objects stayed then, as the sync's own writes must not count */
} DeletionMarks;

/* A live object that the Application no longer wants. */
typedef struct {
    json_t *live;
    bool mark_is_copied;
    const char *wanted_by;       /* an Application that wants it, or NULL */
    const char *contents_wanted; /* for a Namespace or a CRD: what is wanted in it, or NULL */
    const char *unknown;         /* why the live state of its kind cannot be trusted, or NULL */
    bool hook_needs_it;
    size_t descendants; /* for a child Application, its objects at any depth */
    DeletionMarks marks;
    DeletionVerdict verdict; /* the answer */
} DeletionCandidate;
/* Whether deleting it is still to be decided. */
bool deletion_is_at_stake(const DeletionCandidate *c);

typedef struct {
    DeletionCause cause;
    const char *app_uid;
    bool prune;            /* the sync asks for it */
    const json_t *options; /* the sync's syncOptions; for a cascade, the sync policy's */
    bool approved;         /* a person approved deletions after the operation or the cascade began */
    int64_t max_prune;

    const char *empty_source; /* a source that has stopped rendering objects, or NULL */
    bool empty_source_is_plugin, allow_empty;

    DeletionVerdict siblings; /* REASON_NONE, or one of the three REASON_SIBLING_ */

    size_t staying;            /* live objects that are still wanted, child Applications with their descendants */
    const json_t *new_objects; /* array of the wanted objects that do not exist yet */
} DeletionFacts;

/* Sets the verdict of each candidate. They are judged together, as a mass deletion is a matter of all of them.
 * True if they make one as things stand, though a sibling may yet turn out to want them. */
bool deletion_decide(const DeletionFacts *facts, DeletionCandidate *candidates, size_t count);

/* Deleting a Namespace or a CRD deletes its contents too. The Namespace's name, the CRD's "group/Kind", or NULL for any
 * other object. Released with free(). */
char *deletion_container(const json_t *live);

/* A clause for people, such as "wanted by Application argocd/web". Released with free(). */
char *deletion_describe(DeletionVerdict verdict);
