#include "kube/discovery.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/doc.h"
#include "base/hash.h"
#include "kube/internal.h"
#include "kube/skim.h"

#define AGGREGATED(version) "application/json;g=apidiscovery.k8s.io;v=" version ";as=APIGroupDiscoveryList,"
enum { MISS_REFRESH_MS = 1000, DISCOVERY_TIMEOUT_MS = 20000, GROUPS_AT_ONCE = 8 };

typedef struct {
    const char *group, *version, *api_version;
    VEC(KubeResource) resources;
    const char *failure;
    bool unread; /* its resources need a request of their own */
} GroupVersion;

/* One attempt's findings, with each group's versions in the server's order of preference. */
typedef struct {
    KubeClient *client;
    Arena arena;
    VEC(GroupVersion) served;
    const char *server_version;
} Survey;

static void survey_drop(Survey *survey)
{
    for (size_t i = 0; i < survey->served.len; i++)
        vec_drop(&survey->served.items[i].resources);
    vec_drop(&survey->served);
    arena_drop(&survey->arena);
}

static const char *text_at(Survey *survey, Str object, const char *name)
{
    return arena_copy(&survey->arena, skim_plain(skim_get(object, name)));
}

static GroupVersion *add_version(Survey *survey, const char *group, const char *version)
{
    const char *api_version = *group ? arena_printf(&survey->arena, "%s/%s", group, version) : version;
    vec_push(&survey->served, (GroupVersion){group, version, api_version});
    return &survey->served.items[survey->served.len - 1];
}

static void add_resource(GroupVersion *served, const char *kind, const char *plural, bool namespaced, Str verbs,
                         bool has_status)
{
    bool watchable = str_contains(verbs, "\"list\"") && str_contains(verbs, "\"watch\"");
    if (*kind && *plural && !strchr(plural, '/'))
        vec_push(&served->resources, (KubeResource){served->group, served->version, served->api_version, kind, plural,
                                                    namespaced, watchable, .has_status = has_status});
}

static void read_aggregated_group(Survey *survey, Str item)
{
    const char *group = text_at(survey, skim_get(item, "metadata"), "name");
    Skim versions = skim_open(skim_get(item, "versions"));
    for (Str version; skim_next(&versions, NULL, &version);) {
        GroupVersion *served = add_version(survey, group, text_at(survey, version, "version"));
        if (str_is(skim_get(version, "freshness"), "\"Stale\"")) {
            served->failure = "the API server cannot reach the service behind it";
            continue;
        }
        Skim resources = skim_open(skim_get(version, "resources"));
        for (Str resource; skim_next(&resources, NULL, &resource);)
            add_resource(served, text_at(survey, skim_get(resource, "responseKind"), "kind"),
                         text_at(survey, resource, "resource"), str_is(skim_get(resource, "scope"), "\"Namespaced\""),
                         skim_get(resource, "verbs"), str_contains(skim_get(resource, "subresources"), "\"status\""));
    }
}

static void read_legacy_group(Survey *survey, Str item)
{
    const char *group = text_at(survey, item, "name");
    const char *preferred = text_at(survey, skim_get(item, "preferredVersion"), "version");
    if (*preferred)
        add_version(survey, group, preferred)->unread = true;
    Skim versions = skim_open(skim_get(item, "versions"));
    for (Str entry; skim_next(&versions, NULL, &entry);) {
        const char *version = text_at(survey, entry, "version");
        if (!text_is(version, preferred))
            add_version(survey, group, version)->unread = true;
    }
}

static Error *fetch(KubeClient *client, const char *path, const char *accept, KubeReply *reply)
{
    return kube_send(client, &(KubeRequest){.path = path, .accept = accept, .timeout_ms = DISCOVERY_TIMEOUT_MS}, reply);
}

static void read_legacy_core_version(Survey *survey, Str item)
{
    add_version(survey, "", arena_copy(&survey->arena, skim_plain(item)))->unread = true;
}

