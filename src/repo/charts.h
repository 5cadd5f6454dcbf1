/* Helm repositories and OCI registries. Private to this folder. Functions that return an Error wait, unless they say
 * otherwise. */
#pragma once

#include "repo/access.h"

/* A repository's index.yaml, cut down to each chart's versions and where they are. */
typedef struct {
    StrList versions, urls; /* parallel */
} ChartEntry;
typedef struct {
    Map charts; /* of ChartEntry */
} ChartIndex;
/* Streams the file, which may be gzipped, so it blocks and does not wait. *out starts zeroed, and is dropped whatever
 * the result. */
MUST_USE Error *chart_index_read(const char *path, size_t max_size, ChartIndex *out);
void chart_index_drop(ChartIndex *index);

MUST_USE Error *chart_resolve(Remote *remote, const RepoQuery *query, char **out);
MUST_USE Error *chart_open(Remote *remote, const RepoQuery *query, Snapshot **out);
MUST_USE Error *chart_test(Remote *remote);

MUST_USE Error *artifact_resolve(Remote *remote, const RepoQuery *query, char **out);
MUST_USE Error *artifact_open(Remote *remote, const RepoQuery *query, Snapshot **out);
/* chart is "" for the repository that the URL itself names. Tags are appended with "_" read as "+". */
MUST_USE Error *artifact_tags(Remote *remote, const char *chart, int64_t fresh_after_ms, StrList *out);

/* GETs a path, such as "/v2/", from the remote's registry, logging in as it demands. The body goes to file if that is
 * set. A status other than 2xx is an error. */
typedef struct {
    const char *path, *accept, *file;
    uint64_t max_size;
} RegistryRequest;
MUST_USE Error *registry_get(Remote *remote, const RegistryRequest *request, HttpResponse *response);
MUST_USE Error *registry_test(Remote *remote);
/* Whether the registry is spoken to without TLS: by its settings, or because it is on loopback and has none. */
MUST_USE Error *registry_is_plain(Remote *remote, bool *out);
/* One value of `Bearer realm="...",service="..."`, or "". Released with free(). */
char *registry_challenge_parameter(const char *challenge, const char *name);

/* An archive on its way to becoming a Snapshot. Valid when zeroed. */
typedef struct {
    char *dir, *file;     /* from download_begin: the caller puts the archive at file */
    const char *checksum; /* if set, the SHA-256 that it must have */
    uint64_t max_size;    /* unpacked; 0: no limit */
    bool is_chart;        /* its directory with a Chart.yaml is the root */
    const char *chart;    /* if set, which of several such directories */
} Download;
MUST_USE Error *download_begin(const Remote *remote, Download *download);
MUST_USE Error *download_unpack(Download *download, const char *revision, Snapshot **out);
/* For a file that somebody else downloaded. Does not wait. */
MUST_USE Error *download_check_size(const Download *download);
void download_drop(Download *download);
/* A limit of 0 as HttpRequest's max_bytes wants it. */
size_t download_limit(uint64_t max_size);

/* Runs of the helm program. */
#define HELM_INDEX_DIR "cache/repository" /* in its home */
/* url is oci://, or has a downloader plugin's scheme. The version counts where an oci:// URL names no tag. */
MUST_USE Error *helm_pull(const Remote *remote, const char *url, const char *version, bool with_credentials,
                          const Download *download);
/* For a repository whose URL has a downloader plugin's scheme. */
MUST_USE Error *helm_download_index(const Remote *remote, const Download *download);
/* The highest version in range of the chart at an oci:// URL. It costs a download of the chart. */
MUST_USE Error *helm_find_version(const Remote *remote, const char *url, const char *range, char **out);
MUST_USE Error *helm_test_login(Remote *remote);
