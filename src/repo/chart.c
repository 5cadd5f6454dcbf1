/* Sources with a chart: from a Helm repository's index, or from an OCI registry. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/semver.h"
#include "base/yaml.h"
#include "io/pool.h"
#include "model/repository.h"
#include "repo/charts.h"

static bool is_registry(const Remote *remote)
{
    return text_is(remote->url.scheme, "oci") || doc_bool(remote->repository, "enableOCI");
}

static bool has_password(const Remote *remote)
{
    return *doc_str(remote->repository, "password") || *remote->url.user ||
           doc_bool(remote->repository, "useAzureWorkloadIdentity");
}

/* Not left to Helm, which would hold all of it in memory, however large. */
static Error *download_over_http(Remote *remote, const char *url, bool with_credentials, const Download *download)
{
    AUTO(arena_drop) Arena arena = {0};
    AUTO_FREE char *escaped = url_escape(url);
    HttpRequest request;
    TRY(access_http_request(&arena, remote, escaped, with_credentials, &request));
    if (with_credentials)
        TRY(access_login(&arena, remote, &request.username, &request.password));
    /* GitHub's API gives a release's file only to those who ask for it so. An index is decompressed as it is read and
     * not by libcurl, which refuses the made-up encodings that buckets name. */
    const char *const headers[] = {
        download->is_chart ? "Accept: application/gzip,application/octet-stream" : "Accept-Encoding: gzip", NULL};
    request.headers = headers;
    request.max_bytes = download_limit(download->max_size);
    AUTO(http_response_drop) HttpResponse response = {0};
    AUTO_FREE char *shown = repository_display_url(arena_copy(&arena, (Str){url, strcspn(url, "?")}));
    TRY(error_wrap(access_http_send(remote, &request, download->file, &response), "%s", shown));
    return access_http_status(&response, shown);
}

static Error *download_chart(Remote *remote, const char *url, const char *version, bool pass_credentials,
                             const Download *download)
{
    AUTO(url_drop) Url target = {0};
    TRY(url_parse(url, &target));
    bool is_home = text_is(target.scheme, "oci") ? is_registry(remote) || url_same_host(&target, &remote->url)
                                                 : url_same_origin(&target, &remote->url);
    bool with_credentials = is_home || pass_credentials;
    Error *err = url_is_http(&target) ? download_over_http(remote, url, with_credentials, download)
                                      : helm_pull(remote, url, version, with_credentials, download);
    if (!with_credentials && has_password(remote) && (error_is(err, ERR_DENIED) || error_is(err, ERR_NOT_FOUND)))
        return error_wrap(err,
                          "the chart is at %s, which gets the repository's password only with helm.passCredentials",
                          target.origin);
    return err ? err : download_check_size(download);
}

static void release_index(void *index)
{
    chart_index_drop(index);
    free(index);
}

typedef struct {
    const Download *download;
    ChartIndex *index;
} IndexJob;

static Error *read_index(void *user)
{
    const IndexJob *job = user;
    return error_wrap(chart_index_read(job->download->file, download_limit(job->download->max_size), job->index),
                      "index.yaml");
}

static Error *fetch_index(Remote *remote, const char *key, void **out)
{
    (void)key;
    AUTO(download_drop) Download download = {.max_size = remote->repos->options.max_index_size};
    AUTO_FREE char *url = url_resolve(&remote->url, "index.yaml");
    TRY(download_begin(remote, &download));
    TRY(url_is_http(&remote->url) ? download_over_http(remote, url, true, &download)
                                  : helm_download_index(remote, &download));
    IndexJob job = {&download, NEW(ChartIndex)};
    Error *err = pool_run(read_index, &job);
    if (err)
        release_index(job.index);
    else
        *out = job.index;
    return err;
}

/* *out is borrowed until the next wait. */
static Error *get_index(Remote *remote, int64_t fresh_after_ms, const ChartIndex **out)
{
    static const Question question = {"index", fetch_index, release_index, .expires = true, .keep_ms = 4 * MINUTE_MS};
    void *index = NULL;
    TRY(error_wrap(remote_ask(remote, &question, "", FRESH_AFTER(fresh_after_ms), &index),
                   "failed to get the Helm index"));
    *out = index;
    return NULL;
}

