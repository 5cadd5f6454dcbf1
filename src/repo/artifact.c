/* Tags, manifests and layers of oci:// sources, and the tags of charts in a registry. */
#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/semver.h"
#include "repo/charts.h"

enum {
    MAX_LAYERS = 10,
    MAX_MANIFEST_SIZE = 4 << 20,
    MAX_TAG_LENGTH = 128,
    MAX_TAG_PAGES = 1000,
    MAX_TAGS_SIZE = 16 << 20
};

#define CHART_CONFIG "application/vnd.cncf.helm.config.v1+json"
#define CHART_LAYER "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
#define MANIFEST_TYPES                                                                                   \
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, " \
    "application/vnd.oci.image.index.v1+json"

static bool is_digest(const char *text)
{
    const char *digits = text_starts(text, "sha256:") ? text + strlen("sha256:") : "";
    return strlen(digits) == 64 && strspn(digits, "0123456789abcdef") == 64;
}

static bool is_name(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
            return false;
    return *text && *text != '.' && *text != '-' && strlen(text) <= MAX_TAG_LENGTH;
}

static void replace_char(char *text, char from, char to)
{
    for (char *c = text; (c = strchr(c, from));)
        *c = to;
}

/* "/v2/<name>/<tail>", where the name is the URL's path and then the chart. */
static Error *api_path(const Remote *remote, const char *chart, const char *tail, char **out)
{
    AUTO_FREE char *whole = text_printf("%s/%s", remote->url.path, chart);
    AUTO(strlist_drop) StrList steps = strlist_split(str_of(whole), '/');
    AUTO_FREE char *name = strlist_join(&steps, "/");
    bool is_valid = steps.len > 0;
    for (size_t i = 0; i < steps.len; i++)
        is_valid &= is_name(steps.items[i]);
    if (!is_valid)
        return error_new(ERR_INVALID, "'%.300s' is not a valid name of an OCI repository", name);
    *out = text_printf("/v2/%s/%s", name, tail);
    return NULL;
}

/* The path in `Link: </v2/...>; rel="next"`, or NULL. Its host is ignored, so that our login goes nowhere else. */
static char *next_page(const HttpResponse *response)
{
    AUTO_FREE char *link = str_dup(http_header(response, "Link"));
    const char *path = strstr(link, "/v2/");
    return path && strstr(link, "next") ? str_dup((Str){path, strcspn(path, ">")}) : NULL;
}

static Error *read_tags(Remote *remote, const char *chart, StrList *tags)
{
    AUTO_FREE char *path = NULL;
    TRY(api_path(remote, chart, "tags/list", &path));
    size_t size = 0;
    for (int page = 0; path; page++) {
        if (page == MAX_TAG_PAGES || size > MAX_TAGS_SIZE)
            return error_new(ERR_TOO_LARGE, "the list has more than %d pages or %d bytes", MAX_TAG_PAGES,
                             MAX_TAGS_SIZE);
        AUTO(http_response_drop) HttpResponse response = {0};
        json_auto_t *reply = NULL;
        TRY(registry_get(remote, &(RegistryRequest){path, .max_size = MAX_TAGS_SIZE}, &response));
        TRY(doc_parse(buf_view(&response.body), &reply));
        size += response.body.len;
        DOC_EACH(tag, doc_get(reply, "tags")) {
            /* A tag cannot hold the "+" of a version, so Helm writes "_". */
            char *version = text_dup(json_string_value(tag));
            replace_char(version, '_', '+');
            strlist_add_take(tags, version);
        }
        free(path);
        path = next_page(&response);
    }
    return NULL;
}

static void release_tags(void *tags)
{
    strlist_drop(tags);
    free(tags);
}

static Error *fetch_tags(Remote *remote, const char *chart, void **out)
{
    StrList *tags = NEW(StrList);
    int64_t started_ms = clock_ms();
    Error *err = remote_record(remote, REQUEST_OCI_TAGS, started_ms, read_tags(remote, chart, tags));
    if (err)
        release_tags(tags);
    else
        *out = tags;
    return error_wrap(err, "unable to get tags");
}

