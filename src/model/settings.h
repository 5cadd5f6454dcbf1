/* The ConfigMap argocd-cm, parsed. Immutable and reference-counted (loop thread only); every field is borrowed from
 * the Settings, is never NULL, and has been checked to have the shape that its comment gives. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/str.h"
#include "model/tracking.h"

typedef enum { RESPECT_RBAC_OFF, RESPECT_RBAC_NORMAL, RESPECT_RBAC_STRICT } RespectRbac;

typedef struct {
    /* Hashes of the keys that matter, to tell whether an edit of the ConfigMap changes anything. */
    uint64_t hash;       /* all of them */
    uint64_t index_hash; /* tracking, inclusions, exclusions, respectRBAC, customizations, custom labels */

    Tracking tracking;
    RespectRbac respect_rbac;
    bool impersonation_enabled;
    bool impersonation_enforced; /* a sync without a matching service account fails */
    bool in_cluster_enabled;
    bool ignore_aggregated_roles;
    bool ignore_resource_updates;

    /* Arrays of strings. */
    const json_t *custom_labels;
    const json_t *allowed_node_labels;
    const json_t *masked_annotations;
    const json_t *include_event_labels; /* globs */
    const json_t *exclude_event_labels; /* globs */

    /* As in a ManifestRequest. */
    const json_t *enabled_source_types; /* {"Kustomize": true, "Helm": true, "Directory": true, "Plugin": true} */
    const json_t *kustomize_options;    /* {"buildOptions": "", "versions": [{"name", "path", "buildOptions"}]} */
    const json_t *helm_options;         /* {"valuesFileSchemes": ["https", "http"]} */

    const json_t *global_projects; /* [{"projectName", "labelSelector": {"matchLabels", "matchExpressions"}}] */

    const json_t *exclusions, *inclusions; /* [{"apiGroups", "kinds", "clusters"}]; see settings_excludes */

    /* Both in the shape of an Application's spec.ignoreDifferences, with the rules that Argo CD implies (/status). */
    const json_t *ignore_differences;
    const json_t *ignore_updates;
    const json_t *known_type_fields; /* {"group/Kind": [{"field", "type"}]} */
    const json_t *health_scripts;    /* {"group/Kind" or a glob: {"script": "...", "useOpenLibs": false}} */

    /* The keys that held repositories until Argo CD 2.14, for model/leftovers.h: {key: its list, empty if malformed} */
    const json_t *old_repository_keys;
} Settings;

/* data is the ConfigMap's "data" map; NULL gives the defaults and cannot fail. The error names the malformed key. */
MUST_USE Error *settings_parse(const json_t *data, Settings **out);
Settings *settings_default(void);
Settings *settings_ref(const Settings *settings);
void settings_drop(Settings **settings);

/* Whether a kind is neither watched nor managed in the cluster with this server URL. */
bool settings_excludes(const Settings *settings, const char *group, const char *kind, const char *server);
