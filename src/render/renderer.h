/* Turns sources into manifests in this process, behind a cache that is keyed by content.
 * Thread: I/O. Equal requests share one render, which runs on if its callers are cancelled. */
#pragma once

#include "plugin/provider.h"
#include "render/source.h"
#include "repo/repos.h"

typedef struct {
    Repos *repos;                  /* borrowed; NULL if only local directories are rendered */
    const PluginProvider *plugins; /* borrowed; NULL if there are none */

    const char *cache_dir;       /* we keep to its "manifests" and "work"; NULL: no cache, and work in $TMPDIR */
    int64_t cache_size;          /* --cache-size, in bytes; 0 keeps nothing */
    int64_t cache_expiration_ms; /* --repo-cache-expiration: of renders that read more than repositories; 0: never */

    /* --parallelismlimit: tools at once; 0: as many as the container has cores. Plugins are bounded by their provider.
     */
    int64_t parallelism;
    int64_t exec_timeout_ms;    /* of each run of a tool */
    int64_t max_directory_size; /* --max-combined-directory-manifests-size; 0: no limit */
    bool allow_oob_symlinks;    /* --allow-oob-symlinks: such a link fails only the sources that reach it */
    bool inherit_env;           /* tools get all of our environment; for a process that holds no cluster credentials */
    const StrList *plugin_exclusions; /* --plugin-tar-exclude; borrowed; may be NULL */
    const char *working_tree; /* whose Git history a plugin gets with a local directory; borrowed; may be NULL */
} RendererOptions;

/* Argo CD's defaults, as changed by ARGOCD_EXEC_TIMEOUT, and a cache of 1 GiB. */
RendererOptions renderer_default_options(void);

typedef struct Renderer Renderer;
/* The options are copied. Also clears away what a killed predecessor left. */
MUST_USE Error *renderer_new(const RendererOptions *options, Renderer **out);
/* After its callers' tasks have ended, and before the repos and plugins. Ends whatever still runs. */
void renderer_drop(Renderer **renderer);

/* Valid as long as the renderer. A render may keep references to a request's JSON values after the call has returned,
 * so replace such values rather than editing them. */
ManifestSource *renderer_source(Renderer *renderer);