static Error *read_root(Survey *survey, const char *path)
{
    static const struct {
        const char *kind, *list;
        void (*read)(Survey *survey, Str item);
    } forms[] = {
        {"APIGroupDiscoveryList", "items", read_aggregated_group},
        {"APIGroupList", "groups", read_legacy_group},
        {"APIVersions", "versions", read_legacy_core_version},
    };
    AUTO(kube_reply_drop) KubeReply reply = {0};
    TRY(fetch(survey->client, path, AGGREGATED("v2") AGGREGATED("v2beta1") KUBE_JSON, &reply));
    Str body = buf_view(&reply.body), kind = skim_plain(skim_get(body, "kind"));
    for (size_t i = 0; i < COUNT(forms); i++) {
        Str list = str_is(kind, forms[i].kind) ? skim_get(body, forms[i].list) : STR(""), item;
        /* A list that is absent or cut short must not pass for an empty one. */
        if (list.len == 0)
            continue;
        for (Skim items = skim_open(list); skim_next(&items, NULL, &item);)
            forms[i].read(survey, item);
        return NULL;
    }
    return error_new(ERR_UNAVAILABLE, "%s%s does not answer as Kubernetes does", kube_client_server(survey->client),
                     path);
}

static void read_legacy_version(void *user, size_t index)
{
    Survey *survey = user;
    GroupVersion *served = &survey->served.items[index];
    if (!served->unread)
        return;
    AUTO(kube_reply_drop) KubeReply reply = {0};
    const char *path = arena_printf(&survey->arena, "%s/%s", *served->group ? "/apis" : "/api", served->api_version);
    AUTO(error_drop) Error *err = fetch(survey->client, path, NULL, &reply);
    if (err) {
        served->failure = arena_text(&survey->arena, err->message);
        return;
    }
    Str list = skim_get(buf_view(&reply.body), "resources");
    if (list.len == 0)
        served->failure = "the reply is not a list of resources";
    Skim resources = skim_open(list);
    for (Str resource; skim_next(&resources, NULL, &resource);) {
        const char *plural = text_at(survey, resource, "name");
        add_resource(served, text_at(survey, resource, "kind"), plural,
                     str_is(skim_get(resource, "namespaced"), "true"), skim_get(resource, "verbs"),
                     str_contains(list, arena_printf(&survey->arena, "\"%s/status\"", plural)));
    }
}

/* A server that is starting answers discovery without its custom kinds. A chart would drop what depends on them, and
 * that would be pruned. Other kinds of unreadiness, and a refusal to tell, say nothing about discovery. */
static Error *check_started(KubeClient *client)
{
    AUTO(kube_reply_drop) KubeReply reply = {0};
    AUTO(error_drop) Error *err = fetch(client, "/readyz", NULL, &reply);
    if (err && str_contains(buf_view(&reply.body), "[-]poststarthook/"))
        return error_new(ERR_UNAVAILABLE, "%s is still starting", kube_client_server(client));
    return reply.code ? NULL : MOVE(err);
}

static Error *survey_read(Survey *survey)
{
    AUTO(kube_reply_drop) KubeReply reply = {0};
    TRY(fetch(survey->client, "/version", NULL, &reply));
    const char *version = text_at(survey, buf_view(&reply.body), "gitVersion");
    version += *version == 'v';
    survey->server_version = arena_copy(&survey->arena, (Str){version, strspn(version, "0123456789.")});
    TRY(read_root(survey, "/api"));
    TRY(read_root(survey, "/apis"));
    for (size_t i = 0; i < survey->served.len; i++)
        if (survey->served.items[i].unread)
            return task_each(survey->served.len, GROUPS_AT_ONCE, read_legacy_version, survey);
    return NULL;
}

static Error *survey_run(Survey *survey)
{
    TRY(check_started(survey->client));
    TRY(survey_read(survey));
    /* It may have restarted meanwhile. */
    return check_started(survey->client);
}

