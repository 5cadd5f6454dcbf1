#include "render/helm.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "render/planners.h"
#include "render/variables.h"

static const struct {
    const char *field, *flag;
    bool when;
} switches[] = {
    {"helm.skipCrds", "--include-crds", false},
    {"helm.skipSchemaValidation", "--skip-schema-validation", true},
    {"helm.skipTests", "--skip-tests", true},
};

static const char *first_of(const char *preferred, const char *fallback)
{
    return text_empty(preferred) && fallback ? fallback : preferred;
}

/* Helm splits at commas, except in a value that is written as its {list}. */
static void add_assignment(StrList *argv, const char *flag, const char *name, const char *value)
{
    AUTO(buf_drop) Buf argument = {0};
    buf_printf(&argument, "%s=%s=", flag, name);
    bool is_list = text_starts(value, "{") && text_ends(value, "}");
    for (const char *at = value; *at; at++) {
        if (*at == ',' && !is_list && (at == value || at[-1] != '\\'))
            buf_add_char(&argument, '\\');
        buf_add_char(&argument, *at);
    }
    strlist_add_take(argv, buf_take(&argument));
}

static char *path_of(const ToolRun *run, const char *location)
{
    return text_printf("%s%s", location[0] == '/' ? run->scratch : "", location);
}

/* The flag takes a line of CSV. */
static void add_values(StrList *argv, const char *path)
{
    AUTO(buf_drop) Buf argument = {0};
    const char *quote = strpbrk(path, ",\"\n") ? "\"" : "";
    buf_printf(&argument, "--values=%s", quote);
    for (; *path; path++)
        buf_append(&argument, *path == '"' ? STR("\"\"") : (Str){path, 1});
    buf_add(&argument, quote);
    strlist_add_take(argv, buf_take(&argument));
}

static Error *add_file_arguments(const ToolRun *run, StrList *argv)
{
    const json_t *recipe = run->plan->recipe;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(doc_get(recipe, "files"), name, value) {
        AUTO_FREE char *path = path_of(run, json_string_value(value));
        add_assignment(argv, "--set-file", name, path);
    }
    DOC_EACH(location, doc_get(recipe, "valueFiles")) {
        AUTO_FREE char *path = path_of(run, json_string_value(location));
        add_values(argv, path);
    }
    if (text_empty(doc_str(recipe, "values")))
        return NULL;
    AUTO_FREE char *path = path_of(run, "/values-of-the-source.yaml");
    add_values(argv, path);
    return fs_write(path, str_of(doc_str(recipe, "values")), 0600);
}

static bool lacks_dependencies(const Error *err)
{
    return error_is(err, ERR_FAILED) && strstr(err->message, ", but missing in charts");
}

void helm_inherit_environment(ToolRun *run)
{
    StrList env = strlist_from((const char *const *)environ);
    strlist_extend(&env, &run->env);
    if (getenv("HOME"))
        strlist_addf(&env, "HOME=%s", getenv("HOME"));
    strlist_drop(&run->env);
    run->env = env;
}

static Error *run_helm(Plan *plan, Manifests *out, json_t *commands)
{
    AUTO(tool_end) ToolRun run = {0};
    TRY(tool_begin(&run, plan, commands));
    repos_helm_home(run.scratch, &run.env);
    if (doc_bool(plan->recipe, "usesPlugin"))
        helm_inherit_environment(&run);

    AUTO(strlist_drop) StrList argv = doc_to_strlist(doc_get(plan->recipe, "argv"));
    TRY(add_file_arguments(&run, &argv));
    DOC_EACH(version, doc_get(plan->recipe, "apiVersions"))
        strlist_addf(&argv, "--api-versions=%s", json_is_string(version) ? json_string_value(version) : "");

    AUTO(buf_drop) Buf output = {0};
    Error *err = tool_run(&run, run.dir, &argv, &output);
    if (lacks_dependencies(err)) {
        error_drop(&err);
        json_array_clear(commands);
        TRY(helm_build_dependencies(&run));
        err = tool_run(&run, run.dir, &argv, &output);
    }
    TRY(err);
    return manifests_add_output(out, "helm template", buf_view(&output));
}

