#include "live/schemas.h"

#include "base/hash.h"
#include "base/map.h"
#include "io/pool.h"
#include "io/task.h"
#include "kube/discovery.h"

struct Schemas {
    KubeClient *client;
    Map by_api_version; /* NULL where the server has none */
    uint64_t server;    /* hash of the version that they are of */
    Gate gate;
};

Schemas *schemas_new(KubeClient *client)
{
    Schemas *schemas = NEW(Schemas);
    *schemas = (Schemas){.client = kube_client_ref(client), .gate = {.limit = 1}};
    return schemas;
}

static void release_schema(void *schema)
{
    schema_drop(&(Schema *){schema});
}

void schemas_drop(Schemas **handle)
{
    if (!*handle)
        return;
    map_clear(&(*handle)->by_api_version, release_schema);
    kube_client_drop(&(*handle)->client);
    mem_drop(handle);
}

typedef struct {
    Buf document;
    Schema *schema;
} Compilation;

static Error *compile(void *user)
{
    Compilation *work = user;
    return schema_compile(buf_view(&work->document), &work->schema);
}

static Error *fetch_schema(Schemas *schemas, const char *api_version)
{
    /* One at a time: callers share the answer, and a document is megabytes. */
    TRY(gate_enter(&schemas->gate));
    AUTO(gate_release) Gate *held = &schemas->gate;
    if (map_has(&schemas->by_api_version, api_version))
        return NULL;
    Compilation work = {0};
    Error *err = kube_openapi(schemas->client, api_version, &work.document);
    if (error_is(err, ERR_NOT_FOUND))
        error_drop(&err);
    else if (!err)
        err = pool_run(compile, &work);
    buf_drop(&work.document);
    if (err)
        schema_drop(&work.schema);
    else
        map_put(&schemas->by_api_version, api_version, work.schema);
    return error_is(err, ERR_CANCELLED) ? err : error_wrap(err, "reading the OpenAPI schema of %s", api_version);
}

Error *schemas_get(Schemas *schemas, const char *api_version, Schema **out)
{
    /* Built-in types change only with the server. */
    uint64_t server = hash_fast(str_of(kube_server_version(schemas->client)), 0);
    if (schemas->server != server)
        map_clear(&schemas->by_api_version, release_schema);
    schemas->server = server;
    if (schema_is_wanted(api_version) && !map_has(&schemas->by_api_version, api_version))
        TRY(fetch_schema(schemas, api_version));
    const Schema *schema = map_get(&schemas->by_api_version, api_version);
    *out = schema ? schema_ref(schema) : NULL;
    return NULL;
}
