/* A chart's dependencies. Credentials reach Helm in its own configuration files, never in an argument. */
#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "model/repository.h"
#include "render/helm.h"

static const char *without_oci(const char *url)
{
    return text_starts(url, "oci://") ? url + strlen("oci://") : url;
}

/* At a path boundary, so that credentials for example.com never go to example.com.evil.test. */
static bool url_covers(const char *prefix, const char *url)
{
    size_t length = strlen(prefix);
    while (length > 0 && prefix[length - 1] == '/')
        length--;
    bool within_path =
        strchr(strstr(prefix, "://") ? strstr(prefix, "://") + 3 : prefix, '/') && !text_ends(prefix, "/");
    return length > 0 && strncmp(prefix, url, length) == 0 &&
           (url[length] == '\0' || url[length] == '/' || within_path);
}

static const json_t *find_credentials(const RenderRequest *request, const char *url)
{
    bool oci = text_starts(url, "oci://");
    url = without_oci(url);
    const json_t *best = NULL;
    DOC_EACH(repository, request->repos) {
        const char *known = without_oci(doc_str(repository, "repo"));
        if (url_covers(known, url) && url_covers(url, known))
            return repository;
    }
    DOC_EACH(template, request->helm_repo_creds)
        if (url_covers(without_oci(doc_str(template, "url")), url) &&
            strlen(doc_str(template, "url")) > strlen(doc_str(best, "url")))
            best = template;
    DOC_EACH(repository, oci && !best ? request->repos : NULL) {
        const char *known = without_oci(doc_str(repository, "repo"));
        if ((doc_bool(repository, "enableOCI") || doc_is(repository, "type", "oci")) &&
            (url_covers(known, url) || url_covers(url, known)))
            return repository;
    }
    return best;
}

static bool is_permitted(const RenderRequest *request, const char *url)
{
    DOC_EACH(pattern, request->project_source_repos)
        if (glob_match(GLOB_TEXT, str_of(json_string_value(pattern)), str_of(without_oci(url))))
            return true;
    return !request->project_source_repos;
}

static void add_remote(Plan *plan, const char *written)
{
    const char *alias = written[0] == '@'                ? written + 1
                        : text_starts(written, "alias:") ? written + strlen("alias:")
                                                         : NULL;
    const json_t *known = alias ? NULL : find_credentials(plan->request, written);
    DOC_EACH(repository, alias ? plan->request->repos : NULL)
        if (doc_is(repository, "name", alias))
            known = repository;
    /* Helm itself reports an alias that nobody defined. */
    if (alias && !known)
        return;
    json_t *remote = known ? json_copy((json_t *)known) : json_object();
    doc_remove(remote, "connectionState");
    doc_set_str(remote, "url", alias ? doc_str(known, "repo") : written);
    doc_set_str(remote, "name", alias ? alias : sha256_of(str_of(written)).hex);
    if (!is_permitted(plan->request, doc_str(remote, "url")))
        doc_set_str(remote, "deniedBy", plan->request->project_name ? plan->request->project_name : "");
    json_object_set_new(doc_ensure(plan->recipe, "remotes"), written, remote);
}

static bool is_exact_version(const char *version)
{
    return regex_search(STR("^v?\\d+\\.\\d+\\.\\d+([-+][-+.0-9A-Za-z]*)?$"), str_of(version));
}

static bool exists(Plan *plan, const char *dir, const char *name)
{
    AUTO_FREE char *path = path_join(dir, name);
    EntryKind kind = ENTRY_ABSENT;
    return !error_discard(snapshot_stat(plan->snapshot, path, &kind)) && kind != ENTRY_ABSENT;
}

static Error *add_dependency(Plan *plan, const json_t *dependency, bool locked)
{
    const char *repository = doc_str(dependency, "repository");
    if (text_starts(repository, "file://")) {
        /* Helm packs it as it is, and builds no dependencies of its own. */
        const char *path = NULL;
        TRY(plan_join(plan, plan->dir, repository + strlen("file://"), &path));
        plan_add_input(plan, path);
    } else if (*repository) {
        plan->reads_outside = true;
        plan->unpinned |= !locked && !is_exact_version(doc_str(dependency, "version"));
        add_remote(plan, repository);
    }
    return NULL;
}

Error *helm_plan_dependencies(Plan *plan)
{
    /* A lock file is what Helm follows, and it need not agree with the chart. */
    static const char *const files[] = {"Chart.yaml", "requirements.yaml", "Chart.lock", "requirements.lock"};
    bool locked = exists(plan, plan->dir, "Chart.lock") || exists(plan, plan->dir, "requirements.lock");
    for (size_t i = 0; i < (locked ? COUNT(files) : 2); i++) {
        AUTO_FREE char *path = path_join(plan->dir, files[i]);
        json_auto_t *chart = NULL;
        TRY(plan_read_yaml(plan, path, &chart));
        DOC_EACH(dependency, doc_get(chart, "dependencies"))
            TRY(error_wrap(add_dependency(plan, dependency, locked), "%s: dependency %s", path,
                           doc_str(dependency, "name")));
    }
    if (doc_get(plan->recipe, "remotes") && doc_bool(plan->source, "helm.passCredentials"))
        doc_set_take(plan->recipe, "passCredentials", json_true());
    return NULL;
}

