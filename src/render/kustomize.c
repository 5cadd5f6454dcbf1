/* The source's overrides become `kustomize edit` commands on a private copy, as in Argo CD, and then it is built. */
#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "render/kustomize_inputs.h"
#include "render/planners.h"
#include "render/tool.h"
#include "render/variables.h"

/* An edit is an argv, or {"patches": [...]}, for which there is no command. */
static void add_edit(Plan *plan, const char *words, const StrList *operands)
{
    if (operands->len == 0)
        return;
    AUTO_FREE char *command = text_printf("kustomize edit %s --", words);
    AUTO(strlist_drop) StrList argv = strlist_split(str_of(command), ' ');
    strlist_extend(&argv, operands);
    json_array_append_new(doc_get(plan->recipe, "edits"), doc_from_strlist(&argv));
}

static void edit_text(Plan *plan, const char *words, const char *value)
{
    AUTO(strlist_drop) StrList operands = {0};
    if (*value)
        strlist_add(&operands, value);
    add_edit(plan, words, &operands);
}

static void edit_pairs(Plan *plan, const char *words, const json_t *pairs, bool expand)
{
    AUTO(strlist_drop) StrList operands = {0};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)pairs, name, value) {
        const char *text = doc_key_str(pairs, name);
        strlist_addf(&operands, "%s:%s", name, expand ? plan_expand(plan, text) : text);
    }
    strlist_sort_unique(&operands);
    add_edit(plan, words, &operands);
}

static Error *edit_workloads(Plan *plan, const json_t *options)
{
    AUTO(strlist_drop) StrList images = {0};
    DOC_EACH(image, doc_get(options, "images"))
        strlist_add(&images, plan_expand(plan, json_string_value(image)));
    add_edit(plan, "set image", &images);
    AUTO(strlist_drop) StrList replicas = {0};
    DOC_EACH(replica, doc_get(options, "replicas")) {
        int64_t count = doc_int(replica, "count");
        if (!json_is_integer(doc_get(replica, "count")) && !str_to_int(str_of(doc_str(replica, "count")), &count))
            return error_new(ERR_INVALID, "kustomize.replicas %s: expected integer value for count",
                             doc_str(replica, "name"));
        strlist_addf(&replicas, "%s=%lld", doc_str(replica, "name"), (long long)count);
    }
    add_edit(plan, "set replicas", &replicas);
    return NULL;
}

static Error *edit_components(Plan *plan, const json_t *options, json_t *additions)
{
    AUTO(strlist_drop) StrList written = doc_to_strlist(doc_get(options, "components"));
    AUTO(strlist_drop) StrList components = {0};
    for (size_t i = 0; i < written.len; i++) {
        AUTO_FREE char *path = path_join(plan->dir, written.items[i]);
        EntryKind kind = ENTRY_ABSENT;
        if (doc_bool(options, "ignoreMissingComponents")) {
            if (!path_escapes(path))
                TRY(snapshot_stat(plan->snapshot, path, &kind));
            if (kind == ENTRY_ABSENT || (kind == ENTRY_DIRECTORY && !kustomize_find_file(plan->snapshot, path)))
                continue;
        }
        /* The command expands wildcards. */
        plan->reads_anything |= strpbrk(written.items[i], "*?[") != NULL;
        strlist_add(&components, written.items[i]);
    }
    add_edit(plan, "add component", &components);
    doc_set_take(additions, "components", doc_from_strlist(&components));
    return NULL;
}

static Error *plan_edits(Plan *plan, json_t *additions)
{
    const json_t *options = doc_get(plan->source, "kustomize");
    doc_set_take(plan->recipe, "edits", json_array());
    edit_text(plan, "set nameprefix", doc_str(options, "namePrefix"));
    edit_text(plan, "set namesuffix", doc_str(options, "nameSuffix"));
    TRY(edit_workloads(plan, options));
    AUTO_FREE char *add_label = text_printf("add label%s%s%s", doc_bool(options, "forceCommonLabels") ? " --force" : "",
                                            doc_bool(options, "labelWithoutSelector") ? " --without-selector" : "",
                                            doc_bool(options, "labelIncludeTemplates") ? " --include-templates" : "");
    edit_pairs(plan, add_label, doc_get(options, "commonLabels"), true);
    edit_pairs(plan, doc_bool(options, "forceCommonAnnotations") ? "add annotation --force" : "add annotation",
               doc_get(options, "commonAnnotations"), doc_bool(options, "commonAnnotationsEnvsubst"));
    edit_text(plan, "set namespace", doc_str(options, "namespace"));
    if (json_array_size(doc_get(options, "patches")) > 0) {
        doc_set_copy(additions, "patches", doc_get(options, "patches"));
        json_array_append_new(doc_get(plan->recipe, "edits"), json_deep_copy(additions));
    }
    return edit_components(plan, options, additions);
}

static Error *append_patches(const ToolRun *run, const json_t *patches)
{
    const char *name = kustomize_find_file(run->plan->snapshot, run->plan->dir);
    if (!name)
        return error_new(ERR_INVALID, "%s: kustomization file not found in the path", run->plan->path);
    AUTO_FREE char *path = path_join(run->dir, name);
    AUTO(buf_drop) Buf text = {0};
    json_auto_t *kustomization = NULL;
    TRY(fs_read(path, PLAN_MAX_FILE_BYTES, &text));
    TRY(yamldoc_parse(buf_view(&text), &kustomization));
    if (json_is_object(kustomization) && !doc_get(kustomization, "patches"))
        doc_set_take(kustomization, "patches", json_array());
    if (json_array_extend(doc_get(kustomization, "patches"), (json_t *)patches) != 0)
        return error_new(ERR_INVALID, "%s/%s: expected a mapping whose patches are a list", run->plan->path, name);
    buf_resize(&text, 0);
    yamldoc_write(&text, kustomization);
    json_array_append_new(run->commands, json_sprintf("# the source's patches are appended to those of %s", name));
    return fs_write(path, buf_view(&text), 0644);
}

