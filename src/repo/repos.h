/* Git, Helm and OCI repositories: from a URL and a revision to a Snapshot.
 *
 * `repository` is a Repository (model/repository.h), borrowed for the call. Whatever is fetched or remembered is filed
 * under the URL and the credentials together, so a caller only sees what its own credentials fetched. Equal requests
 * share one remote call, which runs on if its callers are cancelled. No error holds a credential.
 * Thread: I/O. Functions that return an Error wait, except repos_new. */
#pragma once

#include <jansson.h>

#include "repo/snapshot.h"

typedef struct {
    const char *cache_dir;      /* we keep to its subdirectory repos-N, the first that no other process holds */
    int64_t revision_ttl_ms;    /* how long lists of refs, tags and chart versions are reused */
    int64_t exec_timeout_ms;    /* of a fetch or a download */
    int64_t request_timeout_ms; /* of listing refs or tags */
    int attempts;               /* at listing refs and fetching */
    int64_t first_retry_ms, retry_factor, last_retry_ms; /* the pause between attempts, its growth and its cap */
    size_t ls_remote_limit;                              /* listings of refs at once; 0: no limit */
    bool submodules;                                     /* fetch them, and show their files */
    uint64_t max_chart_size;                             /* unpacked; 0: no limit, and so for the next two */
    uint64_t max_artifact_size;                          /* of an oci:// source, unpacked */
    uint64_t max_index_size;                             /* of a Helm repository's index.yaml */
    const char *oci_layer_types;                         /* comma-separated media types */
    const char *ssh_dir;                                 /* holds ssh_known_hosts */
    const char *tls_dir;                                 /* holds a PEM file for each host with a private CA */
    const char *gpg_dir;                                 /* holds public keys, each named by its key id */
} ReposOptions;

/* Argo CD's defaults, as changed by ARGOCD_EXEC_TIMEOUT, ARGOCD_GIT_* and ARGOCD_{SSH,TLS,GPG}_DATA_PATH. The caller
 * sets cache_dir, and whatever its flags say. */
ReposOptions repos_default_options(void);

typedef struct Repos Repos;
/* The options are copied. */
MUST_USE Error *repos_new(const ReposOptions *options, Repos **out);
/* After its callers' tasks have ended and their snapshots are dropped. */
void repos_drop(Repos **handle);

/* A URL that starts with oci:// is an OCI artifact; else a chart makes it a Helm repository; else it is Git. */
typedef struct {
    const json_t *repository;
    const char *chart;    /* NULL or "" for none */
    const char *revision; /* as the user wrote it, or resolved */
    /* 0 allows an answer as old as revision_ttl_ms. Otherwise a time from clock_ms(): the answer comes from a remote
     * call that started after it. Pass the time at which freshness was first asked for, so that queued requests share
     * a call, or else the present. */
    int64_t fresh_after_ms;
    bool no_cache;         /* a hard refresh: a chart is downloaded again. Implies fresh. */
    bool pass_credentials; /* helm.passCredentials: also to a chart that the index places on another host */
} RepoQuery;

/* *out, released with free(), is a full commit id, a chart version or a digest. A full commit id, a plain chart
 * version and a digest are taken without a remote call. An unknown revision is ERR_NOT_FOUND. */
MUST_USE Error *repos_resolve(Repos *repos, const RepoQuery *query, char **out);
/* Resolves, and fetches what is not here yet. For a chart the root is the chart's directory. Cheap when all is cached,
 * so drop the snapshot after each use. */
MUST_USE Error *repos_open(Repos *repos, const RepoQuery *query, Snapshot **out);

/* Whether the repository can be reached with its credentials, by its type: git (or none), helm or oci. */
MUST_USE Error *repos_test(Repos *repos, const json_t *repository);

/* Git. Lists start zeroed, and come back sorted. */
MUST_USE Error *repos_list_refs(Repos *repos, const json_t *repository, StrList *branches, StrList *tags);
/* A RevisionMetadata: {author, date (RFC 3339), tags, message, signatureInfo, references: [{commit: {author, date,
 * subject, body, sha, repoUrl}}]}. The revision is a full or shortened commit id. */
MUST_USE Error *repos_commit_metadata(Repos *repos, const json_t *repository, const char *revision,
                                      bool check_signature, json_t **out);
/* *out, released with free(), is what gpg says (model/signature.h reads it), or "" if there is no signature. If
 * `named`, the revision as the user wrote it, is an annotated tag of that commit, the tag's signature counts. */
MUST_USE Error *repos_verify_signature(Repos *repos, const json_t *repository, const char *named, const char *commit,
                                       char **out);

/* Helm: [{name, versions: [...]}], and {description, home, maintainers: ["name <email>"]}. */
MUST_USE Error *repos_list_charts(Repos *repos, const json_t *repository, json_t **out);
MUST_USE Error *repos_chart_details(Repos *repos, const RepoQuery *query, json_t **out);

/* oci:// sources. Metadata is {createdAt, authors, docsUrl, sourceUrl, version, description}. */
MUST_USE Error *repos_list_oci_tags(Repos *repos, const json_t *repository, StrList *out);
MUST_USE Error *repos_oci_metadata(Repos *repos, const RepoQuery *query, json_t **out);

/* What somebody else's git (under kustomize, or a plugin with provideGitCreds) needs in order to use a repository's
 * credentials, proxy and trust. Valid when zeroed. Passwords and tokens are offered to the repository's host alone. */
typedef struct {
    StrList env;   /* NAME=value, to add to the child's; holds secrets, and differs between calls */
    StrList files; /* those that env names */
    char *dir;     /* private: holds the keys among them */
} GitAccess;
MUST_USE Error *repos_git_access(Repos *repos, const json_t *repository, GitAccess *out);
/* Removes the key files, so call it once the child has ended. */
void repos_git_access_drop(GitAccess *access);

/* The same for somebody else's helm. Valid when zeroed. */
typedef struct {
    StrList env;     /* NAME=value, to add last */
    StrList flags;   /* for a command that talks to registries */
    StrList secrets; /* private */
    char *dir;       /* private: holds the configuration files that env names */
} HelmAccess;
/* repositories is an array of Repositories, each with a name and perhaps passCredentials. A registry's URL starts with
 * oci://. The logins of HELM_REGISTRY_CONFIG are kept beside theirs. repos may be NULL. Drop *out whatever the result.
 */
MUST_USE Error *repos_helm_access(Repos *repos, const json_t *repositories, HelmAccess *out);
/* Blots the passwords out of what Helm said. */
void repos_helm_redact(const HelmAccess *access, char *text);
void repos_helm_access_drop(HelmAccess *access);
/* Appends the variables that keep Helm's caches and settings in a directory of its own. Its plugins are not moved. */
void repos_helm_home(const char *home, StrList *env);
/* Appends the variables that send a program through the repository's proxy, if it has one. */
void repos_proxy_variables(const json_t *repository, StrList *env);

/* A turn among the connections to the hosts of these URLs, for a run of Helm or Kustomize that fetches from them. */
typedef struct Connection Connection;
MUST_USE Error *repos_tool_connection(Repos *repos, const StrList *urls, Connection **out);
void repos_connection_drop(Connection **handle);

/* The PEM file that tls_dir has for the URL's host, or NULL. Released with free(). */
char *repos_ca_file(const Repos *repos, const char *url);