/* One allocation: the resource, then its strings. */
static KubeResource *resource_copy(const KubeResource *found)
{
    const char *texts[] = {found->group, found->version, found->api_version, found->kind, found->plural};
    size_t size = sizeof(KubeResource);
    for (size_t i = 0; i < COUNT(texts); i++)
        size += strlen(texts[i]) + 1;
    KubeResource *copy = mem_new(1, size);
    *copy = *found;
    const char **fields[] = {&copy->group, &copy->version, &copy->api_version, &copy->kind, &copy->plural};
    char *next = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT(texts); i++) {
        *fields[i] = next;
        next = stpcpy(next, texts[i]) + 1;
    }
    return copy;
}

static void adopt_resource(Discovery *discovery, KubeResource found, Arena *arena)
{
    const char *exact = arena_printf(arena, "%s/%s/%s", found.group, found.version, found.kind);
    const char *best = arena_printf(arena, "%s//%s", found.group, found.kind);
    if (map_has(&discovery->by_name, exact))
        return;
    found.preferred = !map_has(&discovery->by_name, best);
    const char *identity = arena_printf(arena, "%s/%s/%d%d%d%d", exact, found.plural, found.namespaced, found.watchable,
                                        found.preferred, found.has_status);
    KubeResource *resource = map_get(&discovery->interned, identity);
    if (!resource)
        map_put(&discovery->interned, identity, resource = resource_copy(&found));
    map_put(&discovery->by_name, exact, resource);
    if (resource->preferred)
        map_put(&discovery->by_name, best, resource);
    vec_push(&discovery->resources, resource);
    discovery->fingerprint += hash_fast(str_of(identity), 0);
}

static json_t *list_api_versions(const Discovery *discovery)
{
    AUTO(strlist_drop) StrList names = {0};
    for (size_t i = 0; i < discovery->resources.len; i++) {
        const KubeResource *resource = discovery->resources.items[i];
        if (!resource->watchable)
            continue;
        strlist_add(&names, resource->api_version);
        strlist_addf(&names, "%s/%s", resource->api_version, resource->kind);
    }
    strlist_sort_unique(&names);
    return doc_from_strlist(&names);
}

static void adopt(Discovery *discovery, Survey *survey)
{
    uint64_t before = discovery->fingerprint;
    map_drop(&discovery->by_name);
    discovery->resources.len = 0;
    json_decref(discovery->failures);
    discovery->failures = json_object();
    text_set(&discovery->server_version, survey->server_version);
    discovery->fingerprint = hash_fast(str_of(survey->server_version), 0);
    for (size_t i = 0; i < survey->served.len; i++) {
        const GroupVersion *served = &survey->served.items[i];
        for (size_t j = 0; j < served->resources.len; j++)
            adopt_resource(discovery, served->resources.items[j], &survey->arena);
        if (!served->failure)
            continue;
        const char *why = arena_printf(&survey->arena, "%s is unavailable: %s", served->api_version, served->failure);
        json_object_set_new(discovery->failures, served->group, doc_string(str_of(why)));
        discovery->fingerprint += hash_fast(str_of(served->api_version), 1);
    }
    if (discovery->fingerprint == before)
        return;
    discovery->generation++;
    json_decref(discovery->api_versions);
    discovery->api_versions = list_api_versions(discovery);
}

Error *kube_discover(KubeClient *client)
{
    AUTO(kube_client_drop) KubeClient *held = kube_client_ref(client);
    Discovery *discovery = &client->discovery;
    uint64_t begun_before = discovery->begun;
    TRY(gate_enter(&discovery->gate));
    AUTO(gate_release) Gate *turn = &discovery->gate;
    /* An attempt that began after this call is as good as its own. */
    if (discovery->ended > begun_before)
        return error_copy(discovery->failure);

    discovery->begun++;
    AUTO(survey_drop) Survey survey = {.client = client};
    Error *err = survey_run(&survey);
    if (error_is(err, ERR_CANCELLED))
        return err;
    /* A 404 here must not read as "no such kind". */
    if (error_is(err, ERR_NOT_FOUND))
        err->kind = ERR_UNAVAILABLE;
    if (!err)
        adopt(discovery, &survey);
    discovery->ended = discovery->begun;
    discovery->ended_ms = clock_ms();
    error_drop(&discovery->failure);
    discovery->failure = error_wrap(err, "discovering APIs");
    return error_copy(discovery->failure);
}

