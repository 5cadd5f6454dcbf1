/* What is left to the helm program: charts in registries, with the logins and credential helpers that Helm knows, and
 * whatever needs a downloader plugin. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "repo/charts.h"
#include "repo/connections.h"

enum { MAX_MESSAGE = 2000 };
#define REPOSITORY_NAME "source"

/* One run of helm against one URL. Valid when zeroed. */
typedef struct {
    const Remote *remote;
    Url url;
    const char *home;
    json_t *repository; /* as Helm is told of it */
    HelmAccess access;
    StrList argv;
    Str input;
    uint64_t max_size;
} Helm;

static void helm_drop(Helm *helm)
{
    url_drop(&helm->url);
    json_decref(helm->repository);
    repos_helm_access_drop(&helm->access);
    strlist_drop(&helm->argv);
}

/* Helm is not trusted to keep a password to its host: it gets none that must not go to this URL. */
static Error *helm_begin(Helm *helm, const Remote *remote, const char *url, bool with_credentials, const char *home)
{
    static const char *const settings[] = {"insecure", "proxy", "noProxy"};
    *helm = (Helm){remote, .home = home, .max_size = remote->repos->options.max_chart_size};
    TRY(url_parse(url, &helm->url));
    helm->repository = with_credentials ? json_copy(remote->repository) : json_object();
    for (size_t i = 0; i < COUNT(settings); i++)
        doc_set_copy(helm->repository, settings[i], doc_get(remote->repository, settings[i]));
    if (with_credentials && !*doc_str(remote->repository, "password") && *remote->url.user) {
        doc_set_str(helm->repository, "username", remote->url.user);
        doc_set_str(helm->repository, "password", remote->url.password);
    }
    if (text_is(remote->url.scheme, "http") && doc_bool(remote->repository, "enableOCI"))
        doc_set_take(helm->repository, "insecureOCIForceHttp", json_true());
    doc_set_str(helm->repository, "name", REPOSITORY_NAME);
    doc_set_str(helm->repository, "repo", text_is(helm->url.scheme, "oci") ? helm->url.origin : helm->url.bare);
    json_auto_t *all = json_pack("[O]", helm->repository);
    return repos_helm_access(remote->repos, all, &helm->access);
}

/* Helm holds what it downloads in memory, in several copies, and has no limit of its own. */
static size_t memory_limit(uint64_t max_size)
{
    return max_size ? 256 * MIB + 6 * (size_t)MIN(max_size, 128 * MIB) : 0;
}

static Error *explain_failure(const Helm *helm, ChildResult *result)
{
    enum { GO_FATAL_ERROR = 2 };
    static const struct {
        const char *words;
        ErrorKind kind;
    } causes[] = {
        {"status code 401", ERR_DENIED},
        {"status code 403", ERR_DENIED},
        {"401 Unauthorized", ERR_DENIED},
        {"403 Forbidden", ERR_DENIED},
        {"credential not found", ERR_DENIED},
        {"executable file not found", ERR_FAILED},
        {": not found", ERR_NOT_FOUND},
        {"status code 404", ERR_NOT_FOUND},
        {"not locate a version", ERR_NOT_FOUND},
        {"status code 429", ERR_UNAVAILABLE},
        {"status code 5", ERR_UNAVAILABLE},
        {"dial tcp", ERR_UNAVAILABLE},
        {"read tcp", ERR_UNAVAILABLE},
        {"proxyconnect", ERR_UNAVAILABLE},
        {"tls: ", ERR_UNAVAILABLE},
        {"TLS handshake", ERR_UNAVAILABLE},
        {"EOF", ERR_UNAVAILABLE},
    };
    if (result->status == GO_FATAL_ERROR && helm->max_size && str_contains(buf_view(&result->errors), "goroutine "))
        return error_new(ERR_TOO_LARGE, "helm crashed, as it does when a download needs more than %zu MiB of memory",
                         memory_limit(helm->max_size) / MIB);
    AUTO(strlist_drop) StrList lines = strlist_split(buf_view(&result->errors), '\n');
    AUTO_FREE char *text = strlist_join(&lines, " ");
    repos_helm_redact(&helm->access, text);
    ErrorKind kind = ERR_FAILED;
    for (size_t i = COUNT(causes); i-- > 0;)
        kind = strcasestr(text, causes[i].words) ? causes[i].kind : kind;
    return error_new(kind, "%s`helm %s` ended with status %d: %.*s",
                     kind == ERR_DENIED ? "authentication required: " : "", helm->argv.items[1], result->status,
                     MAX_MESSAGE, text);
}

