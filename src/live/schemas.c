#include "live/schemas.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "io/pool.h"
#include "io/task.h"
#include "kube/discovery.h"

enum { TRIES = 3, PAUSE_MS = 200, FAILURE_KEPT_MS = 1000, ABSENCE_KEPT_MS = 30000 };

typedef struct {
    Schema *schema;
    char *failure;
    int64_t until_ms; /* without a schema, when to ask again */
} Known;

struct Schemas {
    KubeClient *client;
    Map by_api_version; /* of Known */
    uint64_t server;    /* hash of the version that they are of */
    Gate gate;
};

Schemas *schemas_new(KubeClient *client)
{
    Schemas *schemas = NEW(Schemas);
    *schemas = (Schemas){.client = kube_client_ref(client), .gate = {.limit = 1}};
    return schemas;
}

static void release_known(void *user)
{
    Known *known = user;
    if (!known)
        return;
    schema_drop(&known->schema);
    free(known->failure);
    free(known);
}

void schemas_drop(Schemas **handle)
{
    if (!*handle)
        return;
    map_clear(&(*handle)->by_api_version, release_known);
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

/* Without the schema of a built-in kind, an apply would replace the lists that it must merge. */
static Error *download(Schemas *schemas, const char *api_version, Schema **out)
{
    Compilation work = {0};
    AUTO(error_drop) Error *err = kube_openapi(schemas->client, api_version, &work.document);
    if (!err)
        err = pool_run(compile, &work);
    buf_drop(&work.document);
    AUTO(schema_drop) Schema *schema = work.schema;
    if (!schema_is_required(api_version) && error_is(err, ERR_NOT_FOUND))
        return NULL;
    if (!err && schema_is_required(api_version) && !schema_has_kinds(schema))
        return error_new(ERR_UNAVAILABLE, "the document describes no kind");
    if (!err)
        *out = MOVE(schema);
    return MOVE(err);
}

static bool is_known(const Schemas *schemas, const char *api_version)
{
    const Known *known = map_get(&schemas->by_api_version, api_version);
    return known && (known->schema || clock_ms() < known->until_ms);
}

static Error *fetch_schema(Schemas *schemas, const char *api_version)
{
    /* One at a time: callers share the answer, and a document is megabytes. */
    TRY(gate_enter(&schemas->gate));
    AUTO(gate_release) Gate *held = &schemas->gate;
    if (is_known(schemas, api_version))
        return NULL;
    Schema *schema = NULL;
    AUTO(error_drop) Error *err = download(schemas, api_version, &schema);
    for (int tries = 1; error_is(err, ERR_NOT_FOUND) && tries < TRIES; tries++) {
        error_drop(&err);
        TRY(task_sleep(PAUSE_MS));
        err = download(schemas, api_version, &schema);
    }
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    Known *known = NEW(Known);
    *known =
        (Known){schema, err ? text_dup(err->message) : NULL, clock_ms() + (err ? FAILURE_KEPT_MS : ABSENCE_KEPT_MS)};
    release_known(map_put(&schemas->by_api_version, api_version, known));
    return NULL;
}

Error *schemas_get(Schemas *schemas, const char *api_version, Schema **out)
{
    /* Built-in types change only with the server. */
    uint64_t server = hash_fast(str_of(kube_server_version(schemas->client)), 0);
    if (schemas->server != server)
        map_clear(&schemas->by_api_version, release_known);
    schemas->server = server;
    if (schema_is_wanted(api_version) && !is_known(schemas, api_version))
        TRY(fetch_schema(schemas, api_version));
    const Known *known = map_get(&schemas->by_api_version, api_version);
    if (known && known->failure)
        return error_new(ERR_UNAVAILABLE, "reading the OpenAPI schema of %s: %s", api_version, known->failure);
    *out = known ? schema_ref(known->schema) : NULL;
    return NULL;
}
