/* Fetching and rendering, as `flotilla repo-server` and `flotilla up` configure them. */
#pragma once

#include "cli/flags.h"
#include "render/renderer.h"

typedef struct {
    const char *cache_dir, *memory_budget;
    int64_t cache_size, cache_expiration_ms, revision_expiration_ms;
    int64_t parallelism; /* --parallelismlimit, which the plugin provider needs as well */
    int64_t max_directory_size, max_chart_size, max_artifact_size, max_index_size;
    bool unlimited_chart_size, unlimited_artifact_size;
    StrList oci_layer_types;
    bool allow_oob_symlinks;
    StrList plugin_exclusions;
} RenderOptions;

/* As a group:  {"Rendering", render_flags, offsetof(Options, render)} */
extern const Flag render_flags[];

/* Valid when zeroed. */
typedef struct {
    Repos *repos;
    Renderer *renderer;
} Rendering;

/* Configures the memory budget. It comes before rendering_start, and before any plugin is loaded. */
MUST_USE Error *rendering_open_budget(const RenderOptions *options);

/* options and plugins, which may be NULL, are borrowed until the drop. inherit_env: see RendererOptions. */
MUST_USE Error *rendering_start(const RenderOptions *options, const PluginProvider *plugins, bool inherit_env,
                                Rendering *out);
/* After its callers' tasks have ended, and before the plugins are dropped. */
void rendering_drop(Rendering *rendering);
