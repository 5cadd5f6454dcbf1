#include "fleet/apps.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/names.h"
#include "fleet/claims.h"
#include "io/task.h"
#include "kube/informer.h"
#include "kube/skim.h"

#define ARGOCD_MANAGER "argocd-application-controller"

/* What is kept only for an Application that this shard owns. */
typedef struct {
    char *text;               /* NULL until it has been seen or fetched */
    bool sending;             /* a request about it is under way */
    char *crossed;            /* a watch event that came meanwhile, and may be its echo */
    uint64_t written_version; /* from the last reply, until the watch has caught up with it */
} Kept;

typedef struct {
    App app; /* first, so that either points to the other */
    int64_t weight;
    uint64_t argocd_write; /* see last_argocd_write */
    ClaimSet *claims;
    Kept *kept;
    char names[]; /* the key, then the instance unless the key ends in it */
} Entry;

struct Apps {
    AppsSpec spec;
    KubeInformer *informer;
    Map entries;
    Claims *claims;
};

static Entry *entry_of(const App *app)
{
    return (Entry *)app;
}

void app_path(const char *key, Buf *path)
{
    const char *name = strchr(key, '/') + 1;
    AUTO_FREE char *ns = str_dup((Str){key, (size_t)(name - 1 - key)});
    kube_path(path, APP_API_VERSION, "applications", ns, name);
}

const Map *apps_all(const Apps *apps)
{
    return &apps->entries;
}

const App *apps_find(const Apps *apps, const char *key)
{
    return map_get(&apps->entries, key);
}

const App *apps_find_instance(const Apps *apps, Str instance)
{
    Str ns, name;
    if (!str_cut(instance, '_', &ns, &name)) {
        ns = str_of(kube_client_namespace(apps->spec.client));
        name = instance;
    }
    AUTO_FREE char *key = text_printf(STR_FMT "/" STR_FMT, STR_ARG(ns), STR_ARG(name));
    return apps_find(apps, key);
}

static size_t count_unvisited(const Apps *apps, const App *app, Map *visited)
{
    if (!app || map_has(visited, app->key))
        return 0;
    map_put(visited, app->key, NULL);
    size_t count = app->object_count;
    for (size_t i = 0; i < app->children.len; i++)
        count += count_unvisited(apps, apps_find(apps, app->children.items[i]), visited);
    return count;
}

size_t apps_count_descendants(const Apps *apps, const App *app)
{
    AUTO(map_drop) Map visited = {0};
    return count_unvisited(apps, app, &visited);
}

const App *apps_wanting(const Apps *apps, uint64_t cluster, LiveKey key, const App *except)
{
    return claims_find(apps->claims, cluster, key, except);
}

const App *apps_wanting_in(const Apps *apps, uint64_t cluster, const char *container, const App *except)
{
    return claims_find_in(apps->claims, cluster, container, except);
}

void apps_note_cluster(const App *app, uint64_t cluster)
{
    entry_of(app)->app.cluster = cluster;
}

void apps_extend_claims(const App *app, const json_t *revisions)
{
    for (uint32_t i = 0; i < app->source_count; i++) {
        shared_text_set(&app->sources[i].revision, json_string_value(json_array_get(revisions, i)));
        app->sources[i].rendered = revision_hash(app->sources[i].revision);
    }
}

void apps_keep_text(const App *app, bool keep)
{
    Entry *entry = entry_of(app);
    if (entry->kept) {
        free(entry->kept->text);
        free(entry->kept->crossed);
        free(entry->kept);
    }
    entry->kept = keep ? NEW(Kept) : NULL;
}

static void reweigh(const Apps *apps, Entry *entry, unsigned slot, int64_t weight)
{
    Shard *shard = apps->spec.shard;
    if (shard && (slot != entry->app.slot || weight != entry->weight)) {
        shard_weigh(shard, entry->app.slot, -entry->weight);
        shard_weigh(shard, slot, weight);
    }
    entry->app.slot = slot;
    entry->weight = weight;
}

static void summarize(Apps *apps, Entry *entry, const json_t *doc)
{
    App *app = &entry->app;
    json_auto_t *cluster = NULL;
    error_discard(config_cluster(apps->spec.config, doc_get(doc, "spec.destination"), &cluster));
    uint32_t known = app->source_count;
    AUTO_FREE uint64_t *before = mem_new(known + 1, sizeof *before);
    for (uint32_t i = 0; i < known; i++)
        before[i] = revision_hash(app->sources[i].revision);
    app_summarize(app, doc, server_hash(doc_str(cluster, "server")));
    for (uint32_t i = 0; !entry->kept && !app->failing && i < MIN(known, app->source_count); i++)
        if (revision_hash(app->sources[i].revision) != before[i])
            apps->spec.events.on_revision_seen(apps->spec.events.user, app->sources[i].repo,
                                               revision_hash(app->sources[i].revision));
}

