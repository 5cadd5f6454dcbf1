/* What an AppProject permits. Pure. A project is a jansson value in the CRD's shape; pass the result of
 * project_effective to everything else. A rule that cannot be evaluated (a bad pattern in a deny rule) denies. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

/* The resolved destination cluster. No member is NULL; absent is "". */
typedef struct {
    const char *server;
    const char *name;
    const char *project; /* the cluster Secret's `project` */
} ProjectCluster;

/* What a project takes from outside its own spec. Any member may be NULL. */
typedef struct {
    const json_t *repositories; /* [{"url", "project"}]: repository Secrets; those of other projects are skipped */
    const json_t *clusters;     /* [{"server", "project", "namespaces": [...]}]: cluster Secrets, likewise */
    const json_t *globals;      /* argocd-cm's globalProjects: [{"projectName", "labelSelector"}] */
    json_t *(*find)(void *user, const char *name); /* a new reference to the named AppProject, or NULL */
    void *user;
} ProjectScope;

/* The project with its scoped repositories and clusters and its global projects' rules added. The result may share
 * structure with `project`: read it only. Fails if a global project that applies is missing or its selector is bad,
 * as the restrictions it would add are unknown. */
MUST_USE Error *project_effective(const json_t *project, const ProjectScope *scope, json_t **out);

bool project_permits_source(const json_t *project, const char *repo_url);
bool project_permits_destination(const json_t *project, const ProjectCluster *cluster, const char *ns);
bool project_permits_kind(const json_t *project, const char *group, const char *kind, const char *name,
                          bool namespaced);
/* Kind and destination together, for a live object; ns is "" for a cluster-scoped one. */
bool project_permits_object(const json_t *project, const ProjectCluster *cluster, const char *group, const char *kind,
                            const char *ns, const char *name);
bool project_permits_app_namespace(const json_t *project, const char *app_ns, const char *controller_ns);

/* The messages of the InvalidSpecError conditions that the Application earns, as a new array of strings: incomplete
 * or forbidden sources, and a forbidden destination. With a NULL cluster the destination is not judged. */
json_t *project_check_app(const json_t *project, const json_t *app, const ProjectCluster *cluster);

/* The user to impersonate, "system:serviceaccount:NS:NAME", from destinationServiceAccounts. The caller frees *out.
 * If no entry matches, that is an error when `enforced`; else *out is NULL, and the controller acts as itself. */
MUST_USE Error *project_impersonated_user(const json_t *project, const json_t *app, const char *server, bool enforced,
                                          char **out);

bool project_tracks_orphans(const json_t *project);
bool project_warns_of_orphans(const json_t *project);
/* Whether the object is one that every namespace has, or is on the project's orphanedResources.ignore list. */
bool project_ignores_orphan(const json_t *project, const char *group, const char *kind, const char *ns,
                            const char *name);

/* Whether it may want a signature on some source; model/integrity.h says on which. */
bool project_requires_signature(const json_t *project);
