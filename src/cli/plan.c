/* flotilla plan: what a change to the checkout will do to the fleet. */
#include <limits.h>

#include "cli/kube_flags.h"
#include "cli/render_flags.h"
#include "cli/terminal.h"
#include "kube/discovery.h"
#include "plan/forecast.h"
#include "plan/markdown.h"
#include "plan/summary.h"
#include "plugin/host.h"
#include "sync/deletion.h"

typedef struct {
    WorkingCopyOptions copy;
    StrList applications, application_namespaces, api_versions;
    const char *output, *plugin_dir, *kube_version, *max_prune;
    bool live, exit_code;
    RenderOptions render;
    KubeOverrides kube;
} Options;

static void write_indented(Buf *out, Str text)
{
    bool is_first = true;
    for (Str line; str_next(&text, '\n', &line); is_first = false)
        terminal_line(out, INK_PLAIN, "%s" STR_FMT, is_first ? "  " : "    ", STR_ARG(line));
}

static void write_diff(Buf *out, const json_t *group)
{
    const json_t *objects = doc_get(group, "objects");
    terminal_line(out, INK_BOLD, "%s %s", doc_str(group, "title"), doc_str(json_array_get(objects, 0), ""));
    DOC_EACH(object, objects)
        if (object_index > 0)
            terminal_line(out, INK_PLAIN, "  and %s", doc_str(object, ""));
    Str hunks = str_of(doc_str(group, "diff"));
    for (Str line; str_next(&hunks, '\n', &line);) {
        Ink ink = str_starts(line, "+") ? INK_GREEN : str_starts(line, "-") ? INK_RED : INK_PLAIN;
        terminal_line(out, str_starts(line, "@") ? INK_CYAN : ink, STR_FMT, STR_ARG(line));
    }
    buf_add_char(out, '\n');
}

/* The gravest comes last, where a terminal leaves it in sight. */
static void write_text(Buf *out, const json_t *summary)
{
    DOC_EACH(group, doc_get(summary, "diffs"))
        write_diff(out, group);
    json_auto_t *rows = json_pack("[[s,s,s,s,s]]", "APPLICATION", "ACTION", "CREATE", "UPDATE", "PRUNE");
    json_array_extend(rows, doc_get(summary, "rows"));
    if (json_array_size(rows) > 1) {
        terminal_table(out, rows);
        buf_add_char(out, '\n');
    }
    const json_t *sections = doc_get(summary, "sections");
    for (size_t i = json_array_size(sections); i-- > 0;) {
        const json_t *section = json_array_get(sections, i);
        terminal_line(out, doc_bool(section, "grave") ? INK_RED : INK_YELLOW, "%s", doc_str(section, "title"));
        DOC_EACH(line, doc_get(section, "lines"))
            write_indented(out, str_of(doc_str(line, "")));
        buf_add_char(out, '\n');
    }
    terminal_line(out, INK_BOLD, "%s", doc_str(summary, "headline"));
}

static Error *print_plan(const Options *options, json_t *plan)
{
    AUTO(buf_drop) Buf out = {0};
    json_auto_t *summary = summary_of(plan);
    forecast_strip(plan);
    if (text_is(options->output, "json"))
        terminal_json(&out, plan);
    else if (text_is(options->output, "markdown"))
        markdown_write(&out, summary);
    else
        write_text(&out, summary);
    TRY(terminal_print(&out));
    DOC_EACH(application, doc_get(plan, "applications"))
        if (options->exit_code || doc_get(application, "error"))
            return error_new(ERR_FAILED, "%s", "");
    return NULL;
}

static Error *parse_max_prune(const char *text, int64_t *out)
{
    *out = text_is(text, "off") ? MAX_PRUNE_OFF : MAX_PRUNE_DEFAULT;
    if (*text && *out != MAX_PRUNE_OFF && (!str_to_int(str_of(text), out) || *out < 0))
        return error_new(ERR_USAGE, "--max-prune: \"%s\" is not a whole number, 0 or more, nor \"off\"", text);
    return NULL;
}

static Error *open_plugins(const Options *options, PluginHost **out)
{
    TRY(rendering_open_budget(&options->render));
    TRY(plugin_host_new(
        &(PluginHostOptions){.parallelism = (int)MIN(options->render.parallelism, INT_MAX), .is_one_off = true}, out));
    return error_wrap(plugin_host_load_dir(*out, options->plugin_dir), "--plugin-dir");
}

