/* One pass over one Application: a task that rereads it, does what can be done now, and records that.
 *
 * Changes to the Application are staged by editing pass->app. They are stored by pass_commit, and when the pass ends
 * without an error, so a step commits only what must be durable before it acts. A pass that fails drops what is staged
 * and is tried again with a backoff. ERR_CANCELLED also means "postponed": return it as it is. */
#pragma once

#include "apply/writer.h"
#include "compare/compare.h"
#include "controller/options.h"
#include "diff/schema.h"
#include "live/live.h"
#include "model/project.h"

typedef struct Controller Controller;
typedef struct AppEntry AppEntry;
typedef struct ClusterView ClusterView;

typedef struct {
    Arena arena; /* dies with the pass */
    Controller *controller;
    AppEntry *entry;
    const ControllerOptions *options;
    const Settings *settings;
    const char *key;      /* "namespace/name", for log_app */
    const char *instance; /* the name in tracking marks */
    unsigned slot;

    json_t *app; /* with the staged changes; the same object throughout, whose spec and status a commit leaves alone */
    json_t *stored; /* as the server has it; read only, and replaced by each commit */
    json_t *events; /* staged too */

    /* What the spec refers to. Each is NULL if that failed, and then `invalid` says why. */
    const json_t *project; /* effective */
    ClusterView *view;
    Live *live; /* not ready until pass_await_cluster succeeds; live_client(live) talks to the destination */
    ProjectCluster cluster;
    bool cluster_unknown; /* the destination names no cluster, as opposed to one that cannot be used now */
    json_t *problems;     /* the conditions that the spec earns */
    const char *invalid;  /* the first InvalidSpecError or UnknownError that the spec earns, or NULL */

    int64_t *not_before_ms;        /* for the operation: survives between passes in this process, and starts at 0 */
    bool operated;                 /* an operation took a step in this pass */
    bool gone;                     /* a commit removed the last finalizer */
    const json_t *ended_operation; /* its last state, until that is stored */
    bool commit_failed, tree_changed, is_calm;
    bool siblings_checked; /* pass_check_claim has looked for a laggard */
    const char *laggard;
} Pass;

/* Sets pass->app, fetching the Application if it is not kept. Waits. */
MUST_USE Error *pass_load(Pass *pass);
/* Sets pass->stored. Call it before anything is staged. */
void pass_begin_edits(Pass *pass);
/* Stores what is staged, by compare-and-swap, and then sends the staged events. No request if nothing differs. It
 * survives another writer's change to the metadata or spec; ERR_CONFLICT if the status or operation changed. Waits. */
MUST_USE Error *pass_commit(Pass *pass);
/* The same for a merge patch, as the last act of a pass. It stores nothing that is staged. */
MUST_USE Error *pass_commit_patch(Pass *pass, json_t *patch);

/* A KubeGuard whose user is the Pass. Every write carries it. */
MUST_USE Error *pass_may_write(void *pass);

/* NULL once the destination's live state is ready. Postpones the pass while it is being listed, and fails with
 * ERR_UNAVAILABLE while the cluster is unreachable. pass->view must be set. */
MUST_USE Error *pass_await_cluster(Pass *pass);

typedef enum {
    COMPARE_OPERATION, /* at the given sources and revisions; one that is not a commit or version is resolved anew */
    COMPARE_REFRESH,   /* the spec's sources, at the latest revisions known */
    COMPARE_LIVE_ONLY, /* no render and no diff: every tracked root is a resource without a target */
} CompareMode;

typedef struct {
    CompareMode mode;
    const json_t *sources;         /* array; NULL: the spec's */
    const json_t *revisions;       /* array, parallel to sources; an absent or empty one is the targetRevision */
    const json_t *local_manifests; /* array of strings; if not empty, used in place of a render */
} CompareRequest;

/* Renders and compares. Needs pass->project and pass->view. Waits. */
MUST_USE Error *compare_app(Pass *pass, const CompareRequest *request, Comparison **out);
/* Finds the service account to act as, if argocd-cm asks for impersonation. Does not wait. */
MUST_USE Error *writer_open(Pass *pass, Writer *out);

typedef enum {
    CLAIM_NONE,    /* free to prune */
    CLAIM_PENDING, /* Applications of the same repository have yet to say: a pass follows when they have, or in time */
    CLAIM_TAKEN,   /* another Application wants the object */
} ClaimVerdict;
/* Ask just before pruning. *who is the "namespace/name" of that other Application, and lives in the arena. */
ClaimVerdict pass_check_claim(Pass *pass, LiveKey key, const char **who);

/* Asks for another pass after the delay at the latest. While there is an operation or a deletion, one also follows
 * any change to the Application, its live objects or its Project. */
void pass_again_in(Pass *pass, int64_t delay_ms);
/* Stages an Event on the Application. */
void pass_event(Pass *pass, const char *reason, bool warning, const char *format, ...) PRINTF_LIKE(4, 5);

/* Takes the next step of pass->app's .operation, starting it if need be. It removes .operation when it has ended; the
 * caller then counts it in the metrics, and refreshes. Waits. */
MUST_USE Error *operation_step(Pass *pass);
/* Takes the next step of deleting an Application that has no .operation. Waits. */
MUST_USE Error *deletion_step(Pass *pass);
/* Stages the finalizers that delete hooks among these hook targets need, and no others. Not once deletion has begun. */
void deletion_stage_finalizers(Pass *pass, const json_t *hooks);
