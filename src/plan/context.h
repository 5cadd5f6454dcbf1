/* What the steps of one plan share. Everything lives as long as the arena. */
#pragma once

#include "base/map.h"
#include "kube/client.h"
#include "model/project.h"
#include "model/settings.h"
#include "plan/working_copy.h"
#include "render/renderer.h"

/* Everything is borrowed. */
typedef struct {
    WorkingCopy *copy;
    Repos *repos;
    Renderer *renderer;
    const PluginProvider *plugins; /* may be NULL */
    const StrList *applications;   /* --applications */
    const char *argocd_namespace;
    const StrList *application_namespaces;
    const char *kube_version;
    const json_t *api_versions;
    int64_t max_prune;
    KubeClient *cluster; /* NULL without --live */
    void (*on_step)(void *user, const char *what);
    void *user;
} PlanInput;

/* The fleet at the base, or at the head. */
typedef struct {
    const char *commit;
    Snapshot *snapshot;
    json_t *files;      /* by path, the files that speak of Argo CD's objects: {"objects", "error", "template"} */
    Map places;         /* those files, and the directories above them */
    json_t *given;      /* array of the objects that come from no commit, and so are the same on both sides */
    Settings *settings; /* of argocd-cm */
    json_t *projects;   /* by name */
    json_t *sets;       /* ApplicationSets, by "namespace/name" */
    Map members;        /* of PlanMember by "namespace/name" */
    Map surveys;        /* of Survey, by all that one depends on */
    Map inputs;         /* the paths that possible parents read */
} Side;

typedef struct {
    Arena *arena;
    PlanInput in;
    Side base, head;
    json_t *secrets;           /* array of repository and cluster Secrets */
    json_t *clusters;          /* array, of model/cluster.h */
    json_t *live_applications; /* by "namespace/name"; NULL without --live */
    json_t *not_covered, *warnings;
} PlanContext;

/* What the plan cannot answer for. A name is listed once. */
void plan_not_covered(PlanContext *context, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* What a reviewer must not miss. docs/plan.md lists the types. */
void plan_warn(PlanContext *context, const char *type, const char *application, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* The cluster that an Application names. An unknown one has only the server or the name that was written. */
ProjectCluster plan_destination(PlanContext *context, const json_t *app);
/* The side's Project of that name with what it inherits, or NULL if it is not known. */
const json_t *plan_project(PlanContext *context, const Side *side, const char *name);

void side_drop(Side *side);