/* Plugins and credential helpers find their cloud identity in the environment, so Helm gets all of ours. */
static Error *helm_run(Helm *helm, Buf *output)
{
    AUTO(strlist_drop) StrList env = strlist_from((const char *const *)environ);
    repos_helm_home(helm->home, &env);
    strlist_extend(&env, &helm->access.env);
    repos_proxy_variables(helm->repository, &env);
    strlist_addf(&env, "TMPDIR=%s", helm->home);
    strlist_addf(&env, "KUBECONFIG=%s/no-cluster", helm->home);
    strlist_add(&env, "HELM_DEBUG=false");
    ChildSpec spec = {.argv = &helm->argv,
                      .env = &env,
                      .dir = helm->home,
                      .input = helm->input,
                      .timeout_ms = helm->remote->repos->options.exec_timeout_ms,
                      .max_output = 4 * MIB,
                      .max_data = memory_limit(helm->max_size)};
    AUTO(repos_connection_drop) Connection *connection = NULL;
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(connection_begin(helm->remote, &helm->url, CONNECTION_BY_TOOL, &connection));
    Error *err = connection_result(connection, child_run(&spec, &result));
    if (error_is(err, ERR_NOT_FOUND))
        err->kind = ERR_FAILED; /* a missing helm is not a missing chart */
    TRY(err);
    if (output)
        buf_append(output, buf_view(&result.output));
    return result.status == 0 ? NULL : explain_failure(helm, &result);
}

static char *index_path(const char *home)
{
    return text_printf("%s/" HELM_INDEX_DIR "/" REPOSITORY_NAME "-index.yaml", home);
}

/* Only for a chart of a known repository does Helm take a password from a file, so it gets an index of one chart. */
static Error *write_index(const Helm *helm, const char *url)
{
    json_auto_t *index = json_pack("{s:s,s:{s:[{s:s,s:s,s:[o]}]}}", "apiVersion", "v1", "entries", "chart", "name",
                                   "chart", "version", "1.0.0", "urls", doc_string(str_of(url)));
    AUTO_FREE char *text = doc_dump(index);
    AUTO_FREE char *path = index_path(helm->home);
    AUTO_FREE char *dir = path_dir(path);
    TRY(fs_make_dirs(dir, 0700));
    return fs_write(path, str_of(text), 0600);
}

Error *helm_pull(const Remote *remote, const char *url, const char *version, bool with_credentials,
                 const Download *download)
{
    AUTO(temp_dir_drop) char *home = NULL;
    AUTO(helm_drop) Helm helm = {0};
    TRY(temp_dir_new(download->dir, "helm", &home));
    TRY(helm_begin(&helm, remote, url, with_credentials, home));
    AUTO_FREE char *destination = path_join(home, "pulled");
    TRY(fs_make_dirs(destination, 0700));
    helm.argv = strlist_of("helm", "pull", "--destination", destination);
    if (text_is(helm.url.scheme, "oci")) {
        strlist_add(&helm.argv, helm.url.bare);
        strlist_extend(&helm.argv, &helm.access.flags);
        if (!strchr(helm.url.path, ':'))
            strlist_addf(&helm.argv, "--version=%s", version);
    } else {
        strlist_add(&helm.argv, REPOSITORY_NAME "/chart");
        TRY(write_index(&helm, url));
    }
    TRY(helm_run(&helm, NULL));
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(destination, &names));
    if (names.len != 1)
        return error_new(ERR_FAILED, "`helm pull` left %zu files, not one", names.len);
    AUTO_FREE char *file = path_join(destination, names.items[0]);
    return rename(file, download->file) == 0 ? NULL : error_errno("moving the download");
}

