#include "rpc/cmp_client.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/map.h"
#include "rpc/methods.h"
#include "rpc/pack_transfer.h"
#include "rpc/sidecar.h"
#include "rpc/sidecar_queue.h"
#include "rpc/upload.h"

#define SOCKET_SUFFIX ".sock"
#define QUESTION_TIMEOUT_MS (90 * SECOND_MS)
/* A stock sidecar sends SIGKILL this long after its caller has gone. */
#define STOCK_KILL_DELAY_MS (5 * SECOND_MS)
/* A Pod's containers start one after another, each once its image is there. */
#define SIDECAR_START_MS MINUTE_MS

enum { ARCHIVES_KEPT = 3 };

struct CmpClient {
    PluginProvider provider;
    CmpClientOptions options;
    int64_t started_ms;
    Map sidecars; /* by name */
    SidecarQueue queue;
    Gate packing;
    Map archives; /* the last few, by source: one commit's Applications tend to come together */
};

static char *socket_path(const CmpClient *client, const char *name)
{
    return text_printf("%s/%s" SOCKET_SUFFIX, client->options.socket_dir, name);
}

/* A sidecar that has lost its socket is restarting, and "no such plugin" would have its Applications fail for good, or
 * be rendered as bare directories. So it is not forgotten, and those that an earlier process knew count too. */
static Error *notice_sidecars(CmpClient *client)
{
    AUTO(strlist_drop) StrList files = {0};
    Error *err = fs_list(client->options.socket_dir, &files);
    if (error_is(err, ERR_NOT_FOUND))
        error_drop(&err);
    for (size_t i = 0; i < files.len; i++) {
        if (!text_ends(files.items[i], SOCKET_SUFFIX) && !text_ends(files.items[i], SOCKET_SUFFIX SIDECAR_NOTE_SUFFIX))
            continue;
        size_t length = strlen(files.items[i]) - strlen(SOCKET_SUFFIX);
        length -= text_ends(files.items[i], SOCKET_SUFFIX) ? 0 : strlen(SIDECAR_NOTE_SUFFIX);
        AUTO_FREE char *name = str_dup((Str){files.items[i], length});
        AUTO_FREE char *path = socket_path(client, name);
        if (!map_has(&client->sidecars, name))
            map_put(&client->sidecars, name, sidecar_new(path));
    }
    return err;
}

static Error *list_names(CmpClient *client, StrList *names)
{
    Error *err = notice_sidecars(client);
    for (MapIter it = map_iter(&client->sidecars); map_next(&it);)
        if (!sidecar_was_removed(it.value))
            strlist_add(names, it.key);
    strlist_sort_unique(names);
    return err;
}

static Error *provider_list(void *self, json_t **out)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(list_names(self, &names));
    *out = doc_from_strlist(&names);
    return NULL;
}

/* Waits. */
static Error *reach_sidecar(CmpClient *client, const char *name, Sidecar **out)
{
    if (!map_has(&client->sidecars, name))
        TRY(notice_sidecars(client));
    *out = map_get(&client->sidecars, name);
    if (!*out)
        return error_new(ERR_UNAVAILABLE, "could not find cmp-server plugin with name \"%s\"", name);
    return error_wrap(sidecar_greet(*out), "plugin %s", name);
}

static void archive_release(void *archive)
{
    packed_source_drop((PackedSource **)&archive);
}

static Error *archive_for(CmpClient *client, const PluginCall *call, bool without_packs, PackedSource **out)
{
    AUTO(strlist_drop) StrList exclusions = {0};
    if (without_packs)
        strlist_add(&exclusions, PLUGIN_PACK_DIR "/*");
    if (text_empty(call->source_id))
        return packed_source_new(call->dir, &exclusions, client->options.temp_dir, out);
    TRY(gate_enter(&client->packing));
    AUTO(gate_release) Gate *held = &client->packing;
    AUTO_FREE char *key = text_printf("%s %d", call->source_id, without_packs);
    PackedSource *archive = map_remove(&client->archives, key);
    if (!archive)
        TRY(packed_source_new(call->dir, &exclusions, client->options.temp_dir, &archive));
    map_put(&client->archives, key, archive);
    MapIter oldest = map_iter(&client->archives);
    if (map_count(&client->archives) > ARCHIVES_KEPT && map_next(&oldest))
        archive_release(map_remove(&client->archives, oldest.key));
    *out = packed_source_ref(archive);
    return NULL;
}

