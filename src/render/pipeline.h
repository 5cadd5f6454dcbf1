/* The steps from a request to its manifests, shared by renderer.c and details.c. Those that can fail wait. */
#pragma once

#include "render/history.h"
#include "render/runs.h"

struct Renderer {
    ManifestSource source; /* first, so that either points to the other */
    RendererOptions options;
    Workspace *workspace;
    RenderCache *cache;
    Runs *runs;
    RenderHistory history;
};

RepoQuery repo_query_of(const RenderRequest *request);
/* ManifestSource.resolve. */
MUST_USE Error *pipeline_resolve(Renderer *renderer, const RenderRequest *request, char **revision);
MUST_USE Error *pipeline_open(Renderer *renderer, const RenderRequest *request, Snapshot **out);
/* Adds to a result what the request asks to know about its revision's signatures. No cache holds that. */
MUST_USE Error *pipeline_verify(Renderer *renderer, const RenderRequest *request, RenderResult *result);

/* Sets the plan's type. For a plugin, *plugin is its name, which lives as long as the plan. */
MUST_USE Error *pipeline_choose_type(Renderer *renderer, Plan *plan, const char **plugin);
/* Asks the plugins about the plan's source. name may be "" for any. *found is NULL if none takes it. */
MUST_USE Error *pipeline_discover(Renderer *renderer, Plan *plan, const char *name, const char **found);

/* Chooses the type, and has its planner fill in the plan. */
MUST_USE Error *pipeline_plan_source(Renderer *renderer, Plan *plan);

/* Seals the plan, and gets its output. */
MUST_USE Error *pipeline_execute_take(Renderer *renderer, Plan *plan, RunOutput *out);

/* All of the steps. */
MUST_USE Error *pipeline_render(Renderer *renderer, const RenderRequest *request, Snapshot *snapshot,
                                const char *revision, RenderResult **out);
