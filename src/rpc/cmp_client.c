#include "rpc/cmp_client.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/map.h"
#include "rpc/methods.h"
#include "rpc/sidecar_queue.h"

#define SOCKET_SUFFIX ".sock"
#define QUESTION_TIMEOUT_MS (90 * SECOND_MS)
enum { MAX_VERDICTS = 8192, QUESTIONS_AT_ONCE = 4 };

struct CmpClient {
    PluginProvider provider;
    CmpClientOptions options;
    Map sidecars; /* by name */
    SidecarQueue *queue;
    Gate questions;   /* discovery and parameters, which never wait behind runs */
    json_t *verdicts; /* of discovery, by call key */
    Gate packing;
    Parcel *last_parcel; /* one commit's Applications tend to come together */
    char *last_source_id;
};

static Error *list_names(const CmpClient *client, StrList *names)
{
    AUTO(strlist_drop) StrList files = {0};
    Error *err = fs_list(client->options.socket_dir, &files);
    if (error_is(err, ERR_NOT_FOUND))
        error_drop(&err);
    for (size_t i = 0; i < files.len; i++)
        if (text_ends(files.items[i], SOCKET_SUFFIX))
            strlist_add_take(names, str_dup((Str){files.items[i], strlen(files.items[i]) - strlen(SOCKET_SUFFIX)}));
    return err;
}

static Error *provider_list(void *self, json_t **out)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(list_names(self, &names));
    strlist_sort_unique(&names);
    *out = doc_from_strlist(&names);
    return NULL;
}

/* ERR_NOT_FOUND if there is no plugin of that name. */
static Error *sidecar_named(CmpClient *client, const char *name, Sidecar **out)
{
    Sidecar *sidecar = map_get(&client->sidecars, name);
    if (!sidecar) {
        AUTO_FREE char *path = text_printf("%s/%s" SOCKET_SUFFIX, client->options.socket_dir, name);
        if (strchr(name, '/') || !fs_exists(path))
            return error_new(ERR_NOT_FOUND, "could not find cmp-server plugin with name \"%s\"", name);
        sidecar = sidecar_new(path);
        map_put(&client->sidecars, name, sidecar);
    }
    TRY(error_wrap(sidecar_greet(sidecar), "plugin %s", name));
    *out = sidecar;
    return NULL;
}

static Error *parcel_for(CmpClient *client, const PluginCall *call, Parcel **out)
{
    if (text_empty(call->source_id))
        return parcel_pack(call->dir, client->options.exclusions, client->options.temp_dir, out);
    TRY(gate_enter(&client->packing));
    AUTO(gate_release) Gate *held = &client->packing;
    if (!text_is(call->source_id, client->last_source_id)) {
        Parcel *parcel = NULL;
        TRY(parcel_pack(call->dir, client->options.exclusions, client->options.temp_dir, &parcel));
        parcel_drop(&client->last_parcel);
        client->last_parcel = parcel;
        text_set(&client->last_source_id, call->source_id);
    }
    *out = parcel_ref(client->last_parcel);
    return NULL;
}

static Error *ask(CmpClient *client, Sidecar *sidecar, const GrpcMethod *method, const PluginCall *call, json_t **reply)
{
    TRY(gate_enter(&client->questions));
    AUTO(gate_release) Gate *held = &client->questions;
    AUTO(parcel_drop) Parcel *parcel = NULL;
    TRY(parcel_for(client, call, &parcel));
    PluginCall without_credentials = *call;
    without_credentials.git_env = NULL;
    return sidecar_upload(sidecar, method, parcel, &without_credentials, QUESTION_TIMEOUT_MS, reply);
}