const KubeResource *kube_resource_known(const KubeClient *client, const char *group, const char *version,
                                        const char *kind)
{
    AUTO_FREE char *name = text_printf("%s/%s/%s", group ? group : "", version ? version : "", kind);
    return map_get(&client->discovery.by_name, name);
}

Error *kube_resource(KubeClient *client, const char *group, const char *version, const char *kind,
                     const KubeResource **out)
{
    AUTO(kube_client_drop) KubeClient *held = kube_client_ref(client);
    const Discovery *discovery = &client->discovery;
    const KubeResource *resource = kube_resource_known(client, group, version, kind);
    if (!resource) {
        bool recent = discovery->ended && clock_ms() - discovery->ended_ms < MISS_REFRESH_MS;
        TRY(recent ? error_copy(discovery->failure) : kube_discover(client));
        resource = kube_resource_known(client, group, version, kind);
    }
    if (resource) {
        *out = resource;
        return NULL;
    }
    if (kube_group_failure(client, group))
        return error_new(ERR_UNAVAILABLE, "%s", kube_group_failure(client, group));
    return error_new(ERR_NOT_FOUND, "the server has no kind %s in %s%s%s", kind, group ? group : "",
                     text_empty(group) || text_empty(version) ? "" : "/", version ? version : "");
}

size_t kube_resource_count(const KubeClient *client)
{
    return client->discovery.resources.len;
}

const KubeResource *kube_resource_at(const KubeClient *client, size_t index)
{
    return client->discovery.resources.items[index];
}

const char *kube_group_failure(const KubeClient *client, const char *group)
{
    return json_string_value(json_object_get(client->discovery.failures, group ? group : ""));
}

const json_t *kube_group_failures(const KubeClient *client)
{
    return client->discovery.failures;
}

const char *kube_server_version(const KubeClient *client)
{
    return client->discovery.server_version ? client->discovery.server_version : "";
}

const json_t *kube_api_versions(const KubeClient *client)
{
    return client->discovery.api_versions;
}

uint64_t kube_discovery_generation(const KubeClient *client)
{
    return client->discovery.generation;
}

void kube_resource_path(Buf *path, const KubeResource *resource, const char *ns, const char *name)
{
    kube_path(path, resource->api_version, resource->plural, resource->namespaced ? ns : NULL, name);
}

Error *kube_openapi(KubeClient *client, const char *api_version, Buf *out)
{
    Str group, version;
    bool grouped = str_cut(str_of(api_version), '/', &group, &version);
    AUTO(buf_drop) Buf path = {0};
    buf_add(&path, grouped ? "/openapi/v3/apis/" : "/openapi/v3/api/");
    buf_add_url_escaped(&path, group);
    if (grouped) {
        buf_add_char(&path, '/');
        buf_add_url_escaped(&path, version);
    }
    AUTO(kube_reply_drop) KubeReply reply = {0};
    Error *err = kube_send(client, &(KubeRequest){.path = buf_text(&path)}, &reply);
    TRY(error_wrap(err, "fetching the schema of %s", api_version));
    if (out->len > 0) {
        buf_append(out, buf_view(&reply.body));
        return NULL;
    }
    buf_drop(out);
    *out = reply.body;
    reply.body = (Buf){0};
    return NULL;
}

void discovery_drop(Discovery *discovery)
{
    map_drop(&discovery->by_name);
    map_clear(&discovery->interned, free);
    vec_drop(&discovery->resources);
    json_decref(discovery->failures);
    json_decref(discovery->api_versions);
    free(discovery->server_version);
    error_drop(&discovery->failure);
}