static void add_parameters(Plan *plan, StrList *argv, bool as_strings)
{
    json_auto_t *latest = json_object();
    DOC_EACH(parameter, doc_get(plan->source, "helm.parameters"))
        if (doc_bool(parameter, "forceString") == as_strings)
            json_object_set(latest, doc_str(parameter, "name"), parameter);
    const char *name = NULL;
    json_t *parameter = NULL;
    json_object_foreach(latest, name, parameter)
        add_assignment(argv, as_strings ? "--set-string" : "--set", name,
                       plan_expand(plan, doc_str(parameter, "value")));
}

static Error *plan_arguments(Plan *plan)
{
    const RenderRequest *request = plan->request;
    const char *instance = request->app_name ? request->app_name : "";
    const char *app = strchr(instance, '_') ? strchr(instance, '_') + 1 : instance;
    AUTO(strlist_drop) StrList argv = strlist_of("helm", "template", ".");
    strlist_addf(&argv, "--name-template=%s", first_of(doc_str(plan->source, "helm.releaseName"), app));
    const char *namespace = first_of(doc_str(plan->source, "helm.namespace"), request->namespace);
    if (*namespace)
        strlist_addf(&argv, "--namespace=%s", namespace);
    AUTO(buf_drop) Buf version = {0};
    TRY(kube_version_numbers(first_of(doc_str(plan->source, "helm.kubeVersion"), request->kube_version), &version));
    if (version.len > 0)
        strlist_addf(&argv, "--kube-version=%s", buf_text(&version));
    add_parameters(plan, &argv, false);
    add_parameters(plan, &argv, true);
    for (size_t i = 0; i < COUNT(switches); i++)
        if (doc_bool(plan->source, switches[i].field) == switches[i].when)
            strlist_add(&argv, switches[i].flag);
    doc_set_take(plan->recipe, "argv", doc_from_strlist(&argv));
    const json_t *apis = doc_get(plan->source, "helm.apiVersions");
    doc_set_take(plan->recipe, "apiVersions",
                 json_incref((json_t *)(json_array_size(apis) > 0 ? apis : request->api_versions)));
    return NULL;
}

static Error *plan_values(Plan *plan)
{
    json_t *locations = json_array();
    doc_set_take(plan->recipe, "valueFiles", locations);
    TRY(helm_plan_value_files(plan, locations));
    DOC_EACH(parameter, doc_get(plan->source, "helm.fileParameters")) {
        const char *name = doc_str(parameter, "name"), *location = NULL;
        TRY(error_wrap(helm_plan_file(plan, doc_str(parameter, "path"), &location), "helm.fileParameters %s", name));
        /* Either could smuggle in a second assignment, which would read any file of this machine. */
        if (strchr(name, '=') || strchr(location, '\\') || text_ends(name, "\\"))
            return error_new(ERR_INVALID, "helm.fileParameters %s: a name may not hold '=', nor a path '\\'", name);
        json_object_set_new(doc_ensure(plan->recipe, "files"), name, json_string_nocheck(location));
    }
    AUTO(buf_drop) Buf values = {0};
    if (doc_get(plan->source, "helm.valuesObject"))
        yamldoc_write(&values, doc_get(plan->source, "helm.valuesObject"));
    else
        buf_add(&values, doc_str(plan->source, "helm.values"));
    doc_set_nonempty(plan->recipe, "values", buf_text(&values));
    return NULL;
}

Error *helm_plan(Plan *plan)
{
    const char *version = doc_str(plan->source, "helm.version");
    if (*version && !text_list_has("v3,v4", version))
        return error_new(ERR_INVALID,
                         "helm.version: helm version '%s' is not supported: leave it out, or give v3 or v4", version);
    plan->work = WORK_TOOL;
    plan->run = run_helm;
    /* A template can read any file of its chart. */
    plan_add_input(plan, plan->dir);
    TRY(plan_add_tool(plan, "tool", "helm"));
    TRY(plan_arguments(plan));
    TRY(plan_values(plan));
    return helm_plan_dependencies(plan);
}