/* The very text if it is listed, else the highest version that it allows. */
static Error *choose(const StrList *versions, const char *chart, const char *wanted, size_t *index)
{
    const char *highest = semver_highest(str_of(wanted), versions);
    const char *chosen = !semver_is_range(str_of(wanted)) && strlist_has(versions, wanted) ? wanted : highest;
    for (*index = 0; chosen && *index < versions->len; ++*index)
        if (text_is(versions->items[*index], chosen))
            return NULL;
    return error_new(ERR_NOT_FOUND, "chart '%s' has no version that matches '%.300s' among its %zu", chart, wanted,
                     versions->len);
}

static char *registry_url(const Remote *remote, const char *chart)
{
    return text_printf("oci%s%s%s%s", strchr(remote->url.origin, ':'), remote->url.path,
                       text_ends(remote->url.path, "/") ? "" : "/", chart);
}

/* The key is the JSON of {chart, range}. */
static Error *fetch_version_by_helm(Remote *remote, const char *key, void **out)
{
    json_auto_t *wanted = doc_load(str_of(key));
    AUTO_FREE char *url = registry_url(remote, doc_str(wanted, "chart"));
    char *version = NULL;
    TRY(helm_find_version(remote, url, doc_str(wanted, "range"), &version));
    *out = version;
    return NULL;
}

static Error *choose_tag(Remote *remote, const char *chart, const char *range, int64_t fresh_after_ms, char **out)
{
    static const Question question = {"version", fetch_version_by_helm, free, .expires = true,
                                      .keep_ms = 4 * MINUTE_MS};
    AUTO(strlist_drop) StrList tags = {0};
    AUTO(error_drop) Error *err = artifact_tags(remote, chart, fresh_after_ms, &tags);
    /* Helm may have a login that we lack, from its configuration or from a credential helper. */
    if (error_is(err, ERR_DENIED) && !has_password(remote)) {
        json_auto_t *wanted =
            json_pack("{s:o,s:o}", "chart", doc_string(str_of(chart)), "range", doc_string(str_of(range)));
        AUTO_FREE char *key = doc_dump(wanted);
        void *version = NULL;
        TRY(remote_ask(remote, &question, key, FRESH_AFTER(fresh_after_ms), &version));
        *out = text_dup(version);
        return NULL;
    }
    size_t chosen = 0;
    TRY(err ? MOVE(err) : choose(&tags, chart, range, &chosen));
    *out = text_dup(tags.items[chosen]);
    return NULL;
}

static Error *look_up_once(Remote *remote, const char *chart, const char *wanted, int64_t fresh_after_ms,
                           char **version, char **url)
{
    if (is_registry(remote))
        return choose_tag(remote, chart, wanted, fresh_after_ms, version);
    size_t chosen = 0;
    const ChartIndex *index = NULL;
    TRY(get_index(remote, fresh_after_ms, &index));
    const ChartEntry *entry = map_get(&index->charts, chart);
    if (!entry)
        return error_new(ERR_NOT_FOUND, "chart '%s' not found in index", chart);
    TRY(choose(&entry->versions, chart, wanted, &chosen));
    *version = text_dup(entry->versions.items[chosen]);
    *url = url_resolve(&remote->url, entry->urls.items[chosen]);
    return NULL;
}

/* A registry leaves *url alone. */
static Error *look_up(Remote *remote, const char *chart, const char *wanted, int64_t fresh_after_ms, char **version,
                      char **url)
{
    int64_t asked_ms = clock_ms();
    AUTO(error_drop) Error *err = look_up_once(remote, chart, wanted, fresh_after_ms, version, url);
    /* It may have been published since the list was made. */
    if (error_is(err, ERR_NOT_FOUND) && !fresh_after_ms)
        return look_up_once(remote, chart, wanted, asked_ms, version, url);
    return MOVE(err);
}

Error *chart_resolve(Remote *remote, const RepoQuery *query, char **out)
{
    Semver version;
    if (text_empty(query->revision))
        return error_new(ERR_INVALID, "chart '%s' needs a targetRevision", query->chart);
    if (semver_parse(str_of(query->revision), &version)) {
        *out = text_dup(query->revision);
        return NULL;
    }
    AUTO_FREE char *url = NULL;
    return look_up(remote, query->chart, query->revision, query_fresh_after(query), out, &url);
}

