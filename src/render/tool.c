#include "render/tool.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/redact.h"
#include "budget/parse_cost.h"
#include "render/workspace.h"

extern char **environ;

static const char *const passed_variables[] = {
    "PATH",       "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY",   "HTTPS_PROXY",           "NO_PROXY",
    "http_proxy", "https_proxy",   "no_proxy",     "HELM_PLUGINS", "KUSTOMIZE_PLUGIN_HOME", NULL,
};

Error *plan_add_tool(Plan *plan, const char *field, const char *program)
{
    AUTO_FREE char *found = strchr(program, '/') ? text_dup(program) : child_find_program(program);
    struct stat info;
    if (!found || stat(found, &info) != 0)
        return error_new(ERR_FAILED, "%s is not installed%s", program,
                         found
                             ? ": install it there, or correct the path in argocd-cm"
                             : ": it is not on PATH; install it where Flotilla renders, or add its directory to PATH");
    AUTO_FREE char *path = found[0] == '/' ? MOVE(found) : realpath(found, NULL);
    AUTO_FREE char *identity =
        text_printf("%lld %lld.%ld", (long long)info.st_size, (long long)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
    json_t *tool = doc_ensure(plan->recipe, field);
    doc_set_str(tool, "path", path ? path : program);
    doc_set_str(tool, "identity", identity);
    return NULL;
}

static void add_environment(ToolRun *run)
{
    StrList *env = &run->env;
    /* A tool lives for a moment, so while it is small its garbage is not worth collecting. */
    strlist_add(env, "GOGC=800");
    strlist_addf(env, "GOMEMLIMIT=%zuMiB", MIN((size_t)budget_size() / 2 / MIB, 256));
    if (run->plan->options->inherit_env) {
        for (char **entry = environ; *entry; entry++)
            strlist_add(env, *entry);
    } else {
        child_env_inherit(env, passed_variables);
        strlist_addf(env, "HOME=%s", run->scratch);
    }
    strlist_addf(env, "TMPDIR=%s", run->scratch);
    strlist_addf(env, "KUBECONFIG=%s/no-cluster", run->scratch);
    const char *proxy = doc_str(run->plan->repo, "proxy");
    static const char *const proxy_variables[] = {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"};
    for (size_t i = 0; *proxy && i < COUNT(proxy_variables); i++)
        strlist_addf(env, "%s=%s", proxy_variables[i], proxy);
    if (*proxy) {
        strlist_addf(env, "NO_PROXY=%s", doc_str(run->plan->repo, "noProxy"));
        strlist_addf(env, "no_proxy=%s", doc_str(run->plan->repo, "noProxy"));
    }
}

Error *tool_begin(ToolRun *run, const Plan *plan, json_t *commands)
{
    *run = (ToolRun){.plan = plan, .commands = commands};
    TRY(scratch_new(plan, &run->scratch));
    run->root = path_join(run->scratch, MAIN_TREE);
    run->dir = path_join(run->root, plan->dir);
    add_environment(run);
    return NULL;
}

void tool_end(ToolRun *run)
{
    scratch_drop(&run->scratch);
    free(run->root);
    free(run->dir);
    strlist_drop(&run->env);
}

/* Paths become relative to the repository's root, or to the scratch directory if they are outside it. */
static char *without_scratch(const ToolRun *run, const char *text)
{
    AUTO(buf_drop) Buf out = {0};
    for (const char *found; (found = strstr(text, run->scratch));) {
        buf_append(&out, (Str){text, (size_t)(found - text)});
        text = found + strlen(text_starts(found, run->root) ? run->root : run->scratch);
        if (*text == '/')
            text++;
        else
            buf_add_char(&out, '.');
    }
    buf_add(&out, text);
    return buf_take(&out);
}

static void record_command(const ToolRun *run, const StrList *argv)
{
    AUTO(strlist_drop) StrList shown = {0};
    for (size_t i = 0; i < argv->len; i++)
        if (!text_starts(argv->items[i], "--api-versions=") && !text_starts(argv->items[i], "--helm-api-versions="))
            strlist_add_take(&shown, without_scratch(run, argv->items[i]));
    AUTO_FREE char *line = strlist_join(&shown, " ");
    json_array_append_new(run->commands, doc_string(str_of(line)));
}

static void observe_child(void *user, pid_t pid, size_t output_size)
{
    const ToolRun *run = user;
    claim_follow(run->plan->claim, pid, SIGKILL, run->held + (int64_t)output_size);
}

Error *tool_run_child(ToolRun *run, const ChildSpec *spec, ChildResult *result)
{
    ChildSpec observed = *spec;
    observed.observe = observe_child;
    observed.user = run;
    TRY(child_run(&observed, result));
    int64_t cost = 0;
    if (result->status == 0)
        TRY(parse_cost(buf_view(&result->output), &cost));
    TRY(claim_hold(run->plan->claim, run->held + cost));
    run->held += copy_cost(result->output.len);
    return NULL;
}

void tool_wait_begin(ToolRun *run)
{
    claim_step_aside(run->plan->claim);
}

Error *tool_wait_end(ToolRun *run)
{
    return claim_step_back_in(run->plan->claim);
}

Error *tool_run(ToolRun *run, const char *dir, const StrList *argv, Buf *output)
{
    record_command(run, argv);
    ChildSpec spec = {.argv = argv,
                      .program = doc_str(run->plan->recipe, "tool.path"),
                      .env = &run->env,
                      .dir = dir,
                      .timeout_ms = run->plan->options->exec_timeout_ms,
                      .max_output = RENDER_MAX_BYTES};
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(error_wrap(tool_run_child(run, &spec, &result), "`%s %s`", argv->items[0], argv->items[1]));
    if (result.status != 0) {
        AUTO_FREE char *errors = without_scratch(run, buf_text(&result.errors));
        AUTO_FREE char *safe = plan_is_for_a_person(run->plan) ? text_dup(errors) : redact_quoted_input(str_of(errors));
        return error_new(ERR_FAILED, "`%s %s` in %s failed exit status %d: " STR_FMT, argv->items[0], argv->items[1],
                         run->plan->path, result.status, STR_ARG(str_trim(str_of(safe))));
    }
    if (output) {
        buf_drop(output);
        *output = result.output;
        result.output = (Buf){0};
    }
    return NULL;
}