static Error *ask(CmpClient *client, Sidecar *sidecar, const GrpcMethod *method, const PluginCall *call, json_t **reply)
{
    AUTO(packed_source_drop) PackedSource *archive = NULL;
    TRY(archive_for(client, call, false, &archive));
    PluginCall without_credentials = *call;
    without_credentials.git_env = NULL;
    return sidecar_upload(sidecar, method, archive, &without_credentials, QUESTION_TIMEOUT_MS, reply);
}

static Error *provider_detect(void *self, const char *name, const PluginCall *call, char **found)
{
    CmpClient *client = self;
    bool named = !text_empty(name);
    AUTO(strlist_drop) StrList names = {0};
    TRY(list_names(client, &names));
    *found = NULL;
    for (size_t i = 0; i < names.len && !*found; i++) {
        if (named && !text_is(names.items[i], name))
            continue;
        Sidecar *sidecar = map_get(&client->sidecars, names.items[i]);
        /* The absence of a plugin that has said that it does not discover concerns only those who name it. */
        if (!named && !sidecar->discovers && !fs_exists(sidecar->path))
            continue;
        TRY(error_wrap(sidecar_greet(sidecar), "plugin %s", names.items[i]));
        json_auto_t *reply = NULL;
        if (sidecar->discovers)
            TRY(error_wrap(ask(client, sidecar, &RPC_CMP_MATCH, call, &reply), "plugin %s", names.items[i]));
        if (reply ? doc_bool(reply, "isSupported") : named)
            *found = text_dup(names.items[i]);
    }
    return NULL;
}

typedef struct {
    CmpClient *client;
    const char *name;
    const PluginCall *call;
    Buf *out;
} Generation;

static Error *take_reply(const json_t *reply, const Generation *generation)
{
    TRY(manifests_to_lines(doc_get(reply, "manifests"), generation->out));
    const char *reason = doc_str(reply, "reason");
    PluginOutcome *outcome = generation->call->outcome;
    if (!outcome)
        return NULL;
    *outcome = (PluginOutcome){doc_bool(reply, "reused"), doc_int(reply, "ageMs"), *reason ? text_dup(reason) : NULL};
    snprintf(outcome->files.hex, sizeof outcome->files.hex, "%s", doc_str(reply, "files"));
    return NULL;
}

static Error *run_plugin(void *user)
{
    const Generation *generation = user;
    CmpClient *client = generation->client;
    const PluginCall *call = generation->call;
    Sidecar *sidecar = NULL;
    TRY(reach_sidecar(client, generation->name, &sidecar));
    AUTO(packed_source_drop) PackedSource *archive = NULL;
    bool packs_go_apart = call->packs && sidecar->keeps_packs;
    if (packs_go_apart)
        TRY(error_wrap(pack_transfer_send(sidecar, call), "sending the Git history"));
    TRY(archive_for(client, call, packs_go_apart, &archive));
    int64_t timeout_ms = sidecar->is_flotilla ? NO_TIMEOUT : client->options.timeout_ms, began = clock_ms();
    json_auto_t *reply = NULL;
    Error *err = sidecar_upload(sidecar, &RPC_CMP_GENERATE, archive, call, timeout_ms, &reply);
    if (!err)
        return take_reply(reply, generation);
    if (timeout_ms == NO_TIMEOUT || err->kind == ERR_CANCELLED ||
        clock_ms() - began < timeout_ms - RPC_DEADLINE_MARGIN_MS)
        return err;
    error_discard(task_sleep(STOCK_KILL_DELAY_MS));
    err->kind = ERR_FAILED;
    return error_wrap(err, "the plugin ran longer than --plugin-timeout, %s", duration_format(timeout_ms).text);
}

