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
/* Streams the file, so it blocks and does not wait. *out starts zeroed, and is dropped whatever the result. */
MUST_USE Error *chart_index_read(const char *path, ChartIndex *out);
void chart_index_drop(ChartIndex *index);

MUST_USE Error *chart_resolve(Remote *remote, const RepoQuery *query, char **out);
MUST_USE Error *chart_open(Remote *remote, const RepoQuery *query, Snapshot **out);
MUST_USE Error *chart_test(Remote *remote);

MUST_USE Error *artifact_resolve(Remote *remote, const RepoQuery *query, char **out);
MUST_USE Error *artifact_open(Remote *remote, const RepoQuery *query, Snapshot **out);
/* chart is "" for the repository that the URL itself names. Tags are appended with "_" read as "+". */
MUST_USE Error *artifact_tags(Remote *remote, const char *chart, int64_t fresh_after_ms, StrList *out);
/* reference is a tag or a digest, and becomes the snapshot's revision. */
MUST_USE Error *artifact_pull(Remote *remote, const char *chart, const char *reference, uint64_t max_size,
                              Snapshot **out);

/* GETs a path, such as "/v2/", from the remote's registry, logging in as it demands. The body goes to file if that is
 * set. A status other than 2xx is an error. */
typedef struct {
    const char *path, *accept, *file;
    uint64_t max_size;
} RegistryRequest;
MUST_USE Error *registry_get(Remote *remote, const RegistryRequest *request, HttpResponse *response);
MUST_USE Error *registry_test(Remote *remote);

/* An archive on its way to becoming a Snapshot. Valid when zeroed. */
typedef struct {
    char *dir, *file;     /* from download_begin: the caller puts the archive at file */
    const char *checksum; /* if set, the SHA-256 that it must have */
    uint64_t max_size;    /* unpacked; 0: no limit */
    bool is_chart;        /* its single directory is the root */
} Download;
MUST_USE Error *download_begin(const Remote *remote, Download *download);
MUST_USE Error *download_unpack(Download *download, const char *revision, Snapshot **out);
void download_drop(Download *download);
/* A limit of 0 as HttpRequest's max_bytes wants it. */
size_t download_limit(uint64_t max_size);
