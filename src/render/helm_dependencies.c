/* A chart's dependencies: which repositories they come from, with which credentials, and their download by Helm. */
#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "model/project.h"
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
    json_auto_t *project = json_object();
    doc_set_copy(project, "spec.sourceRepos", request->project_source_repos);
    return !request->project_source_repos || project_permits_source(project, url) ||
           project_permits_source(project, without_oci(url));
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
    const char *url = alias ? doc_str(known, "repo") : written;
    doc_set_str(remote, "repo", strstr(url, "://") ? url : arena_printf(&plan->arena, "oci://%s", url));
    doc_remove(remote, "url");
    if (doc_bool(plan->source, "helm.passCredentials"))
        doc_set_take(remote, "passCredentials", json_true());
    doc_set_str(remote, "name", alias ? alias : sha256_of(str_of(written)).hex);
    if (!is_permitted(plan->request, doc_str(remote, "repo")))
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
        doc_fold_keys(chart, "dependencies");
        doc_fold_keys(doc_get(chart, "dependencies"), "name,version,repository");
        DOC_EACH(dependency, doc_get(chart, "dependencies"))
            TRY(error_wrap(add_dependency(plan, dependency, locked), "%s: dependency %s", path,
                           doc_str(dependency, "name")));
    }
    return NULL;
}

/* A repository that the Project does not permit gets no credentials, which is then the likely cause. */
static Error *explain_failure(const json_t *remotes, Error *err)
{
    AUTO(strlist_drop) StrList forbidden = {0};
    const char *project = "";
    bool keeps_password = false;
    DOC_EACH(remote, remotes) {
        keeps_password |= *doc_str(remote, "password") && !doc_bool(remote, "passCredentials") &&
                          !text_starts(doc_str(remote, "repo"), "oci://");
        AUTO_FREE char *url = repository_display_url(doc_str(remote, "repo"));
        /* Helm goes on without an index that it could not get, and then misses it by a name that users never see. */
        AUTO_FREE char *missed = text_printf("/%s-index.yaml: no such file", doc_str(remote, "name"));
        if (strstr(err->message, missed))
            err = error_wrap(err, "the index of %s could not be fetched: check the URL and its credentials", url);
        if (!doc_get(remote, "deniedBy"))
            continue;
        strlist_add(&forbidden, without_oci(url));
        project = doc_str(remote, "deniedBy");
    }
    if (forbidden.len > 0) {
        AUTO_FREE char *urls = strlist_join(&forbidden, ", ");
        err->kind = ERR_DENIED;
        return error_wrap(err, "helm repos %s are not permitted in project '%s'", urls, project);
    }
    if (keeps_password && strstr(err->message, "could not download") && strstr(err->message, " : 40"))
        err =
            error_wrap(err, "a chart on another host than its index gets the password only with helm.passCredentials");
    return error_wrap(err, "error building helm chart dependencies");
}

static Error *download(ToolRun *run, const json_t *remotes, const StrList *argv)
{
    Repos *repos = run->plan->options->repos;
    AUTO(repos_connection_drop) Connection *connection = NULL;
    AUTO(strlist_drop) StrList urls = {0};
    DOC_EACH(remote, remotes)
        strlist_add(&urls, doc_str(remote, "repo"));
    if (repos)
        TRY(repos_tool_connection(repos, &urls, &connection));
    return tool_run(run, run->dir, argv, NULL);
}

Error *helm_build_dependencies(ToolRun *run)
{
    json_auto_t *remotes = json_array();
    const char *written = NULL;
    json_t *remote = NULL;
    json_object_foreach(doc_get(run->plan->recipe, "remotes"), written, remote)
        json_array_append(remotes, remote);
    AUTO(repos_helm_access_drop) HelmAccess access = {0};
    tool_wait_begin(run);
    TRY(error_wrap(repos_helm_access(run->plan->options->repos, remotes, &access),
                   "error building helm chart dependencies"));
    AUTO(strlist_drop) StrList argv = strlist_of("helm", "dependency", "build");
    strlist_extend(&argv, &access.flags);

    AUTO(strlist_drop) StrList for_templates = {0};
    strlist_extend(&for_templates, &run->env);
    helm_inherit_environment(run);
    strlist_extend(&run->env, &access.env);
    Error *err = download(run, remotes, &argv);
    strlist_drop(&run->env);
    strlist_extend(&run->env, &for_templates);
    if (!err)
        return tool_wait_end(run);
    repos_helm_redact(&access, err->message);
    return error_is(err, ERR_FAILED) ? explain_failure(remotes, err)
                                     : error_wrap(err, "error building helm chart dependencies");
}
