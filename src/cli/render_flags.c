#include "cli/render_flags.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/glob.h"
#include "cli/plugin_flags.h"

#define AT(member) offsetof(RenderOptions, member)
#define REPO_SERVER(name) "ARGOCD_REPO_SERVER_" name

const Flag render_flags[] = {
    {"cache-dir", FLAG_TEXT, AT(cache_dir), NULL, "Where repositories and renders are kept; by default under $TMPDIR"},
    {"cache-size", FLAG_SIZE, AT(cache_size), "1Gi", "How much of it renders may take"},
    {"parallelismlimit", FLAG_INT, AT(parallelism), "0",
     "Plugin runs at once, and apart from them Helm and Kustomize runs; 0 is automatic",
     .env = REPO_SERVER("PARALLELISM_LIMIT")},
    {"memory-budget", FLAG_TEXT, AT(memory_budget), NULL, MEMORY_BUDGET_HELP},
    {"repo-cache-expiration", FLAG_DURATION, AT(cache_expiration_ms), "24h",
     "How long a render is reused if it read more than repositories", .env = "ARGOCD_REPO_CACHE_EXPIRATION"},
    {"revision-cache-expiration", FLAG_DURATION, AT(revision_expiration_ms), "3m",
     "How long a list of refs or versions is reused", .env = "ARGOCD_RECONCILIATION_TIMEOUT"},
    {"max-combined-directory-manifests-size", FLAG_SIZE, AT(max_directory_size), "10M", "Largest plain directory",
     .env = REPO_SERVER("MAX_COMBINED_DIRECTORY_MANIFESTS_SIZE")},
    {"helm-manifest-max-extracted-size", FLAG_SIZE, AT(max_chart_size), "1G", "Largest unpacked chart",
     .env = REPO_SERVER("HELM_MANIFEST_MAX_EXTRACTED_SIZE")},
    {"disable-helm-manifest-max-extracted-size", FLAG_BOOL, AT(unlimited_chart_size), "false", "Lift that limit",
     .env = REPO_SERVER("DISABLE_HELM_MANIFEST_MAX_EXTRACTED_SIZE")},
    {"oci-manifest-max-extracted-size", FLAG_SIZE, AT(max_artifact_size), "1G", "Largest unpacked OCI artifact",
     .env = REPO_SERVER("OCI_MANIFEST_MAX_EXTRACTED_SIZE")},
    {"disable-oci-manifest-max-extracted-size", FLAG_BOOL, AT(unlimited_artifact_size), "false", "Lift that limit",
     .env = REPO_SERVER("DISABLE_OCI_MANIFEST_MAX_EXTRACTED_SIZE")},
    {"helm-registry-max-index-size", FLAG_SIZE, AT(max_index_size), "1G", "Largest index.yaml",
     .env = REPO_SERVER("HELM_MANIFEST_MAX_INDEX_SIZE")},
    {"oci-layer-media-types", FLAG_LIST, AT(oci_layer_types), NULL,
     "Layers that an OCI source may have, in place of tar and Helm charts",
     .env = REPO_SERVER("OCI_LAYER_MEDIA_TYPES")},
    {"allow-oob-symlinks", FLAG_BOOL, AT(allow_oob_symlinks), "false",
     "A link that leaves the repository fails only the sources that reach it",
     .env = REPO_SERVER("ALLOW_OUT_OF_BOUNDS_SYMLINKS")},
    {"plugin-tar-exclude", FLAG_LIST, AT(plugin_exclusions), NULL, "Pattern of paths that plugins do not get",
     .env = REPO_SERVER("PLUGIN_TAR_EXCLUSIONS"), .separator = ';'},
    {"plugin-use-manifest-generate-paths", FLAG_IGNORED, 0, "true", "Plugins always get their declared paths alone",
     .env = REPO_SERVER("PLUGIN_USE_MANIFEST_GENERATE_PATHS")},
    {"revision-cache-lock-timeout", FLAG_IGNORED, 0, "10s", "Replicas share no cache",
     .env = "ARGOCD_REVISION_CACHE_LOCK_TIMEOUT"},
    {"enable-builtin-git-config", FLAG_IGNORED, 0, "true", "Git's maintenance never runs in the background",
     .env = REPO_SERVER("ENABLE_BUILTIN_GIT_CONFIG")},
    {NULL, FLAG_IGNORED, 0, "10s", "A tool is killed at its timeout", .env = "ARGOCD_EXEC_FATAL_TIMEOUT"},
    {NULL, FLAG_IGNORED, 0, "3", "A failure is kept only briefly", .env = "ARGOCD_PAUSE_GEN_AFTER_FAILED_ATTEMPTS"},
    {NULL, FLAG_IGNORED, 0, "60", "A failure is kept only briefly", .env = "ARGOCD_PAUSE_GEN_MINUTES"},
    {NULL, FLAG_IGNORED, 0, "0", "A failure is kept only briefly", .env = "ARGOCD_PAUSE_GEN_REQUESTS"},
    {NULL, FLAG_IGNORED, 0, NULL, "The keyring is in the cache directory", .env = "ARGOCD_GNUPGHOME"},
    {NULL, FLAG_REFUSED, 0, NULL, "the User-Agent of requests for charts cannot be changed",
     .env = "ARGOCD_HELM_USER_AGENT"},
    {0},
};