static void absorb(Apps *apps, Entry *entry, Str text, const json_t *doc)
{
    App *app = &entry->app;
    AUTO_FREE char *shard_key = app_shard_key(doc, apps->spec.shard_by);
    reweigh(apps, entry, slot_of(shard_key), slot_weight_of_application(json_array_size(app_resources(doc))));
    summarize(apps, entry, doc);
    /* After a failed render the list has only what is live, which says nothing of what is wanted. */
    if (app->deleted || app->sync != SYNC_UNKNOWN || !entry->claims)
        claims_replace(apps->claims, &entry->claims, app, app->cluster, app->deleted ? NULL : app_resources(doc));
    if (entry->kept) {
        free(entry->kept->text);
        entry->kept->text = str_dup(text);
    }
    if (apps->spec.events.on_summary)
        apps->spec.events.on_summary(apps->spec.events.user, app);
}

static void absorb_crossed(Apps *apps, Entry *entry)
{
    AUTO_FREE char *text = MOVE(entry->kept->crossed);
    json_auto_t *doc = text ? doc_load(str_of(text)) : NULL;
    if (doc && resource_version_number(doc_str(doc, "metadata.resourceVersion")) > entry->kept->written_version) {
        entry->kept->written_version = 0;
        absorb(apps, entry, str_of(text), doc);
        apps->spec.events.on_crossed(apps->spec.events.user, &entry->app, doc);
    }
}

static uint64_t uid_hash(const char *uid)
{
    return hash_fast(str_of(uid), 0);
}

static Error *absorb_reply(Apps *apps, Entry *entry, const KubeReply *reply, json_t **out)
{
    AUTO(buf_drop) Buf text = {0};
    json_auto_t *doc = NULL;
    skim_strip_managed_fields(buf_view(&reply->body), &text);
    TRY(doc_parse(buf_view(&text), &doc));
    if (entry->app.uid != uid_hash(doc_str(doc, "metadata.uid")))
        return error_new(ERR_NOT_FOUND, "%s was replaced", entry->app.key);
    entry->kept->written_version = resource_version_number(doc_str(doc, "metadata.resourceVersion"));
    absorb(apps, entry, buf_view(&text), doc);
    *out = MOVE(doc);
    return NULL;
}

Error *apps_send(Apps *apps, const App *app, KubeRequest request, json_t **out)
{
    Entry *entry = entry_of(app);
    AUTO(buf_drop) Buf path = {0};
    app_path(app->key, &path);
    /* Looking for unknown fields, only to warn of them, would cost the server a second decoding. */
    kube_query(&path, "fieldValidation", request.json ? "Ignore" : NULL);
    request.path = buf_text(&path);
    AUTO(kube_reply_drop) KubeReply reply = {0};
    entry->kept->sending = true;
    Error *err = kube_send(apps->spec.client, &request, &reply);
    entry->kept->sending = false;
    if (!err)
        err = absorb_reply(apps, entry, &reply, out);
    if (!task_is_cancelled())
        absorb_crossed(apps, entry);
    return err;
}

bool apps_is_kept(const App *app)
{
    return entry_of(app)->kept != NULL;
}

const char *apps_kept_text(const App *app)
{
    return entry_of(app)->kept->text;
}

Error *apps_load(Apps *apps, const App *app, json_t **out)
{
    const char *text = apps_kept_text(app);
    return text ? doc_parse(str_of(text), out) : apps_send(apps, app, (KubeRequest){0}, out);
}

/* Whether the event shows a version that a reply has brought already, or an older one. */
static bool is_echo(Kept *kept, const KubeEvent *event)
{
    uint64_t version = resource_version_number(event->resource_version), written = kept ? kept->written_version : 0;
    if (written != 0 && version >= written)
        kept->written_version = 0;
    return written != 0 && version <= written;
}

static void on_change(Apps *apps, Entry *entry, const KubeEvent *event)
{
    if (is_echo(entry->kept, event))
        return;
    AUTO(buf_drop) Buf text = {0};
    skim_strip_managed_fields(event->text, &text);
    if (entry->kept && entry->kept->sending) {
        text_set(&entry->kept->crossed, buf_text(&text));
        return;
    }
    json_auto_t *doc = doc_load(buf_view(&text));
    if (!doc) {
        log_app(LOG_WARN, entry->app.key, "skipped: its JSON nests too deeply or is malformed");
        return;
    }
    uint64_t mark = entry->app.edit_mark;
    absorb(apps, entry, buf_view(&text), doc);
    apps->spec.events.on_watched(apps->spec.events.user, &entry->app, doc, entry->app.edit_mark != mark);
    if (entry->kept && !entry->kept->text)
        entry->kept->text = str_dup(buf_view(&text));
}

