/* What the controller's files share. */
#pragma once

#include <sys/queue.h>

#include "base/doc.h"
#include "base/map.h"
#include "controller/controller.h"
#include "controller/pass.h"
#include "health/health.h"
#include "io/loop.h"
#include "io/task.h"
#include "kube/informer.h"

typedef struct Claim Claim;
typedef struct Rendered Rendered;

/* What the next pass has been asked to do. */
typedef enum {
    WANT_TREE = 1 << 0,    /* something below a managed object changed */
    WANT_COMPARE = 1 << 1, /* compare, and take the next step of an operation or deletion */
    WANT_POLL = 1 << 2,    /* the same, and move reconciledAt */
    WANT_PROBE = 1 << 3,   /* the repository moved: see whether that changes the manifests */
} Want;

/* Queues, most urgent first. */
typedef enum {
    LANE_URGENT, /* drift, operations and deletions */
    LANE_PROBE,
    LANE_NORMAL,
    LANE_BACKGROUND, /* only to show a new revision that changed nothing */
    LANE_NONE,
} Lane;

/* One source of an Application, and the revision at which its claims were made. */
typedef struct {
    uint64_t repo;     /* hash of the normalised URL and the chart */
    uint64_t revision; /* hash; 0 if none */
    char *target;      /* its targetRevision */
    char *path;        /* clean */
} SourceMark;

/* For people: the last render that ran or, if this shard has seen none, the last that came from the cache. */
typedef struct {
    char *reason; /* NULL if there was neither */
    int64_t at_s, took_ms;
    SourceType type;
    bool cached;
} RenderNote;

/* What is kept only while this shard owns the Application. */
typedef struct {
    char *text; /* the Application without managedFields; NULL until a pass has fetched it */
    Task *task; /* the pass under way */
    unsigned task_slot;
    unsigned wanted, wanted_later;
    Lane lane, next_lane; /* where it is queued; and where it will be when the pass has ended */
    Lane task_lane;       /* where its pass came from */
    TAILQ_ENTRY(AppEntry) link;
    Timer *timer;
    int64_t poll_at_ms, later_at_ms, hard_at_ms, not_before_ms;
    unsigned failures;

    /* Refs must have been resolved after fresh_since_ms. They were after resolved_since_ms. */
    int64_t fresh_since_ms, resolved_since_ms;
    int64_t outage_since_ms, request_since_ms, timeouts_since_ms, render_since_ms, claims_since_ms;
    bool holds_worker, committing, hard_refresh_begun;
    bool acting;              /* its pass is writing to the cluster */
    char *deferred;           /* a watch event that came during a commit, and may be its echo */
    uint64_t written_version; /* of our last commit, until the watch has caught up with it */

    Rendered *latest, *pinned; /* manifests at the latest revision, and at that of the operation */
    uint64_t compared_content; /* of the manifests that the status is about */
    uint64_t calm;             /* the mark at which it was left calm; see calm.h */
    DryRuns dry_runs;
    uint64_t published; /* fingerprint of what Redis and status.summary were made from */
    char *orphan_ns;    /* where its Project has it look for orphans */
    int64_t orphans;
    char *waiting;    /* for people: what the last pass left it waiting for */
    char *difference; /* shadow mode: how our verdict differs from Argo CD's */
    bool difference_confirmed;
    RenderNote render;
} AppWork;

/* Every shard has one of these for every Application. */
struct AppEntry {
    Controller *controller;
    char *key, *instance, *project;
    char *holder;     /* the shard that its operation names, if any */
    uint64_t uid;     /* hash */
    uint64_t cluster; /* hash of the destination's server */
    uint64_t version; /* its resourceVersion */
    uint64_t mark;    /* calm_mark of its latest version */
    uint64_t rival_write;
    int64_t weight;
    unsigned slot;
    HealthStatus health;
    const char *sync; /* a constant */
    bool skipped, operating, deleted;
    bool undecidable; /* its status will not reach any revision until a person fixes it */
    SourceMark *sources;
    Claim *claims;
    uint32_t source_count, claim_count;
    AppWork *work; /* NULL unless owned */
};

typedef struct {
    KubeInformer *informers[3];
    Settings *settings;
    Error *settings_error;          /* of the present argocd-cm, which `settings` then predates */
    Map secrets, projects;          /* by name */
    Map effective;                  /* Projects with what they inherit, made on demand */
    json_t *secret_list, *clusters; /* likewise */
    Map touched_projects;
    bool touched_all;
    Timer *timer;
    uint64_t generation;
} Config;

typedef struct {
    TAILQ_HEAD(, AppEntry) lanes[LANE_NONE];
    size_t lengths[LANE_NONE];
    size_t busy, probing; /* passes that hold a worker; and those of them from LANE_PROBE */
    int64_t quiet_at_ms, background_since_ms, parked_at_ms;
    uint16_t running[SLOT_COUNT];
    SlotSet draining;
    Timer *timer;
} Queue;

typedef struct {
    Claim **buckets;
    size_t size, count;
} ClaimIndex;

struct Controller {
    const ControllerOptions *options;
    const KubeConfig *kube;
    const char *ns;
    KubeClient *client;
    ManifestSource *source;
    bool source_is_remote, started;
    AppCache *cache;
    Shard *shard;

    Config config;
    KubeInformer *app_informer;
    Map apps;      /* AppEntry by "namespace/name" */
    Map instances; /* those owned, by instance name */
    Queue queue;
    ClaimIndex claims;
    Map tracks;   /* Track by repository, credentials and revision */
    Map clusters; /* ClusterView by server */
    Map orphan_namespaces;
    Timer *orphan_timer, *rival_timer, *tick;
    char *rival; /* why we stand still, while Argo CD's controller is at work */
    TaskGroup chores;
    json_t *event_backlog;
    size_t event_senders;
    bool tidying;
    int64_t renders_run, renders_cached; /* of those whose source said which */
    LIST_HEAD(, Preview) previews;       /* somebody waits for each */
};
