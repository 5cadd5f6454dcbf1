/* The three calls to a plugin, as plans. */
#include <inttypes.h>

#include "base/doc.h"
#include "budget/parse_cost.h"
#include "plugin/git_credentials.h"
#include "render/planners.h"
#include "render/variables.h"
#include "render/workspace.h"

typedef struct {
    Checkout *checkout;
    json_t *env;
    PluginCall call;
} OpenCall;

static void close_call(OpenCall *open)
{
    checkout_release(&open->checkout);
    json_decref(open->env);
}

static Error *open_call(const Plan *plan, OpenCall *open)
{
    TRY(checkout_acquire(plan, &open->checkout));
    open->env = json_copy(doc_get(plan->recipe, "env"));
    variables_add_revision(open->env, plan->revision);
    open->call = (PluginCall){.dir = checkout_dir(open->checkout),
                              .source_id = checkout_id(open->checkout),
                              .app_path = plan->dir,
                              .env = open->env,
                              .fresh = plan->fresh,
                              .priority = plan->claim->priority};
    return NULL;
}

static json_t *variables_of_list(const StrList *assignments)
{
    json_t *variables = json_object();
    for (size_t i = 0; i < assignments->len; i++) {
        Str name, value;
        str_cut(str_of(assignments->items[i]), '=', &name, &value);
        json_object_setn_new(variables, name.ptr, name.len, doc_string(value));
    }
    return variables;
}

typedef struct {
    Manifests *out;
    const char *plugin;
    Str text;
} Output;

static Error *parse_output(void *user)
{
    const Output *output = user;
    return manifests_add_output(output->out, output->plugin, output->text);
}

static Error *run_generate(Plan *plan, Manifests *out, json_t *commands)
{
    (void)commands;
    const PluginProvider *plugins = plan->options->plugins;
    AUTO(close_call) OpenCall open = {0};
    AUTO(repos_git_access_drop) GitAccess access = {0};
    TRY(open_call(plan, &open));
    if (plan->options->repos && !text_empty(doc_str(plan->repo, "repo")))
        TRY(repos_git_access(plan->options->repos, plan->repo, &access));
    json_auto_t *git_env = variables_of_list(&access.env);
    git_credentials_pack(git_env, &access.files);
    open.call.git_env = git_env;
    open.call.packs = checkout_packs(open.checkout);
    open.call.max_age_ms = plan->options->cache_expiration_ms ? plan->options->cache_expiration_ms : PLUGIN_ANY_AGE;
    open.call.is_trial = plan->is_trial;
    open.call.outcome = &plan->outcome;
    const char *name = doc_str(plan->recipe, "plugin");
    AUTO(buf_drop) Buf output = {0};
    TRY(error_wrap(plugins->generate(plugins->self, name, &open.call, &output),
                   "CMP processing failed for application \"%s\"", doc_key_str(open.env, "ARGOCD_APP_NAME")));
    int64_t cost = 0;
    TRY(parse_cost(buf_view(&output), &cost));
    return budget_run_holding(cost, plan->claim->name, parse_output, &(Output){out, name, buf_view(&output)});
}

static Error *run_discovery(Plan *plan, Manifests *out, json_t *commands)
{
    (void)commands;
    const PluginProvider *plugins = plan->options->plugins;
    AUTO(close_call) OpenCall open = {0};
    AUTO_FREE char *found = NULL;
    TRY(open_call(plan, &open));
    TRY(error_wrap(plugins->detect(plugins->self, doc_str(plan->recipe, "plugin"), &open.call, &found),
                   "plugin discovery"));
    buf_append(&out->text, str_of(found));
    return NULL;
}

static Error *run_parameters(Plan *plan, Manifests *out, json_t *commands)
{
    (void)commands;
    const PluginProvider *plugins = plan->options->plugins;
    AUTO(close_call) OpenCall open = {0};
    json_auto_t *announcements = NULL;
    TRY(open_call(plan, &open));
    TRY(plugins->parameters(plugins->self, doc_str(plan->recipe, "plugin"), &open.call, &announcements));
    doc_write(&out->text, announcements);
    return NULL;
}

static void add_fingerprint(Plan *plan, const char *name)
{
    const PluginProvider *plugins = plan->options->plugins;
    /* Without one, what an earlier process cached may be another plugin's work. */
    static uint64_t this_process;
    if (this_process == 0)
        random_fill(&this_process, sizeof this_process);
    AUTO_FREE char *fingerprint =
        plugins->fingerprint ? plugins->fingerprint(plugins->self, name) : text_printf("%" PRIx64, this_process);
    json_object_set_new(doc_ensure(plan->recipe, "fingerprints"), name, doc_string(str_of(fingerprint)));
}

/* The revision is left out of the recipe: either the key is the commit, or declared paths say that it is no input. */
static void plan_call(Plan *plan, const char *call, const char *name, const char *kube_version)
{
    plan->type = SOURCE_PLUGIN;
    plan->reads_anything = plan->reads_outside = true;
    plan_add_input(plan, plan->dir);
    doc_set_str(plan->recipe, "call", call);
    doc_set_str(plan->recipe, "plugin", name);
    if (*name)
        add_fingerprint(plan, name);
    json_t *env = variables_of_request(plan->request);
    doc_set_take(plan->recipe, "env", env);
    if (kube_version) {
        AUTO(strlist_drop) StrList apis = doc_to_strlist(plan->request->api_versions);
        AUTO_FREE char *joined = strlist_join(&apis, ",");
        doc_set_str(env, "KUBE_VERSION", kube_version);
        doc_set_str(env, "KUBE_API_VERSIONS", joined);
    }
    variables_add_plugin(env, doc_get(plan->source, "plugin"), plan->revision);
}

Error *plugin_source_plan(Plan *plan, const char *name)
{
    AUTO(buf_drop) Buf version = {0};
    TRY(kube_version_numbers(plan->request->kube_version, &version));
    plan_call(plan, "generate", name, buf_text(&version));
    plan->wants_git = true;
    plan->work = WORK_PLUGIN;
    plan->run = run_generate;
    return NULL;
}

void plugin_discovery_plan(Plan *plan, const char *name, const json_t *names)
{
    AUTO(buf_drop) Buf version = {0};
    bool as_for_generate =
        doc_get(plan->source, "plugin") && !error_discard(kube_version_numbers(plan->request->kube_version, &version));
    plan_call(plan, "detect", name, as_for_generate ? buf_text(&version) : NULL);
    DOC_EACH(other, *name ? NULL : names)
        add_fingerprint(plan, json_string_value(other));
    plan->work = WORK_DISCOVERY;
    plan->run = run_discovery;
}

void plugin_parameters_plan(Plan *plan, const char *name)
{
    plan_call(plan, "parameters", name, NULL);
    plan->work = WORK_DISCOVERY;
    plan->run = run_parameters;
}