Error *artifact_tags(Remote *remote, const char *chart, int64_t fresh_after_ms, StrList *out)
{
    static const Question question = {"tags", fetch_tags, release_tags, .expires = true, .keep_ms = 4 * MINUTE_MS};
    void *tags = NULL;
    TRY(remote_ask(remote, &question, chart, FRESH_AFTER(fresh_after_ms), &tags));
    strlist_extend(out, tags);
    return NULL;
}

static Error *get_manifest(Remote *remote, const char *reference, json_t **out, Digest *digest)
{
    AUTO_FREE char *tag = text_dup(reference);
    replace_char(tag, '+', '_');
    if (!is_digest(tag) && !is_name(tag))
        return error_new(ERR_INVALID, "'%.300s' is not a tag, a sha256 digest or a version range", reference);
    AUTO_FREE char *tail = text_printf("manifests/%s", tag);
    AUTO_FREE char *path = NULL;
    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(api_path(remote, "", tail, &path));
    TRY(registry_get(remote, &(RegistryRequest){path, MANIFEST_TYPES, .max_size = MAX_MANIFEST_SIZE}, &response));
    *digest = sha256_of(buf_view(&response.body));
    if (is_digest(tag) && !text_ends(tag, digest->hex))
        return error_new(ERR_INVALID, "the manifest's digest is sha256:%s, not %s", digest->hex, tag);
    return error_wrap(doc_parse(buf_view(&response.body), out), "the manifest");
}

static Error *find_content_layer(const Remote *remote, const json_t *manifest, const json_t **out)
{
    const json_t *layers = doc_get(manifest, "layers");
    if (json_array_size(layers) > MAX_LAYERS)
        return error_new(ERR_TOO_LARGE, "expected no more than %d oci layers, got %zu", MAX_LAYERS,
                         json_array_size(layers));
    size_t count = 0;
    DOC_EACH(layer, layers) {
        const char *type = doc_str(layer, "mediaType");
        bool is_archive = text_ends(type, "tar") || text_ends(type, "tar+gzip") || text_ends(type, "tar.gzip");
        if (doc_is(manifest, "config.mediaType", CHART_CONFIG) ? !text_is(type, CHART_LAYER) : !is_archive)
            continue;
        if (!text_list_has(remote->repos->options.oci_layer_types, type))
            return error_new(ERR_INVALID, "oci layer media type %.200s is not in the list of allowed media types",
                             type);
        *out = layer;
        count++;
    }
    return count == 1 ? NULL : error_new(ERR_INVALID, "expected only a single oci content layer, got %zu", count);
}

static Error *pull(Remote *remote, const char *reference, Snapshot **out)
{
    uint64_t max_size = remote->repos->options.max_artifact_size;
    json_auto_t *manifest = NULL;
    const json_t *layer = NULL;
    Digest manifest_digest;
    TRY(get_manifest(remote, reference, &manifest, &manifest_digest));
    TRY(find_content_layer(remote, manifest, &layer));
    const char *digest = doc_str(layer, "digest");
    if (!is_digest(digest))
        return error_new(ERR_INVALID, "the layer's digest is not a sha256 digest");

    AUTO(download_drop) Download download = {.checksum = digest + strlen("sha256:"), .max_size = max_size};
    download.is_chart = doc_is(layer, "mediaType", CHART_LAYER);
    AUTO_FREE char *tail = text_printf("blobs/%s", digest);
    AUTO_FREE char *path = NULL;
    AUTO(http_response_drop) HttpResponse response = {0};
    TRY(api_path(remote, "", tail, &path));
    TRY(download_begin(remote, &download));
    TRY(registry_get(remote, &(RegistryRequest){path, .file = download.file, .max_size = max_size}, &response));
    return download_unpack(&download, reference, out);
}

static Error *fetch_digest(Remote *remote, const char *tag, void **out)
{
    json_auto_t *manifest = NULL;
    Digest digest = {0};
    int64_t started_ms = clock_ms();
    TRY(remote_record(remote, REQUEST_OCI_RESOLVE, started_ms, get_manifest(remote, tag, &manifest, &digest)));
    *out = text_printf("sha256:%s", digest.hex);
    return NULL;
}

