/* What argocd-server asks of a repo-server besides manifests. Answers are JSON with the field names
 * of the protocol's messages. Every function waits. */
#pragma once

#include "render/source.h"

typedef struct Renderer Renderer;

/* GetAppDetails. Reads the request's repo, source, repos, kustomize_options, helm_options, app_name,
 * enabled_source_types, ref_sources, no_cache and fresh_since_ms. *out is {"type": T} and one of
 *   "helm": {"valueFiles": [], "parameters": [{"name", "value"}], "values", "fileParameters": [{"name", "path"}]}
 *   "kustomize": {"images": []}
 *   "plugin": {"parametersAnnouncement": []} */
MUST_USE Error *renderer_app_details(Renderer *renderer, const RenderRequest *request, json_t **out);

/* ListApps. Reads repo, revision and enabled_source_types. *out is {"directory": "Helm", ...}. */
MUST_USE Error *renderer_list_apps(Renderer *renderer, const RenderRequest *request, json_t **out);

/* GenerateManifestWithFiles and `flotilla render`: renders the source's path below the local
 * directory root, which stands for the checkout and is never written to. Nothing is cached. The
 * result's revision is the request's. */
MUST_USE Error *renderer_generate_local(Renderer *renderer, const RenderRequest *request, const char *root,
                                        RenderResult **out);

/* The code of the ERR_DENIED that says that a source refers to a path above the root. */
enum { RENDER_OUTSIDE_ROOT = 1000 };
