/* What every shard knows of every Application, whoever owns it. fleet/apps.h keeps these; others only read them. */
#pragma once

#include "base/map.h"
#include "health/health.h"
#include "model/app_view.h"
#include "model/trouble.h"

typedef struct {
    uint64_t repo;        /* source_repo_hash */
    const char *target;   /* its targetRevision */
    char *path;           /* clean; NULL for a source that only lends files to the others */
    const char *revision; /* at which the Application's claims were made, or at which it failed; NULL before any */
    uint64_t rendered;    /* revision_hash of the last at which it was seen to render */
    bool is_directory;    /* plain files, as opposed to a tool that may read anywhere */
} AppSource;

/* A shard has one for each Application of the whole fleet, so texts that many have in common are shared. */
typedef struct {
    char *key;      /* "namespace/name" */
    char *instance; /* its name in tracking marks */
    const char *project;
    const char *depends_on; /* the annotation flotilla/depends-on, or NULL */
    char *operation_owner;  /* see controller/operation_owner.h; NULL if its operation names none */
    uint64_t uid;           /* hash */
    uint64_t cluster;       /* server_hash of its destination */
    uint64_t version;       /* its resourceVersion */
    uint64_t edit_mark;     /* app_edit_mark */
    unsigned slot;
    HealthStatus health;
    SyncStatus sync;
    bool skipped, operating, deleted;
    bool failing;      /* it has been looked at and could not be rendered, or it is never looked at */
    bool stuck;        /* failing, and no commit can change that */
    bool sync_follows; /* its last sync was overtaken, and the next has yet to start */
    bool sync_failed;  /* the last whole sync of its present manifests did */
    Trouble trouble;
    uint32_t source_count, object_count;
    AppSource *sources;
    StrList children;     /* the keys of the Applications that it wants */
    bool children_differ; /* one of them is out of sync */
} App;

#define OPERATION_OWNER_INFO "Flotilla shard"
/* The value of that item of the Application's operation.info, or NULL. */
const char *app_operation_owner(const json_t *app);

/* Sets all but key, instance, uid and slot from a version of the Application. */
void app_summarize(App *summary, const json_t *app, uint64_t cluster);
/* Releases what app_summarize set. */
void app_drop(App *summary);

/* Whether a source follows that target of the repository. With directories, only a source in one of them counts. */
bool app_follows(const App *app, uint64_t repo, const char *target, const Map *directories);
bool targets_are_equal(const char *a, const char *b);

/* Of the normalised URL, the chart and the tag prefix. */
uint64_t source_repo_hash(const json_t *source);
/* 0 for an empty or NULL revision. */
uint64_t revision_hash(const char *revision);
uint64_t server_hash(const char *server);
/* A resourceVersion as a number, or 0. */
uint64_t resource_version_number(const char *text);