/* Whoever can write to the cache decides what is deployed, and anybody can make a directory in /tmp. */
static Error *find_cache_dir(const RenderOptions *options, char **out)
{
    if (!text_empty(options->cache_dir)) {
        *out = text_dup(options->cache_dir);
        return NULL;
    }
    AUTO_FREE char *dir = text_printf("%s/flotilla-cache-%u", temp_root(), (unsigned)geteuid());
    TRY(fs_make_dirs(dir, 0700));
    struct stat found;
    if (lstat(dir, &found) < 0)
        return error_errno("%s", dir);
    if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || (found.st_mode & S_IWOTH))
        return error_new(ERR_DENIED, "%s is not a private directory of this user: remove it, or pass --cache-dir", dir);
    *out = MOVE(dir);
    return NULL;
}

static Error *repos_start(const RenderOptions *options, const char *cache_dir, Repos **out)
{
    AUTO_FREE char *layer_types = strlist_join(&options->oci_layer_types, ",");
    ReposOptions repos = repos_default_options();
    repos.cache_dir = cache_dir;
    repos.revision_ttl_ms = options->revision_expiration_ms;
    repos.max_chart_size = options->unlimited_chart_size ? 0 : (uint64_t)options->max_chart_size;
    repos.max_artifact_size = options->unlimited_artifact_size ? 0 : (uint64_t)options->max_artifact_size;
    repos.max_index_size = (uint64_t)options->max_index_size;
    if (!text_empty(layer_types))
        repos.oci_layer_types = layer_types;
    return repos_new(&repos, out);
}

Error *rendering_open_budget(const RenderOptions *options)
{
    AUTO_FREE char *cache_dir = NULL;
    TRY(find_cache_dir(options, &cache_dir));
    TRY(fs_make_dirs(cache_dir, 0700));
    AUTO_FREE char *peak_file = path_join(cache_dir, "peaks");
    return memory_budget_flag_apply(options->memory_budget, peak_file);
}

Error *rendering_start(const RenderOptions *options, const PluginProvider *plugins, bool inherit_env, Rendering *out)
{
    for (size_t i = 0; i < options->plugin_exclusions.len; i++)
        if (!glob_is_valid(GLOB_FILEPATH, str_of(options->plugin_exclusions.items[i])))
            return error_new(ERR_USAGE, "--plugin-tar-exclude: %s is not a valid pattern",
                             options->plugin_exclusions.items[i]);
    AUTO_FREE char *cache_dir = NULL;
    TRY(find_cache_dir(options, &cache_dir));
    AUTO(repos_drop) Repos *repos = NULL;
    TRY(repos_start(options, cache_dir, &repos));

    RendererOptions renderer = renderer_default_options();
    renderer.repos = repos;
    renderer.plugins = plugins;
    renderer.cache_dir = cache_dir;
    renderer.cache_size = options->cache_size;
    renderer.cache_expiration_ms = options->cache_expiration_ms;
    renderer.parallelism = options->parallelism;
    renderer.max_directory_size = options->max_directory_size;
    renderer.allow_oob_symlinks = options->allow_oob_symlinks;
    renderer.inherit_env = inherit_env;
    renderer.plugin_exclusions = &options->plugin_exclusions;
    TRY(renderer_new(&renderer, &out->renderer));
    out->repos = MOVE(repos);
    return NULL;
}

void rendering_drop(Rendering *rendering)
{
    renderer_drop(&rendering->renderer);
    repos_drop(&rendering->repos);
}