static void show_step(void *user, const char *what)
{
    Progress **progress = (Progress **)user;
    progress_drop(progress);
    *progress = progress_start("%s", what);
}

static Error *run(void *user, const StrList *operands)
{
    (void)operands;
    const Options *options = user;
    json_auto_t *apis = doc_from_strlist(&options->api_versions), *plan = NULL;
    PlanInput in = {.applications = &options->applications,
                    .argocd_namespace = text_empty(options->kube.namespace) ? "argocd" : options->kube.namespace,
                    .application_namespaces = &options->application_namespaces,
                    .kube_version = options->kube_version,
                    .api_versions = apis};
    TRY(parse_max_prune(options->max_prune, &in.max_prune));
    AUTO(progress_drop) Progress *progress = progress_start("Reading the checkout");
    AUTO(working_copy_drop) WorkingCopy copy = {0};
    TRY(working_copy_open(&options->copy, &copy));

    AUTO(kube_client_drop) KubeClient *client = NULL;
    AUTO_FREE char *version = NULL;
    if (options->live) {
        TRY(kube_flags_client(&options->kube, &(KubeOptions){.read_only = true}, &client));
        TRY(kube_flags_explain(client, kube_discover(client)));
        json_array_extend(apis, (json_t *)kube_api_versions(client));
        in.kube_version = version = text_printf("v%s", kube_server_version(client));
        in.argocd_namespace = kube_client_namespace(client);
        in.cluster = client;
    }
    AUTO(plugin_host_drop) PluginHost *plugins = NULL;
    if (*options->plugin_dir) {
        TRY(open_plugins(options, &plugins));
        TRY(working_copy_pack_history(&copy));
        in.plugins = plugin_host_provider(plugins);
    }
    AUTO(rendering_drop) Rendering rendering = {0};
    TRY(rendering_start(&options->render, in.plugins, false, &rendering));
    in.copy = &copy;
    in.repos = rendering.repos;
    in.renderer = rendering.renderer;
    in.on_step = show_step;
    in.user = (void *)&progress;
    TRY(forecast_make(&in, &plan));
    progress_drop(&progress);
    return print_plan(options, plan);
}

#define AT(member) offsetof(Options, member)
static const Flag flags[] = {
    {"base", FLAG_TEXT, AT(copy.base), NULL,
     "The revision before the change (default: the merge base with the remote's default branch)"},
    {"head", FLAG_TEXT, AT(copy.head), NULL,
     "The revision after it (default: the working tree, with uncommitted files)"},
    {"branch", FLAG_TEXT, AT(copy.branch), NULL,
     "The branch that it is merged into (default: the one that --base names, else the default branch)"},
    {"repo-url", FLAG_LIST, AT(copy.urls), NULL, "A URL of this repository, besides those of its remotes"},
    {"applications", FLAG_LIST, AT(applications), NULL,
     "A file or directory of Applications, or - for standard input (default: all in the repository)",
     .separator = '\n'},
    {"output", FLAG_TEXT, AT(output), "text", "For a terminal, a pull request's comment or a program", .letter = 'o',
     .choices = "text|markdown|json"},
    {"exit-code", FLAG_BOOL, AT(exit_code), "false", "Exit with status 1 if anything would change"},
    {"plugin-dir", FLAG_TEXT, AT(plugin_dir), NULL, "Directory of plugin definitions"},
    {"max-prune", FLAG_TEXT, AT(max_prune), NULL, "The controller's --max-prune"},
    {"kube-version", FLAG_TEXT, AT(kube_version), NULL, "The cluster's version, for Helm and plugins"},
    {"api-versions", FLAG_LIST, AT(api_versions), NULL, "The cluster's APIs, for Helm and plugins"},
    {"live", FLAG_BOOL, AT(live), "false",
     "Take the Applications from the cluster, compare with it, and dry-run each write"},
    {"application-namespaces", FLAG_LIST, AT(application_namespaces), NULL,
     "With --live, the other namespaces that hold Applications"},
    {0},
};

const Command plan_command = {
    .name = "plan",
    .summary = "Show what a change to this checkout will do to every Application",
    .examples =
        "flotilla plan\nflotilla plan --base origin/main --head HEAD -o markdown\nflotilla plan --live -n argocd\n",
    .groups =
        (const FlagGroup[]){
            {"Options", flags}, {"Rendering", render_flags, AT(render)}, {"Kubernetes", kube_flags, AT(kube)}, {0}},
    .options_size = sizeof(Options),
    .run = run,
};
