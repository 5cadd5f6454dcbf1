/* Puts the Kubernetes client and the live index in the hands of a test: see tests/e2e/kube_client.py.
 * It connects to the socket named by its argument, and answers each line of JSON with another. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "io/loop.h"
#include "io/task.h"
#include "kube/informer.h"
#include "live/live.h"

static struct {
    KubeClient *client;
    KubeInformer *informer;
    Live *live;
    json_t *owned, *told;
    int64_t sends_allowed;
    int updates;
} state;

static const char *optional(const json_t *args, const char *name)
{
    return json_string_value(doc_get(args, name));
}

static Error *do_connect(const json_t *args, json_t **out)
{
    (void)out;
    AUTO(kube_config_drop) KubeConfig *config = NULL;
    TRY(kube_config_load(&(KubeOverrides){.kubeconfig = optional(args, "kubeconfig")}, &config));
    kube_client_drop(&state.client);
    state.client = kube_client_new(config, &(KubeOptions){"driver", doc_bool(args, "read_only")});
    return NULL;
}

static Error *guard(void *user)
{
    (void)user;
    return state.sends_allowed-- > 0 ? NULL : error_new(ERR_UNAVAILABLE, "fenced");
}

static Error *do_send(const json_t *args, json_t **out)
{
    state.sends_allowed = doc_int(args, "sends_allowed");
    KubeRequest request = {.method = optional(args, "method"),
                           .path = doc_str(args, "path"),
                           .content_type = optional(args, "content_type"),
                           .json = doc_get(args, "body"),
                           .impersonate = optional(args, "impersonate"),
                           .guard = doc_get(args, "sends_allowed") ? guard : NULL,
                           .timeout_ms = doc_int(args, "timeout_ms")};
    return kube_call(state.client, &request, out);
}

static Error *do_discover(const json_t *args, json_t **out)
{
    const KubeResource *resource = NULL;
    TRY(kube_discover(state.client));
    TRY(kube_resource(state.client, doc_str(args, "group"), NULL, doc_str(args, "kind"), &resource));
    AUTO(buf_drop) Buf path = {0};
    kube_resource_path(&path, resource, "ns", "a b");
    *out = json_pack("{ss ss sO}", "path", buf_text(&path), "version", kube_server_version(state.client), "apiVersions",
                     kube_api_versions(state.client));
    return NULL;
}

static Error *do_openapi(const json_t *args, json_t **out)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(kube_openapi(state.client, doc_str(args, "api_version"), &text));
    return doc_parse(buf_view(&text), out);
}

static void on_event(void *user, const KubeEvent *event)
{
    (void)user;
    json_array_append_new(state.told,
                          json_pack("[ss o]", event->deleted ? "deleted" : "seen", event->name, doc_load(event->text)));
    if (text_is(event->name, "drop-the-informer"))
        kube_informer_drop(&state.informer);
}

static void on_listed(void *user)
{
    (void)user;
    json_array_append_new(state.told, json_pack("[ss]", "listed", ""));
}

static Error *do_inform(const json_t *args, json_t **out)
{
    (void)out;
    KubeInformerSpec spec = {"v1",
                             "ConfigMap",
                             "configmaps",
                             doc_str(args, "namespace"),
                             doc_str(args, "selector"),
                             .on_event = on_event,
                             .on_listed = on_listed};
    kube_informer_drop(&state.informer);
    state.informer = kube_informer_start(state.client, &spec);
    return kube_informer_wait(state.informer);
}

static Error *do_told(const json_t *args, json_t **out)
{
    (void)args;
    *out = state.told;
    state.told = json_array();
    return NULL;
}

static bool owns(void *user, const char *instance)
{
    (void)user;
    return doc_array_has(state.owned, instance);
}

static void on_change(void *user, const LiveChange *change)
{
    (void)user;
    static const char *const names[] = {"root", "descendant", "orphan"};
    json_array_append_new(state.told, json_pack("[ss s?]", names[change->what], change->key.name, change->instance));
    state.updates += change->is_update;
}

static Error *do_own(const json_t *args, json_t **out)
{
    (void)out;
    json_auto_t *before = state.owned;
    state.owned = json_deep_copy(doc_get(args, "instances"));
    DOC_EACH(instance, before)
        if (!owns(NULL, doc_str(instance, "")))
            live_release(state.live, doc_str(instance, ""));
    return NULL;
}

static Error *do_watch(const json_t *args, json_t **out)
{
    (void)out;
    AUTO(settings_drop) Settings *settings = NULL;
    TRY(settings_parse(doc_get(args, "settings"), &settings));
    live_limit_bodies((size_t)doc_int(args, "bodyLimit"));
    if (state.live)
        live_configure(state.live, settings);
    else
        state.live = live_new(&(LiveSpec){state.client, doc_get(args, "cluster"), settings, owns, on_change});
    return live_ready(state.live);
}

static Error *do_complete(const json_t *args, json_t **out)
{
    (void)out;
    const char *kind = optional(args, "kind");
    return kind ? live_kind_complete(state.live, doc_str(args, "group"), kind) : live_complete(state.live);
}

static Error *do_roots(const json_t *args, json_t **out)
{
    *out = live_roots(state.live, doc_str(args, "instance"));
    return NULL;
}

static Error *do_get(const json_t *args, json_t **out)
{
    return live_get(state.live, live_key_of(args), optional(args, "version"), (unsigned)doc_int(args, "flags"), out);
}

static Error *do_tree(const json_t *args, json_t **out)
{
    json_auto_t *roots = live_roots(state.live, doc_str(args, "instance"));
    LiveTreeSpec spec = {doc_str(args, "instance"), roots, .orphan_ns = optional(args, "orphans")};
    json_array_extend(roots, doc_get(args, "also"));
    return live_tree(state.live, &spec, out);
}

static Error *do_stats(const json_t *args, json_t **out)
{
    (void)args;
    LiveStats stats = live_stats(state.live);
    *out = json_pack("{si sI sI sI}", "updates", state.updates, "objects", (json_int_t)stats.objects, "kinds",
                     (json_int_t)stats.kinds, "bodies", (json_int_t)stats.bodies);
    return NULL;
}

static Error *answer(int fd, Str line)
{
    static const struct {
        const char *name;
        Error *(*run)(const json_t *args, json_t **out);
    } commands[] = {{"connect", do_connect},   {"send", do_send},   {"discover", do_discover}, {"openapi", do_openapi},
                    {"inform", do_inform},     {"told", do_told},   {"own", do_own},           {"watch", do_watch},
                    {"complete", do_complete}, {"roots", do_roots}, {"get", do_get},           {"tree", do_tree},
                    {"stats", do_stats}};
    json_auto_t *args = doc_load(line);
    json_t *result = NULL;
    size_t at = 0;
    while (at < COUNT(commands) && !doc_is(args, "command", commands[at].name))
        at++;
    AUTO(error_drop)
    Error *err = at < COUNT(commands) ? commands[at].run(args, &result) : error_new(ERR_USAGE, "no such command");
    json_auto_t *reply = err ? json_pack("{ss si si}", "error", err->message, "kind", err->kind, "code", err->code)
                             : json_pack("{so?}", "result", result);
    AUTO(buf_drop) Buf text = {0};
    doc_write(&text, reply);
    buf_add_char(&text, '\n');
    return fd_write_all(fd, buf_view(&text));
}

static Error *serve(void *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", (const char *)path);
    AUTO(fd_drop) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return error_errno("connecting to the test");
    for (AUTO(buf_drop) Buf line = {0};;) {
        TRY(task_wait_fd(fd, false, NO_TIMEOUT));
        ssize_t count = read(fd, buf_reserve(&line, 4 * KIB), 4 * KIB);
        if (count <= 0)
            return NULL;
        buf_resize(&line, line.len + (size_t)count);
        if (!str_ends(buf_view(&line), "\n"))
            continue;
        TRY(answer(fd, buf_view(&line)));
        buf_resize(&line, 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    signal(SIGPIPE, SIG_IGN);
    state.told = json_array();
    AUTO(error_drop) Error *err = loop_main(serve, argv[1]);
    if (err)
        fprintf(stderr, "%s\n", err->message);
    live_drop(&state.live);
    kube_informer_drop(&state.informer);
    kube_client_drop(&state.client);
    json_decref(MOVE(state.owned));
    json_decref(MOVE(state.told));
    return err != NULL;
}