/* The key is the JSON of {chart, version, passCredentials}. */
static Error *fetch_chart(Remote *remote, const char *key, void **out)
{
    json_auto_t *wanted = doc_load(str_of(key));
    const char *chart = doc_str(wanted, "chart"), *version = doc_str(wanted, "version");
    AUTO(download_drop)
    Download download = {.max_size = remote->repos->options.max_chart_size, .is_chart = true, .chart = chart};
    AUTO_FREE char *listed = NULL;
    AUTO_FREE char *url = is_registry(remote) ? registry_url(remote, chart) : NULL;
    if (!url)
        TRY(look_up(remote, chart, version, 0, &listed, &url));
    TRY(download_begin(remote, &download));
    int64_t started_ms = clock_ms();
    Error *err = download_chart(remote, url, listed ? listed : version, doc_bool(wanted, "passCredentials"), &download);
    TRY(is_registry(remote) ? remote_record(remote, REQUEST_OCI_EXTRACT, started_ms, err) : err);
    Snapshot *snapshot = NULL;
    TRY(download_unpack(&download, version, &snapshot));
    *out = snapshot;
    return NULL;
}

Error *chart_open(Remote *remote, const RepoQuery *query, Snapshot **out)
{
    static const Question question = {"chart", fetch_chart, remote_release_snapshot, .keep_ms = 15 * MINUTE_MS};
    int64_t fresh_after_ms = query_fresh_after(query);
    AUTO_FREE char *version = NULL;
    TRY(chart_resolve(remote, query, &version));
    json_auto_t *wanted = json_pack("{s:b}", "passCredentials", query->pass_credentials);
    doc_set_str(wanted, "chart", query->chart);
    doc_set_str(wanted, "version", version);
    AUTO_FREE char *key = doc_dump(wanted);
    void *snapshot = NULL;
    Freshness freshness = {query->no_cache ? fresh_after_ms : 0, fresh_after_ms};
    TRY(error_wrap(remote_ask(remote, &question, key, freshness, &snapshot), "failed to pull chart '%s' %s",
                   query->chart, version));
    *out = snapshot_ref(snapshot);
    return NULL;
}

Error *chart_test(Remote *remote)
{
    const ChartIndex *index = NULL;
    int64_t started_ms = clock_ms();
    if (is_registry(remote))
        return remote_record(remote, REQUEST_OCI_TEST, started_ms, helm_test_login(remote));
    return get_index(remote, started_ms, &index);
}

Error *repos_list_charts(Repos *repos, const json_t *repository, json_t **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    const ChartIndex *index = NULL;
    TRY(remote_hold(repos, repository, true, &remote));
    if (is_registry(remote))
        return error_new(ERR_INVALID, "an OCI registry has no index of its charts");
    TRY(get_index(remote, clock_ms(), &index));
    *out = json_array();
    for (MapIter it = map_iter(&index->charts); map_next(&it);)
        json_array_append_new(*out, json_pack("{s:o,s:o}", "name", doc_string(str_of(it.key)), "versions",
                                              doc_from_strlist(&((const ChartEntry *)it.value)->versions)));
    return NULL;
}

Error *repos_chart_details(Repos *repos, const RepoQuery *query, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(buf_drop) Buf text = {0};
    json_auto_t *chart = NULL;
    TRY(repos_open(repos, query, &snapshot));
    TRY(snapshot_read(snapshot, "Chart.yaml", MIB, &text));
    TRY(error_wrap(yamldoc_parse(buf_view(&text), &chart), "Chart.yaml"));
    doc_fold_keys(chart, "description,home,maintainers");
    AUTO(strlist_drop) StrList maintainers = {0};
    DOC_EACH(maintainer, doc_get(chart, "maintainers")) {
        const char *name = doc_str(maintainer, "name"), *email = doc_str(maintainer, "email");
        if (*email)
            strlist_addf(&maintainers, "%s%s<%s>", name, *name ? " " : "", email);
        else
            strlist_add(&maintainers, name);
    }
    *out = json_pack("{s:o}", "maintainers", doc_from_strlist(&maintainers));
    doc_set_str(*out, "description", doc_str(chart, "description"));
    doc_set_str(*out, "home", doc_str(chart, "home"));
    return NULL;
}
