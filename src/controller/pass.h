/* One pass over one Application: a task that rereads it, does what can be done now, and records that.
 *
 * Changes are staged by editing pass->app and pass->record, and status.h stores them. A pass that fails drops what is
 * staged, and is tried again with a backoff. */
#pragma once

#include "apply/writer.h"
#include "controller/owned.h"
#include "model/project.h"

typedef struct {
    Arena arena; /* dies with the pass */
    Owned *owned;
    const Services *services;
    const ControllerOptions *options;
    const Settings *settings;
    const char *key;      /* "namespace/name", for log_app */
    const char *instance; /* the name in tracking marks */

    json_t *app; /* with the staged changes; the same object throughout, whose spec and status a store leaves alone */
    json_t *stored;                 /* as the server has it; read only, and replaced by each store */
    json_t *record, *stored_record; /* likewise, of fleet/records.h */
    json_t *events;                 /* staged too */

    /* What the spec refers to. Each is NULL if that failed, and then `invalid` says why. */
    const json_t *project; /* effective */
    Cluster *cluster;
    Live *live; /* not to be read before pass_await_cluster has succeeded */
    ProjectCluster destination;
    bool cluster_unknown; /* the destination names no cluster, as opposed to one that cannot be used now */
    json_t *problems;     /* the conditions that the spec earns */
    const char *invalid;  /* the first InvalidSpecError or UnknownError among them, or NULL */

    Wait outlook;                  /* what the Application will be waiting for when the pass is done */
    const json_t *ended_operation; /* its last state, until that is stored */
    bool may_render;               /* nothing is staged that a long wait, or its interruption, could lose */
    uint64_t compared;             /* staged for Renders.compared */
    bool tree_changed, found_synced;
    bool store_failed;
    bool gone; /* a store removed the last finalizer */
} Pass;

typedef enum {
    PASS_DONE,
    PASS_WAIT,  /* it needs something that is on its way, and whoever brings that wakes the Application */
    PASS_RETRY, /* it failed, or its task was cancelled */
} PassOutcome;

typedef struct {
    PassOutcome outcome;
    Wait reason;  /* for PASS_WAIT; its subject lives as long as the pass */
    Error *error; /* for PASS_RETRY; owned */
} PassResult;

/* PASS_DONE for NULL. */
MUST_USE PassResult pass_result(Error *err);
MUST_USE PassResult pass_wait(WaitKind kind, const char *subject);
/* As TRY, for the functions that return a PassResult. */
#define PASS_TRY(call)                    \
    do {                                  \
        PassResult result_ = (call);      \
        if (result_.outcome != PASS_DONE) \
            return result_;               \
    } while (0)

Pass pass_new(Owned *owned);
void pass_drop(Pass *pass);

/* A KubeGuard whose user is the Pass. Every write carries it. */
MUST_USE Error *pass_may_write(void *pass);
/* Whether any shard has an Application of that instance name. The user is the Pass. */
bool pass_application_exists(void *pass, const char *instance);
/* Done once the destination's live state can be read. Waits while it is being listed, and fails with ERR_UNAVAILABLE
 * while the cluster is unreachable. pass->cluster must be set. */
MUST_USE PassResult pass_await_cluster(Pass *pass);
/* Finds the service account to act as, if argocd-cm asks for impersonation. Does not wait. */
MUST_USE Error *pass_writer(Pass *pass, Writer *out);

/* Asks for another pass after the delay at the latest. While there is an operation or a deletion, one also follows
 * any change to the Application, its live objects or its Project. */
void pass_again_in(Pass *pass, int64_t delay_ms);
/* Sets the outlook, unless an earlier step has. The subject is copied. */
void pass_expect(Pass *pass, Wait wait);
/* Stages an Event on the Application. */
void pass_event(Pass *pass, const char *reason, bool warning, const char *format, ...) PRINTF_LIKE(4, 5);
