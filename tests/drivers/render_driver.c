/* A renderer for end-to-end tests: render_driver SETTINGS
 *
 * Each line of standard input is a request, with the members of RenderRequest and an "id", a "call" and a "timeoutMs"
 * after which the caller gives up. Requests run side by side, and each answer is a line of standard output. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/metrics.h"
#include "budget/budget.h"
#include "io/loop.h"
#include "io/pool.h"
#include "io/task.h"
#include "plugin/host.h"
#include "plugin/worker.h"
#include "render/details.h"
#include "render/jsonnet.h"
#include "render/renderer.h"

typedef struct {
    Renderer *renderer;
    json_t *request, *answer;
    Signal finished;
} Call;

static void note_wait(void *user, RenderWait what)
{
    doc_set_str(user, "waited", what == RENDER_WAIT_TOOL ? "tool" : "plugin");
}

static RenderRequest request_of(const json_t *json, json_t *answer)
{
    return (RenderRequest){
        .repo = doc_get(json, "repo"),
        .source = doc_get(json, "source"),
        .revision = doc_str(json, "revision"),
        .no_cache = doc_bool(json, "no_cache"),
        .trial = doc_bool(json, "trial"),
        .fresh_since_ms = clock_ms(),
        .app_name = doc_str(json, "app_name"),
        .namespace = doc_str(json, "namespace"),
        .project_name = doc_str(json, "project_name"),
        .generate_paths = doc_str(json, "generate_paths"),
        .app_label_key = doc_str(json, "app_label_key"),
        .kube_version = doc_str(json, "kube_version"),
        .api_versions = doc_get(json, "api_versions"),
        .repos = doc_get(json, "repos"),
        .helm_repo_creds = doc_get(json, "helm_repo_creds"),
        .kustomize_options = doc_get(json, "kustomize_options"),
        .enabled_source_types = doc_get(json, "enabled_source_types"),
        .has_multiple_sources = doc_get(json, "ref_sources") != NULL,
        .ref_sources = doc_get(json, "ref_sources"),
        .priority = (int)doc_int(json, "priority"),
        .on_wait = note_wait,
        .user = answer,
    };
}

static Error *generate(ManifestSource *source, const RenderRequest *request, json_t *answer)
{
    AUTO(render_result_drop) RenderResult *result = NULL;
    TRY(source->generate(source, request, &result));
    doc_set_str(answer, "text", buf_text(&result->manifests));
    doc_set_str(answer, "revision", result->revision);
    doc_set_str(answer, "type", source_type_name(result->source_type));
    doc_set_str(answer, "files", result->files);
    doc_set_str(answer, "reason", result->reason);
    doc_set_take(answer, "cached", json_boolean(result->cached));
    doc_set_copy(answer, "commands", result->commands);
    return NULL;
}

static Error *dispatch(const Call *call)
{
    RenderRequest request = request_of(call->request, call->answer);
    ManifestSource *source = renderer_source(call->renderer);
    json_auto_t *value = NULL;
    if (doc_is(call->request, "call", "details")) {
        TRY(renderer_app_details(call->renderer, &request, &value));
    } else if (doc_is(call->request, "call", "apps")) {
        TRY(renderer_list_apps(call->renderer, &request, &value));
    } else if (doc_is(call->request, "call", "changed")) {
        bool changed = false;
        AUTO_FREE char *revision = NULL;
        TRY(source->paths_changed(source, &request, doc_str(call->request, "since"), &changed, &revision));
        value = json_boolean(changed);
    } else if (doc_is(call->request, "call", "metrics")) {
        AUTO(buf_drop) Buf text = {0};
        TRY(metrics_write(&text, NULL));
        value = doc_string(buf_view(&text));
    } else {
        return generate(source, &request, call->answer);
    }
    doc_set_copy(call->answer, "value", value);
    return NULL;
}

static void make_call(void *user)
{
    Call *call = user;
    AUTO(error_drop) Error *err = dispatch(call);
    if (err)
        doc_set_str(call->answer, "error", err->kind == ERR_CANCELLED ? "gave up" : err->message);
    signal_wake_all(&call->finished);
}

static void serve(void *user)
{
    Call *call = user;
    call->answer = json_pack("{s:I}", "id", (json_int_t)doc_int(call->request, "id"));
    Task *task = task_start(make_call, call);
    int64_t timeout_ms = doc_int(call->request, "timeoutMs");
    error_discard(signal_wait(&call->finished, timeout_ms > 0 ? timeout_ms : NO_TIMEOUT));
    task_drop(&task);
    AUTO(buf_drop) Buf line = {0};
    doc_write(&line, call->answer);
    buf_add_char(&line, '\n');
    error_discard(fd_write_all(STDOUT_FILENO, buf_view(&line)));
    json_decref(call->request);
    json_decref(call->answer);
    free(call);
}

static Error *serve_input(Renderer *renderer)
{
    AUTO(task_group_drop) TaskGroup calls = {0};
    AUTO(buf_drop) Buf input = {0};
    for (;;) {
        TRY(task_wait_fd(STDIN_FILENO, false, NO_TIMEOUT));
        ssize_t count = read(STDIN_FILENO, buf_reserve(&input, 64 * KIB), 64 * KIB);
        if (count <= 0)
            return NULL;
        buf_resize(&input, input.len + (size_t)count);
        for (Str line, rest; str_cut(buf_view(&input), '\n', &line, &rest); buf_consume(&input, line.len + 1)) {
            Call *call = NEW(Call);
            *call = (Call){renderer, doc_load(line)};
            task_spawn(&calls, serve, call);
        }
    }
}

static Error *run(void *settings)
{
    ReposOptions repo_options = repos_default_options();
    repo_options.cache_dir = doc_str(settings, "cacheDir");
    AUTO(repos_drop) Repos *repos = NULL;
    TRY(repos_new(&repo_options, &repos));

    budget_configure(doc_int(settings, "memoryBudget"), NULL);
    RendererOptions options = renderer_default_options();
    options.repos = repos;
    options.cache_dir = repo_options.cache_dir;
    options.parallelism = doc_int(settings, "parallelism");
    if (doc_get(settings, "cacheExpirationMs"))
        options.cache_expiration_ms = doc_int(settings, "cacheExpirationMs");
    if (doc_get(settings, "cacheSize"))
        options.cache_size = doc_int(settings, "cacheSize");
    AUTO(strlist_drop) StrList exclusions = doc_to_strlist(doc_get(settings, "exclusions"));
    options.plugin_exclusions = &exclusions;
    AUTO(plugin_host_drop) PluginHost *host = NULL;
    if (doc_get(settings, "pluginDir")) {
        TRY(plugin_host_new(&(PluginHostOptions){.parallelism = (int)options.parallelism}, &host));
        TRY(plugin_host_load_dir(host, doc_str(settings, "pluginDir")));
        options.plugins = plugin_host_provider(host);
    }
    AUTO(renderer_drop) Renderer *renderer = NULL;
    TRY(renderer_new(&options, &renderer));
    return serve_input(renderer);
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_is(argv[1], JSONNET_WORKER_COMMAND))
        return jsonnet_worker_main(argc - 1, argv + 1);
    if (argc > 1 && text_is(argv[1], WORKER_COMMAND))
        return worker_main(argc - 1, argv + 1);
    json_auto_t *settings = argc == 2 ? doc_load(str_of(argv[1])) : NULL;
    AUTO(error_drop) Error *err = loop_main(run, settings);
    pool_stop();
    if (err)
        error_discard(fd_write_all(STDERR_FILENO, str_of(err->message)));
    return err != NULL;
}
