/* Argo CD's Application, as a jansson value in the CRD's shape. Pure. */
#pragma once

#include "base/doc.h"

#define APP_API_VERSION "argoproj.io/v1alpha1"
#define REFRESH_ANNOTATION "argocd.argoproj.io/refresh"
#define GENERATE_PATHS_ANNOTATION "argocd.argoproj.io/manifest-generate-paths"
#define COMPARE_OPTIONS_ANNOTATION "argocd.argoproj.io/compare-options"
#define SKIP_RECONCILE_ANNOTATION "argocd.argoproj.io/skip-reconcile"
#define HOOK_FINALIZER "argocd.argoproj.io/hook-finalizer"

/* "name" in the controller's namespace, else "namespace_name". Released with free(). */
char *app_instance_name(const char *ns, const char *name, const char *controller_ns);
/* "default" if the spec names none. */
const char *app_project(const json_t *app);
/* What is hashed to a slot under --shard-by application, project or cluster. Released with free(). */
char *app_shard_key(const json_t *app, const char *mode);

bool app_has_multiple_sources(const json_t *app);
/* A new array of the spec's sources, which it shares with app. */
json_t *app_sources(const json_t *app);
/* A new array from a holder's "sources" or "source", or from its "revisions" or "revision". */
json_t *app_one_or_many(const json_t *holder, const char *one, const char *many);

bool app_is_deleted(const json_t *app);
/* Whether an object's annotations, as given, ask for it to be left alone. */
bool annotations_skip_reconcile(const json_t *annotations);
/* Whether status.sync.comparedTo has the spec's sources; or the rest of the spec that a comparison reads. */
bool app_compared_sources(const json_t *app);
bool app_compared_destination(const json_t *app);
/* Whether managedNamespaceMetadata differs from what the last sync applied. */
bool app_namespace_metadata_changed(const json_t *app);
/* Fills in the default project, and removes blocks that say nothing. */
void app_normalize_spec(json_t *app);

void condition_add(json_t *conditions, const char *type, const char *format, ...) PRINTF_LIKE(3, 4);
/* The message of the first condition of that type, or NULL. */
const char *condition_find(const json_t *conditions, const char *type);
/* Replaces the Application's conditions of the types in a comma-separated list with those given, which may be NULL.
 * One whose message is unchanged keeps its time. */
void app_set_conditions(json_t *app, const char *types, const json_t *conditions, int64_t now_s);
/* The same for one condition; a NULL message clears the type. */
void app_set_condition(json_t *app, const char *type, const char *message, int64_t now_s);

bool app_has_finalizer(const json_t *object, const char *finalizer);
void app_set_finalizer(json_t *object, const char *finalizer, bool present);

/* Whether a controller in `own`, with these --application-namespaces, serves the Applications of ns. */
bool app_namespace_is_served(const StrList *patterns, const char *own, const char *ns);