Error *helm_download_index(const Remote *remote, const Download *download)
{
    AUTO(temp_dir_drop) char *home = NULL;
    AUTO(helm_drop) Helm helm = {0};
    TRY(temp_dir_new(download->dir, "helm", &home));
    TRY(helm_begin(&helm, remote, remote->url.bare, true, home));
    helm.max_size = download->max_size;
    helm.argv = strlist_of("helm", "repo", "update");
    AUTO(buf_drop) Buf output = {0};
    AUTO(error_drop) Error *err = helm_run(&helm, &output);
    if (err && !error_is(err, ERR_FAILED))
        return MOVE(err);
    AUTO_FREE char *file = index_path(home);
    if (rename(file, download->file) == 0)
        return download_check_size(download);
    /* The cause is on standard output, and Helm 3 ends with status 0 in spite of it. */
    AUTO_FREE char *said = str_dup(str_trim(buf_view(&output)));
    repos_helm_redact(&helm.access, said);
    return error_new(ERR_UNAVAILABLE, "`helm repo update` got no index: %.*s%s%s", MAX_MESSAGE, said, err ? " " : "",
                     err ? err->message : "");
}

Error *helm_find_version(const Remote *remote, const char *url, const char *range, char **out)
{
    AUTO(temp_dir_drop) char *home = NULL;
    AUTO(helm_drop) Helm helm = {0};
    TRY(temp_dir_new(remote->repos->scratch_dir, "helm", &home));
    TRY(helm_begin(&helm, remote, url, true, home));
    helm.argv = strlist_of("helm", "show", "chart", helm.url.bare);
    strlist_addf(&helm.argv, "--version=%s", range);
    strlist_extend(&helm.argv, &helm.access.flags);
    AUTO(buf_drop) Buf output = {0};
    TRY(helm_run(&helm, &output));
    /* Helm 4 prints its progress here too, so this is no YAML document. */
    const char *line = strstr(buf_text(&output), "\nversion: ");
    if (!line)
        return error_new(ERR_FAILED, "`helm show chart` printed no version");
    const char *version = line + strlen("\nversion: ");
    version += strspn(version, "\"'");
    *out = str_dup((Str){version, strcspn(version, "\"'\n")});
    return NULL;
}

Error *helm_test_login(Remote *remote)
{
    AUTO(arena_drop) Arena arena = {0};
    const char *user = "", *password = "", *host = strstr(remote->url.origin, "://") + strlen("://");
    TRY(access_login(&arena, remote, &user, &password));
    /* A registry has no request that every anonymous caller may make. */
    if (!*user || !*password)
        return NULL;
    AUTO(temp_dir_drop) char *home = NULL;
    AUTO(helm_drop) Helm helm = {0};
    TRY(temp_dir_new(remote->repos->scratch_dir, "helm", &home));
    TRY(helm_begin(&helm, remote, arena_printf(&arena, "oci://%s", host), true, home));
    helm.argv = strlist_of("helm", "registry", "login", host, "--password-stdin");
    strlist_addf(&helm.argv, "--username=%s", user);
    for (size_t i = 0; i < helm.access.flags.len; i++) {
        const char *flag = helm.access.flags.items[i];
        strlist_add(&helm.argv, text_is(flag, "--insecure-skip-tls-verify") ? "--insecure" : flag);
    }
    helm.input = str_of(password);
    return helm_run(&helm, NULL);
}
