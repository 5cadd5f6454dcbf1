/* All Applications and their shards, as `flotilla status` and `flotilla shards` see them through Kubernetes. */
#pragma once

#include "cli/flags.h"
#include "kube/informer.h"
#include "shard/roster.h"

typedef struct {
    const char *output; /* each command has its own flag for this */
    bool watch;
    StrList application_namespaces;
    KubeOverrides kube;
} AppListOptions;

/* For an AppListOptions, beside kube_flags for its member. */
extern const Flag app_list_flags[];

typedef struct {
    const AppListOptions *options;
    KubeClient *client;
    const char *ns;
    KubeInformer *informer;
    json_t *summaries; /* by "namespace/name" */
    Roster roster;
    Error *roster_error; /* the Leases could not be read, so no Application has a shard */
} AppList;

/* applications is an array, sorted by name, of {"name": "namespace/name", "project", "sync", "health", "revision",
 * "resources": their count, "automated": bool}, with "shard", "operation", "deleting", "error" and "hold" where they
 * apply. */
typedef Error *AppListWriter(void *user, const AppList *list, const json_t *applications, Buf *out);
/* Lists them and prints what write makes of that: once, or with --watch at each change. Waits. */
MUST_USE Error *app_list_report(const AppListOptions *options, AppListWriter *write, void *user);

/* Leases that are forbidden or damaged are no failure: they set *unreadable, and leave *out alone. Waits. */
MUST_USE Error *app_list_read_roster(KubeClient *client, Roster *out, Error **unreadable);

/* A new object with what -o json shows of a hold; NULL stays NULL. */
json_t *hold_for_output(const json_t *hold);

/* Adds the cure to a failed request for Applications. Consumes err; NULL stays NULL. */
MUST_USE Error *app_list_explain(const KubeClient *client, Error *err);
