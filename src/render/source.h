/* What the controller asks of whoever turns sources into manifests: the in-process renderer
 * (render/renderer.h) or a repo-server over gRPC. The structs mirror Argo CD's ManifestRequest and
 * ManifestResponse; JSON members have their CRD's shape. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/str.h"

typedef enum { SOURCE_NONE, SOURCE_DIRECTORY, SOURCE_HELM, SOURCE_KUSTOMIZE, SOURCE_PLUGIN } SourceType;

/* "", "Directory", "Helm", "Kustomize" or "Plugin"; and back, with SOURCE_NONE for anything else. */
const char *source_type_name(SourceType type);
SourceType source_type_parse(Str name);

typedef enum {
    RENDER_WAIT_TOOL,   /* for Helm, Kustomize or Jsonnet, queued or running */
    RENDER_WAIT_PLUGIN, /* for a plugin, queued or running */
} RenderWait;

/* Everything is borrowed until the call returns. A NULL member means empty. */
typedef struct {
    const json_t *repo;   /* Repository, with its credentials; at least {"repo": URL} */
    const json_t *source; /* one ApplicationSource */
    const char *revision; /* may be unresolved; empty means the source's targetRevision */

    bool no_cache; /* hard refresh: resolve and render anew */
    bool trial;    /* with no_cache: only to see whether the output is reproducible, so it is not kept */
    /* When, on the monotonic clock in ms, somebody asked for refs to be resolved anew: a listing of
     * the remote that began earlier is not used. 0 accepts any that has not expired. */
    int64_t fresh_since_ms;

    const char *app_name;  /* instance name: "name" or "namespace_name" */
    const char *namespace; /* of the destination */
    const char *project_name;
    const json_t *project_source_repos; /* array of patterns */
    const char *generate_paths;         /* raw manifest-generate-paths annotation */

    const char *app_label_key; /* nothing is stamped unless this and app_name are set */
    const char *tracking_method;
    const char *installation_id;

    const char *kube_version;   /* "v1.33.1" */
    const json_t *api_versions; /* sorted array of "group/version" and "group/version/Kind" */

    const json_t *repos;                /* array of Helm and OCI Repository that the Project permits */
    const json_t *helm_repo_creds;      /* array of RepoCreds, likewise */
    const json_t *kustomize_options;    /* {buildOptions, binaryPath, versions: [{name, path}]} */
    const json_t *helm_options;         /* {valuesFileSchemes: []}; absent means http and https */
    const json_t *enabled_source_types; /* {"Helm": false, ...}; absent means enabled */

    bool verify_signature;
    const json_t *source_integrity; /* of model/integrity.h */
    bool has_multiple_sources;
    const json_t *ref_sources; /* {"$name": {repo: Repository, targetRevision, chart}} */

    int priority; /* among queued renders a higher one starts first; 0 is normal */
    /* Called on the loop thread, before the call begins a wait that may be long, so that the caller
     * can give its worker to somebody else. It may be called more than once and must not wait. */
    void (*on_wait)(void *user, RenderWait what);
    void *user;
    /* Optional. A source in another process tells the size of its answer before that is read, and an error ends the
     * call. It must not wait. */
    Error *(*admit)(void *admit_user, size_t bytes);
    void *admit_user;
} RenderRequest;

/* Every string is non-NULL and owned by the result. */
typedef struct {
    /* One compact JSON object a line, each ending in '\n': keys sorted, lists flattened, tracking
     * stamped. Walk it with render_result_next. */
    Buf manifests;
    size_t count;
    char *revision;         /* commit, chart version or digest */
    SourceType source_type; /* SOURCE_NONE for a source that is only a ref */
    char *verify_result;    /* gpg's text; empty if unsigned or not asked for */
    json_t *integrity;      /* a result of model/integrity.h, or NULL if no policy applies */
    json_t *commands;       /* array of the command lines that were run, or NULL */
    bool cached;
    bool lasting; /* it read nothing outside the repository, so the same inputs need not be asked about again */
    char *files;  /* a digest of the files that it read; empty if that is not known */
    char *reason; /* for people: "inputs unchanged", "base/app.yaml changed", "hard refresh" */
} RenderResult;

RenderResult *render_result_new(Str revision, SourceType type);
/* for (size_t at = 0; render_result_next(result, &at, &manifest);) ... */
bool render_result_next(const RenderResult *result, size_t *at, Str *manifest);
void render_result_drop(RenderResult **result);

/* An implementation embeds this struct as its first member. All its functions wait. */
typedef struct ManifestSource ManifestSource;
struct ManifestSource {
    /* All of one source's manifests, or an error: never some of them. ERR_UNAVAILABLE means that
     * the repository or repo-server could not be reached. */
    Error *(*generate)(ManifestSource *self, const RenderRequest *request, RenderResult **out);

    /* The commit, chart version or digest that the request's revision names now. Reads only repo,
     * source, revision, no_cache and fresh_since_ms. The caller frees *revision. */
    Error *(*resolve)(ManifestSource *self, const RenderRequest *request, char **revision);

    /* Argo CD's UpdateRevisionForPaths: whether a file that request->generate_paths names differs
     * between synced_revision and the request's revision. In doubt, or without paths, it does.
     * Auto-sync takes an unchanged revision for the one it has synced. The caller frees *revision. */
    Error *(*paths_changed)(ManifestSource *self, const RenderRequest *request, const char *synced_revision,
                            bool *changed, char **revision);

    /* Appends the files that differ between two commits of a Git repository: all, or none if they are too
     * many. Reads only repo and revision. A stock repo-server cannot tell. */
    Error *(*changed_files)(ManifestSource *self, const RenderRequest *request, const char *earlier, StrList *out);

    /* PluginProvider.queues, or NULL if that cannot be known, as with Argo CD's repo-server. Waits. */
    json_t *(*plugin_queues)(ManifestSource *self);

    /* The files of a commit below dir that match a doublestar pattern, as a new {path: text}. Reads only repo and
     * revision. */
    Error *(*read_files)(ManifestSource *self, const RenderRequest *request, const char *dir, const char *pattern,
                         json_t **out);
};

/* The annotation's items as a new array of clean paths or patterns from the repository's root
 * ("" is the root itself). */
json_t *render_generate_paths(const char *annotation, const char *source_path);

/* The ERR_NOT_FOUND of a glob among the value files that matches nothing, which argocd-server must tell from others. */
ERROR_RESULT Error *render_no_value_files(const char *glob);
bool render_lacks_value_files(const Error *err);