static Error *resolve_tag(Remote *remote, const char *tag, int64_t fresh_after_ms, char **out)
{
    static const Question question = {"digest", fetch_digest, free, .expires = true, .keep_ms = 10 * MINUTE_MS};
    void *digest = NULL;
    TRY(remote_ask(remote, &question, tag, FRESH_AFTER(fresh_after_ms), &digest));
    *out = text_dup(digest);
    return NULL;
}

Error *artifact_resolve(Remote *remote, const RepoQuery *query, char **out)
{
    const char *revision = query->revision;
    int64_t fresh_after_ms = query_fresh_after(query);
    if (text_empty(revision))
        return error_new(ERR_INVALID, "an oci:// source needs a targetRevision");
    if (is_digest(revision)) {
        *out = text_dup(revision);
        return NULL;
    }
    /* "1.x" is a tag if there is one, and else a range. */
    bool is_range = semver_is_range(str_of(revision));
    if (!is_range || is_name(revision)) {
        AUTO(error_drop) Error *err = resolve_tag(remote, revision, fresh_after_ms, out);
        if (!is_range || !error_is(err, ERR_NOT_FOUND))
            return MOVE(err);
    }
    AUTO(strlist_drop) StrList tags = {0};
    TRY(artifact_tags(remote, "", fresh_after_ms, &tags));
    const char *highest = semver_highest(str_of(revision), &tags);
    if (!highest)
        return error_new(ERR_NOT_FOUND, "none of the %zu tags matches '%s'", tags.len, revision);
    return resolve_tag(remote, highest, fresh_after_ms, out);
}

static Error *fetch_artifact(Remote *remote, const char *digest, void **out)
{
    Snapshot *snapshot = NULL;
    int64_t started_ms = clock_ms();
    TRY(remote_record(remote, REQUEST_OCI_EXTRACT, started_ms, pull(remote, digest, &snapshot)));
    *out = snapshot;
    return NULL;
}

Error *artifact_open(Remote *remote, const RepoQuery *query, Snapshot **out)
{
    static const Question question = {"artifact", fetch_artifact, remote_release_snapshot, .keep_ms = 15 * MINUTE_MS};
    int64_t fresh_after_ms = query_fresh_after(query);
    AUTO_FREE char *digest = NULL;
    void *snapshot = NULL;
    TRY(artifact_resolve(remote, query, &digest));
    Freshness freshness = {query->no_cache ? fresh_after_ms : 0, fresh_after_ms};
    TRY(error_wrap(remote_ask(remote, &question, digest, freshness, &snapshot), "failed to pull %s", digest));
    *out = snapshot_ref(snapshot);
    return NULL;
}

Error *repos_list_oci_tags(Repos *repos, const json_t *repository, StrList *out)
{
    AUTO(remote_release) Remote *remote = NULL;
    TRY(remote_hold(repos, repository, true, &remote));
    return artifact_tags(remote, "", clock_ms(), out);
}

Error *repos_oci_metadata(Repos *repos, const RepoQuery *query, json_t **out)
{
    static const char *const fields[][2] = {{"createdAt", "created"},     {"authors", "authors"},
                                            {"docsUrl", "documentation"}, {"sourceUrl", "source"},
                                            {"version", "version"},       {"description", "description"}};
    AUTO(remote_release) Remote *remote = NULL;
    AUTO_FREE char *reference = NULL;
    json_auto_t *manifest = NULL;
    Digest digest;
    TRY(remote_hold(repos, query->repository, true, &remote));
    TRY(artifact_resolve(remote, query, &reference));
    int64_t started_ms = clock_ms();
    TRY(remote_record(remote, REQUEST_OCI_METADATA, started_ms, get_manifest(remote, reference, &manifest, &digest)));
    *out = json_object();
    for (size_t i = 0; i < COUNT(fields); i++) {
        AUTO_FREE char *key = text_printf("org.opencontainers.image.%s", fields[i][1]);
        doc_set_nonempty(*out, fields[i][0], doc_key_str(doc_get(manifest, "annotations"), key));
    }
    return NULL;
}