/* A hash of the time of that write, or 0. Times are only ever compared for equality: they are the API server's. */
static uint64_t last_argocd_write(Str text)
{
    Skim managers = skim_open(skim_get(skim_get(text, "metadata"), "managedFields"));
    for (Str entry; skim_next(&managers, NULL, &entry);)
        if (str_is(skim_plain(skim_get(entry, "manager")), ARGOCD_MANAGER))
            return hash_fast(skim_get(entry, "time"), 0) | 1;
    return 0;
}

static void remove_entry(Apps *apps, Entry *entry, bool deleted)
{
    apps->spec.events.on_remove(apps->spec.events.user, &entry->app, deleted);
    apps_keep_text(&entry->app, false);
    reweigh(apps, entry, entry->app.slot, 0);
    claims_replace(apps->claims, &entry->claims, NULL, 0, NULL);
    map_remove(&apps->entries, entry->app.key);
    app_drop(&entry->app);
    free(entry);
}

static Entry *entry_new(const char *key, const char *instance, const char *uid)
{
    size_t key_size = strlen(key) + 1, instance_size = strlen(instance) + 1;
    size_t size = key_size + (str_ends(str_of(key), instance) ? 0 : instance_size);
    Entry *entry = mem_new(1, sizeof *entry + size);
    entry->app.key = memcpy(entry->names, key, key_size);
    entry->app.instance = memcpy(entry->names + size - instance_size, instance, instance_size);
    entry->app.uid = uid_hash(uid);
    return entry;
}

static void on_event(void *user, const KubeEvent *event)
{
    Apps *apps = user;
    const char *own_ns = kube_client_namespace(apps->spec.client);
    if (!app_namespace_is_served(apps->spec.namespaces, own_ns, event->ns))
        return;
    AUTO_FREE char *key = text_printf("%s/%s", event->ns, event->name);
    Entry *entry = map_get(&apps->entries, key);
    if (entry && (event->deleted || entry->app.uid != uid_hash(event->uid)))
        remove_entry(apps, MOVE(entry), true);
    if (event->deleted)
        return;
    uint64_t argocd_write = last_argocd_write(event->text);
    if (entry && argocd_write != 0 && argocd_write != entry->argocd_write)
        apps->spec.events.on_argocd_write(apps->spec.events.user, &entry->app);
    if (!entry) {
        AUTO_FREE char *instance = app_instance_name(event->ns, event->name, own_ns);
        entry = entry_new(key, instance, event->uid);
        map_put(&apps->entries, key, entry);
    }
    entry->argocd_write = argocd_write;
    on_change(apps, entry, event);
}

/* A list is never older than our own writes, but after a restore of etcd its numbers are lower. */
static void on_listing(void *user)
{
    for (MapIter it = map_iter(&((Apps *)user)->entries); map_next(&it);) {
        Kept *kept = ((Entry *)it.value)->kept;
        if (kept)
            kept->written_version = 0;
        /* The list will not repeat an event that a request under way has put aside. */
        if (kept && !kept->sending)
            mem_drop(&kept->crossed);
    }
}

static void on_shared(void *user, const void *claimant)
{
    const Apps *apps = user;
    apps->spec.events.on_shared(apps->spec.events.user, claimant);
}

Apps *apps_new(const AppsSpec *spec)
{
    Apps *apps = NEW(Apps);
    *apps = (Apps){.spec = *spec, .claims = claims_new(on_shared, apps)};
    return apps;
}

Error *apps_start(Apps *apps)
{
    KubeClient *client = apps->spec.client;
    KubeInformerSpec spec = {APP_API_VERSION,
                             "Application",
                             "applications",
                             .on_event = on_event,
                             .on_listing = on_listing,
                             .user = apps,
                             .ns = apps->spec.namespaces->len > 0 ? NULL : kube_client_namespace(client)};
    apps->informer = kube_informer_start(client, &spec);
    return first_list_explain(client, spec.plural, kube_informer_wait(apps->informer));
}

void apps_stop(Apps *apps)
{
    kube_informer_drop(&apps->informer);
    for (MapIter it = map_iter(&apps->entries); map_next(&it);)
        remove_entry(apps, it.value, false);
}

void apps_drop(Apps **handle)
{
    if (*handle)
        claims_drop(&(*handle)->claims);
    mem_drop(handle);
}