static Error *provider_generate(void *self, const char *name, const PluginCall *call, Buf *out)
{
    CmpClient *client = self;
    return sidecar_queue_run(&client->queue, name, call, run_plugin, &(Generation){client, name, call, out});
}

/* One that is away keeps its last fingerprint, or all its absences would share what was cached during one of them. */
static char *provider_fingerprint(void *self, const char *name)
{
    const CmpClient *client = self;
    const Sidecar *sidecar = map_get(&client->sidecars, name);
    AUTO_FREE char *path = socket_path(client, name);
    AUTO_FREE char *present = sidecar_incarnation(path);
    return text_dup(text_empty(present) && sidecar ? sidecar->incarnation : present);
}

static Error *provider_parameters(void *self, const char *name, const PluginCall *call, json_t **announcements)
{
    Sidecar *sidecar = NULL;
    TRY(reach_sidecar(self, name, &sidecar));
    json_auto_t *reply = NULL;
    TRY(ask(self, sidecar, &RPC_CMP_PARAMETERS, call, &reply));
    json_t *listed = doc_get(reply, "parameterAnnouncements");
    *announcements = listed ? json_incref(listed) : json_array();
    return NULL;
}

/* Argo CD's sidecar has no queue, and does not say what it runs. */
static json_t *queue_of_sidecar(Sidecar *sidecar, const char *name)
{
    bool can_tell = !error_discard(sidecar_greet(sidecar)) && sidecar->is_flotilla;
    json_auto_t *queues = can_tell ? rpc_queues_call(sidecar->client) : NULL;
    json_t *queue = json_array_get(queues, 0);
    if (json_is_object(queue))
        return json_incref(queue);
    return json_pack("{s:[{s:o,s:[]}]}", "plugins", "name", doc_string(str_of(name)), "waiting");
}

static json_t *provider_queues(void *self)
{
    CmpClient *client = self;
    AUTO(strlist_drop) StrList names = {0};
    error_discard(list_names(client, &names));
    json_t *queues = json_array();
    for (size_t i = 0; i < names.len; i++) {
        json_t *queue = queue_of_sidecar(map_get(&client->sidecars, names.items[i]), names.items[i]);
        sidecar_queue_describe(&client->queue, names.items[i],
                               doc_get(json_array_get(doc_get(queue, "plugins"), 0), "waiting"));
        json_array_append_new(queues, queue);
    }
    return queues;
}

CmpClient *cmp_client_new(const CmpClientOptions *options)
{
    CmpClient *client = NEW(CmpClient);
    *client = (CmpClient){
        .provider = {.self = client,
                     .list = provider_list,
                     .detect = provider_detect,
                     .generate = provider_generate,
                     .parameters = provider_parameters,
                     .fingerprint = provider_fingerprint,
                     .queues = provider_queues},
        .options = *options,
        .queue.line.limit = (int)MIN(options->parallelism, INT32_MAX),
        .packing = {.limit = 1},
        .started_ms = clock_ms(),
    };
    error_discard(notice_sidecars(client));
    return client;
}

static void sidecar_release(void *sidecar)
{
    sidecar_drop((Sidecar **)&sidecar);
}

void cmp_client_drop(CmpClient **client)
{
    CmpClient *self = MOVE(*client);
    if (!self)
        return;
    map_clear(&self->sidecars, sidecar_release);
    map_clear(&self->archives, archive_release);
    free(self);
}

const PluginProvider *cmp_client_provider(const CmpClient *client)
{
    return &client->provider;
}

bool cmp_client_awaits(const CmpClient *client, const char *name)
{
    return !text_empty(name) && !map_has(&client->sidecars, name) && clock_ms() - client->started_ms < SIDECAR_START_MS;
}