static void add_variables(ToolRun *run)
{
    json_auto_t *variables = json_copy(doc_get(run->plan->recipe, "variables"));
    if (variables)
        variables_add_revision(variables, run->plan->revision);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(variables, name, value)
        strlist_addf(&run->env, "%s=%s", name, json_string_value(value));
}

/* A build that fetches mostly waits, so it takes its turn at the host and not among the tools. */
static Error *build(ToolRun *run, const StrList *argv, Buf *output)
{
    AUTO(strlist_drop) StrList urls = {0};
    const char *url = NULL;
    json_t *unused = NULL;
    json_object_foreach(doc_get(run->plan->recipe, "remotes"), url, unused)
        strlist_add(&urls, url);
    if (urls.len == 0 || !run->plan->options->repos)
        return tool_run(run, run->root, argv, output);
    AUTO(repos_connection_drop) Connection *connection = NULL;
    tool_wait_begin(run);
    TRY(repos_tool_connection(run->plan->options->repos, &urls, &connection));
    TRY(tool_run(run, run->root, argv, output));
    repos_connection_drop(&connection);
    return tool_wait_end(run);
}

static Error *run_kustomize(Plan *plan, Manifests *out, json_t *commands)
{
    AUTO(tool_end) ToolRun run = {0};
    AUTO(repos_git_access_drop) GitAccess access = {0};
    TRY(tool_begin(&run, plan, commands));
    add_variables(&run);
    if (plan->reads_outside && plan->options->repos && !text_empty(doc_str(plan->repo, "repo"))) {
        TRY(repos_git_access(plan->options->repos, plan->repo, &access));
        strlist_extend(&run.env, &access.env);
    }
    DOC_EACH(edit, doc_get(plan->recipe, "edits")) {
        AUTO(strlist_drop) StrList argv = doc_to_strlist(edit);
        TRY(json_is_array(edit) ? tool_run(&run, run.dir, &argv, NULL)
                                : append_patches(&run, doc_get(edit, "patches")));
    }
    AUTO(strlist_drop) StrList argv = strlist_of("kustomize", "build", run.dir);
    DOC_EACH(option, doc_get(plan->recipe, "options"))
        strlist_add(&argv, json_string_value(option));
    DOC_EACH(version, doc_get(plan->recipe, "apiVersions"))
        strlist_addf(&argv, "--helm-api-versions=%s", json_is_string(version) ? json_string_value(version) : "");
    AUTO(buf_drop) Buf output = {0};
    TRY(build(&run, &argv, &output));
    return manifests_add_output(out, "kustomize build", buf_view(&output));
}

static Error *plan_binary(Plan *plan)
{
    const json_t *settings = plan->request->kustomize_options;
    const char *version = doc_str(plan->source, "kustomize.version");
    if (!text_empty(doc_str(settings, "binaryPath")))
        return plan_add_tool(plan, "tool", doc_str(settings, "binaryPath"));
    if (!*version)
        return plan_add_tool(plan, "tool", "kustomize");
    DOC_EACH(known, doc_get(settings, "versions"))
        if (doc_is(known, "name", version))
            return plan_add_tool(plan, "tool", doc_str(known, "path"));
    return error_new(ERR_INVALID, "kustomize version %s is not registered", version);
}

static Error *plan_helm(Plan *plan, StrList *options)
{
    const char *written = doc_str(plan->source, "kustomize.kubeVersion");
    AUTO(buf_drop) Buf version = {0};
    TRY(kube_version_numbers(*written ? written : plan->request->kube_version, &version));
    if (version.len > 0)
        strlist_addf(options, "--helm-kube-version=%s", buf_text(&version));
    const json_t *apis = doc_get(plan->source, "kustomize.apiVersions");
    doc_set_take(plan->recipe, "apiVersions",
                 json_incref((json_t *)(json_array_size(apis) > 0 ? apis : plan->request->api_versions)));
    /* Without Helm, only a kustomization that has charts fails. */
    error_discard(plan_add_tool(plan, "helm", "helm"));
    return NULL;
}

Error *kustomize_plan(Plan *plan)
{
    plan->work = WORK_TOOL;
    plan->run = run_kustomize;
    TRY(plan_binary(plan));
    char *written = arena_text(&plan->arena, doc_str(plan->request->kustomize_options, "buildOptions"));
    for (char *space = written; (space = strpbrk(space, "\t\r\n"));)
        *space = ' ';
    AUTO(strlist_drop) StrList options = strlist_split(str_of(written), ' ');
    KustomizePowers powers = {.any_file = strstr(written, "restrictor") != NULL,
                              .helm = strstr(written, "--enable-helm") != NULL,
                              .plugins = strstr(written, "plugins") || strstr(written, "--enable-exec")};
    if (powers.helm)
        TRY(plan_helm(plan, &options));
    doc_set_take(plan->recipe, "options", doc_from_strlist(&options));

    json_auto_t *additions = json_object();
    TRY(plan_edits(plan, additions));
    TRY(kustomize_plan_inputs(plan, powers, additions));
    /* Only Kustomize's plugins look at the environment, and a remote base may bring one. */
    if (plan->reads_anything || plan->unpinned)
        doc_set_take(plan->recipe, "variables", variables_of_request(plan->request));
    return NULL;
}