static Error *write_private(const ToolRun *run, const char *name, Str contents, json_t *entry, const char *field)
{
    AUTO_FREE char *path = text_printf("%s/%s", run->scratch, name);
    if (entry)
        doc_set_str(entry, field, path);
    return fs_write(path, contents, 0600);
}

static char *find_ca(const ToolRun *run, const char *url)
{
    AUTO_FREE char *https = text_starts(url, "oci://") ? text_printf("https://%s", without_oci(url)) : text_dup(url);
    return run->plan->options->repos ? repos_ca_file(run->plan->options->repos, https) : NULL;
}

/* An entry of Helm's repositories.yaml. */
static Error *describe_remote(const ToolRun *run, const json_t *remote, json_t *entry)
{
    static const char *const copied[] = {"name", "url", "username", "password"};
    static const char *const files[][2] = {{"tlsClientCertData", "certFile"}, {"tlsClientCertKey", "keyFile"}};
    for (size_t i = 0; i < COUNT(copied); i++)
        doc_set_nonempty(entry, copied[i], doc_str(remote, copied[i]));
    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *name = random_hex(8);
        if (!text_empty(doc_str(remote, files[i][0])))
            TRY(write_private(run, name, str_of(doc_str(remote, files[i][0])), entry, files[i][1]));
    }
    AUTO_FREE char *ca = find_ca(run, doc_str(remote, "url"));
    doc_set_nonempty(entry, "caFile", ca);
    doc_set_take(entry, "insecure_skip_tls_verify", json_boolean(doc_bool(remote, "insecure")));
    doc_set_take(entry, "pass_credentials_all", json_boolean(doc_bool(run->plan->recipe, "passCredentials")));
    return NULL;
}

/* Helm has one client for all registries, so their TLS settings are flags. */
static void add_registry(const json_t *remote, const json_t *entry, json_t *auths, StrList *argv)
{
    static const char *const files[][2] = {{"caFile", "ca-file"}, {"certFile", "cert-file"}, {"keyFile", "key-file"}};
    for (size_t i = 0; i < COUNT(files); i++)
        if (doc_get(entry, files[i][0]))
            strlist_addf(argv, "--%s=%s", files[i][1], doc_str(entry, files[i][0]));
    if (doc_bool(remote, "insecure"))
        strlist_add(argv, "--insecure-skip-tls-verify");
    if (doc_bool(remote, "insecureOCIForceHttp"))
        strlist_add(argv, "--plain-http");
    if (!doc_get(entry, "password"))
        return;
    const char *address = without_oci(doc_str(remote, "url"));
    AUTO_FREE char *pair = text_printf("%s:%s", doc_str(remote, "username"), doc_str(remote, "password"));
    AUTO(buf_drop) Buf encoded = {0};
    base64_encode(&encoded, str_of(pair));
    json_object_setn_new(auths, address, strcspn(address, "/"), json_pack("{s:s}", "auth", buf_text(&encoded)));
}

static Error *write_configuration(const ToolRun *run, StrList *argv)
{
    json_auto_t *repositories = json_pack("{s:[]}", "repositories");
    json_auto_t *registries = json_pack("{s:{}}", "auths");
    const char *written = NULL;
    json_t *remote = NULL;
    json_object_foreach(doc_get(run->plan->recipe, "remotes"), written, remote) {
        json_auto_t *entry = json_object();
        TRY(describe_remote(run, remote, entry));
        if (text_starts(written, "oci://"))
            add_registry(remote, entry, doc_get(registries, "auths"), argv);
        else
            json_array_append(doc_get(repositories, "repositories"), entry);
    }
    AUTO_FREE char *repositories_text = doc_dump(repositories);
    AUTO_FREE char *registries_text = doc_dump(registries);
    TRY(write_private(run, HELM_REPOSITORIES_FILE, str_of(repositories_text), NULL, NULL));
    return write_private(run, HELM_REGISTRIES_FILE, str_of(registries_text), NULL, NULL);
}

Error *helm_build_dependencies(ToolRun *run)
{
    AUTO(strlist_drop) StrList argv = strlist_of("helm", "dependency", "build");
    TRY(write_configuration(run, &argv));
    Error *err = tool_run(run, run->dir, &argv, NULL);
    const char *written = NULL;
    json_t *remote = NULL;
    /* A repository that the Project does not permit gets no credentials, which is the likely cause. */
    json_object_foreach(doc_get(run->plan->recipe, "remotes"), written, remote)
        if (error_is(err, ERR_FAILED) && doc_get(remote, "deniedBy")) {
            AUTO_FREE char *url = repository_display_url(written);
            return error_wrap(err, "helm repos %s are not permitted in project '%s'", url, doc_str(remote, "deniedBy"));
        }
    return error_wrap(err, "error building helm chart dependencies");
}