static Error *sidecar_matches(CmpClient *client, Sidecar *sidecar, const PluginCall *call, bool *matched)
{
    Digest key = sidecar_call_key(sidecar, call->source_id, call);
    const json_t *verdict = call->fresh ? NULL : json_object_get(client->verdicts, key.hex);
    if (verdict) {
        *matched = json_is_true(verdict);
        return NULL;
    }
    json_auto_t *reply = NULL;
    TRY(ask(client, sidecar, &RPC_CMP_MATCH, call, &reply));
    *matched = doc_bool(reply, "isSupported");
    if (json_object_size(client->verdicts) >= MAX_VERDICTS)
        json_object_clear(client->verdicts);
    if (!text_empty(call->source_id))
        json_object_set_new(client->verdicts, key.hex, json_boolean(*matched));
    return NULL;
}

/* A sidecar that discovers and has lost its socket is restarting: "no plugin" would render the bare directory. */
static Error *discovery_candidates(const CmpClient *client, StrList *names)
{
    TRY(list_names(client, names));
    for (MapIter it = map_iter(&client->sidecars); map_next(&it);)
        if (((Sidecar *)it.value)->discovers)
            strlist_add(names, it.key);
    strlist_sort_unique(names);
    return NULL;
}

static Error *provider_detect(void *self, const char *name, const PluginCall *call, char **found)
{
    CmpClient *client = self;
    bool named = !text_empty(name);
    AUTO(strlist_drop) StrList names = {0};
    if (named)
        strlist_add(&names, name);
    else
        TRY(discovery_candidates(client, &names));
    *found = NULL;
    for (size_t i = 0; i < names.len && !*found; i++) {
        Sidecar *sidecar = NULL;
        Error *err = sidecar_named(client, names.items[i], &sidecar);
        if (named && error_is(err, ERR_NOT_FOUND) && !map_has(&client->sidecars, name)) {
            error_drop(&err);
            return NULL;
        }
        if (error_is(err, ERR_NOT_FOUND))
            err->kind = ERR_UNAVAILABLE;
        if (err)
            return err;
        bool matched = named;
        if (sidecar->discovers)
            TRY(error_wrap(sidecar_matches(client, sidecar, call, &matched), "plugin %s", names.items[i]));
        if (matched)
            *found = text_dup(names.items[i]);
    }
    return NULL;
}

static Error *provider_generate(void *self, const char *name, const PluginCall *call, Buf *out)
{
    CmpClient *client = self;
    Sidecar *sidecar = NULL;
    TRY(sidecar_named(client, name, &sidecar));
    AUTO(parcel_drop) Parcel *parcel = NULL;
    TRY(parcel_for(client, call, &parcel));
    return sidecar_queue_generate(client->queue, sidecar, parcel, call, out);
}

static Error *provider_parameters(void *self, const char *name, const PluginCall *call, json_t **announcements)
{
    Sidecar *sidecar = NULL;
    TRY(sidecar_named(self, name, &sidecar));
    json_auto_t *reply = NULL;
    TRY(ask(self, sidecar, &RPC_CMP_PARAMETERS, call, &reply));
    json_t *listed = doc_get(reply, "parameterAnnouncements");
    *announcements = listed ? json_incref(listed) : json_array();
    return NULL;
}

CmpClient *cmp_client_new(const CmpClientOptions *options)
{
    CmpClient *client = NEW(CmpClient);
    *client = (CmpClient){
        .provider = {.self = client,
                     .has_queue = true,
                     .list = provider_list,
                     .detect = provider_detect,
                     .generate = provider_generate,
                     .parameters = provider_parameters},
        .options = *options,
        .queue = sidecar_queue_new(options->parallelism, options->timeout_ms),
        .questions = {.limit = QUESTIONS_AT_ONCE},
        .verdicts = json_object(),
        .packing = {.limit = 1},
    };
    return client;
}

static void sidecar_release(void *sidecar)
{
    sidecar_drop((Sidecar **)&sidecar);
}

void cmp_client_drop(CmpClient **slot)
{
    CmpClient *client = MOVE(*slot);
    if (!client)
        return;
    sidecar_queue_drop(&client->queue);
    map_clear(&client->sidecars, sidecar_release);
    json_decref(client->verdicts);
    parcel_drop(&client->last_parcel);
    free(client->last_source_id);
    free(client);
}

const PluginProvider *cmp_client_provider(const CmpClient *client)
{
    return &client->provider;
}
