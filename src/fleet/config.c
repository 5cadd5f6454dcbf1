#include "fleet/config.h"

#include "base/log.h"
#include "io/loop.h"
#include "kube/informer.h"
#include "model/app.h"
#include "model/cluster.h"
#include "model/project.h"
#include "model/repository.h"

#define PROJECT_FINALIZER "resources-finalizer.argocd.argoproj.io"
#define AUTO_LABEL "argocd.argoproj.io/auto-label-cluster-info"
/* Edits often come in bursts, as from `kubectl apply -f DIR`. */
enum { WAKE_DELAY_MS = 50 };

struct Config {
    KubeClient *client;
    ConfigEvents events;
    KubeInformer *informers[3];
    bool started;
    Settings *settings;
    Error *settings_error;
    Map secrets, projects;          /* by name */
    Map effective;                  /* Projects with what they inherit, made on demand */
    json_t *secret_list, *clusters; /* likewise */
    Map touched_projects;
    bool touched_all;
    Timer *timer;
    uint64_t generation;
};

static void release_json(void *value)
{
    json_decref(value);
}

static void forget_derived(Config *config)
{
    map_clear(&config->effective, release_json);
    json_decref(MOVE(config->secret_list));
    json_decref(MOVE(config->clusters));
    config->generation++;
}

static void announce(void *user)
{
    Config *config = user;
    config->events.on_change(config->events.user, config->touched_all ? NULL : &config->touched_projects);
    config->touched_all = false;
    map_drop(&config->touched_projects);
}

/* A NULL project stands for all. */
static void note_change(Config *config, const char *project)
{
    forget_derived(config);
    if (!config->started)
        return;
    config->touched_all |= !project || json_array_size(config->settings->global_projects) > 0;
    if (project)
        map_put(&config->touched_projects, project, NULL);
    timer_start_by(config->timer, WAKE_DELAY_MS);
}

static void on_settings(void *user, const KubeEvent *event)
{
    Config *config = user;
    /* The defaults could track objects differently, and so prune another installation's. */
    if (event->deleted) {
        log_warn("ConfigMap argocd-cm was deleted: its last settings stay in force");
        return;
    }
    json_auto_t *map = doc_load(event->text);
    AUTO(settings_drop) Settings *settings = NULL;
    AUTO(error_drop) Error *before = MOVE(config->settings_error);
    config->settings_error = settings_parse(doc_get(map, "data"), &settings);
    if (config->settings_error) {
        log_error("no Application syncs until this is fixed: %s", config->settings_error->message);
    } else if (before || settings->hash != config->settings->hash) {
        settings_drop(&config->settings);
        config->settings = MOVE(settings);
        config->events.on_settings(config->events.user);
    } else {
        return;
    }
    note_change(config, NULL);
}

static void remember(Map *map, const KubeEvent *event)
{
    json_t *object = event->deleted ? NULL : doc_load(event->text);
    doc_remove(object, "metadata.managedFields");
    json_object_del(doc_get(object, "metadata.annotations"), "kubectl.kubernetes.io/last-applied-configuration");
    json_decref(object ? map_put(map, event->name, object) : map_remove(map, event->name));
}

static void on_secret(void *user, const KubeEvent *event)
{
    Config *config = user;
    remember(&config->secrets, event);
    const json_t *secret = map_get(&config->secrets, event->name);
    if (text_is(doc_label(secret, AUTO_LABEL), "true"))
        log_warn("Secret %s: " AUTO_LABEL " is not supported, so its kubernetes-version label is not kept up to date",
                 event->name);
    note_change(config, NULL);
}

static void on_project(void *user, const KubeEvent *event)
{
    Config *config = user;
    remember(&config->projects, event);
    note_change(config, event->name);
}

Config *config_new(KubeClient *client, ConfigEvents events)
{
    Config *config = NEW(Config);
    *config = (Config){client, events, .settings = settings_default(), .timer = timer_new(announce, config)};
    return config;
}

const Settings *config_settings(const Config *config)
{
    return config->settings;
}

const Error *config_settings_error(const Config *config)
{
    return config->settings_error;
}

uint64_t config_generation(const Config *config)
{
    return config->generation;
}

Error *first_list_explain(const KubeClient *client, const char *plural, Error *err)
{
    const char *server = kube_client_server(client);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_drop(&err);
        return error_new(ERR_NOT_FOUND,
                         "%s has no CRD for %s: install Argo CD's CRDs, or run `kubectl apply -k deploy/crds`", server,
                         plural);
    }
    if (!error_is(err, ERR_DENIED) || err->code != 403)
        return err;
    AUTO(error_drop) Error *cause = err;
    return error_new(ERR_FAILED, "%s: grant this user get, list and watch on %s, as the Role in deploy/base does",
                     cause->message, plural);
}

Error *config_start(Config *config)
{
    const KubeInformerSpec specs[] = {
        {"v1", "ConfigMap", "configmaps", .field_selector = "metadata.name=argocd-cm", .on_event = on_settings},
        {"v1", "Secret", "secrets", .label_selector = "argocd.argoproj.io/secret-type", .on_event = on_secret},
        {APP_API_VERSION, "AppProject", "appprojects", .on_event = on_project},
    };
    for (size_t i = 0; i < COUNT(specs); i++) {
        KubeInformerSpec spec = specs[i];
        spec.ns = kube_client_namespace(config->client);
        spec.user = config;
        config->informers[i] = kube_informer_start(config->client, &spec);
        TRY(first_list_explain(config->client, spec.plural, kube_informer_wait(config->informers[i])));
    }
    config->started = true;
    return NULL;
}

void config_drop(Config **handle)
{
    Config *config = *handle;
    if (!config)
        return;
    for (size_t i = 0; i < COUNT(config->informers); i++)
        kube_informer_drop(&config->informers[i]);
    forget_derived(config);
    map_clear(&config->secrets, release_json);
    map_clear(&config->projects, release_json);
    map_drop(&config->touched_projects);
    settings_drop(&config->settings);
    error_drop(&config->settings_error);
    timer_drop(&config->timer);
    mem_drop(handle);
}

const json_t *config_secrets(Config *config)
{
    if (config->secret_list)
        return config->secret_list;
    config->secret_list = json_array();
    config->clusters = json_array();
    for (MapIter it = map_iter(&config->secrets); map_next(&it);) {
        json_array_append(config->secret_list, it.value);
        json_t *cluster = NULL;
        AUTO(error_drop) Error *err = cluster_is_secret(it.value) ? cluster_from_secret(it.value, &cluster) : NULL;
        if (err)
            log_warn("skipping a cluster: %s", err->message);
        else if (cluster)
            json_array_append_new(config->clusters, cluster);
    }
    return config->secret_list;
}

Error *config_cluster(Config *config, const json_t *destination, json_t **out)
{
    config_secrets(config);
    return cluster_resolve(config->clusters, destination, config->settings->in_cluster_enabled, out);
}

static json_t *find_project(void *user, const char *name)
{
    return json_incref(map_get(&((Config *)user)->projects, name));
}

Error *config_project(Config *config, const char *name, json_t **out)
{
    json_t *effective = map_get(&config->effective, name), *project = map_get(&config->projects, name);
    if (project && !effective) {
        AUTO(strlist_drop) StrList urls = repository_project_urls(config_secrets(config), name);
        json_auto_t *repositories = json_array();
        for (size_t i = 0; i < urls.len; i++)
            json_array_append_new(repositories,
                                  json_pack("{s:o,s:s}", "url", doc_string(str_of(urls.items[i])), "project", name));
        ProjectScope scope = {repositories, config->clusters, config->settings->global_projects, find_project, config};
        TRY(project_effective(project, &scope, &effective));
        map_put(&config->effective, name, effective);
    }
    *out = json_incref(effective);
    return NULL;
}

void config_release_projects(Config *config, bool (*may_go)(void *user, const char *name), void *user)
{
    json_auto_t *unused = json_array();
    for (MapIter it = map_iter(&config->projects); map_next(&it);)
        if (app_is_deleted(it.value) && app_has_finalizer(it.value, PROJECT_FINALIZER) && may_go(user, it.key))
            json_array_append_new(unused, json_deep_copy(it.value));

    DOC_EACH(project, unused) {
        app_set_finalizer(project, PROJECT_FINALIZER, false);
        json_auto_t *patch =
            json_pack("{s:{s:s,s:O?}}", "metadata", "resourceVersion", doc_str(project, "metadata.resourceVersion"),
                      "finalizers", doc_get(project, "metadata.finalizers"));
        AUTO(buf_drop) Buf path = {0};
        kube_path(&path, APP_API_VERSION, "appprojects", kube_client_namespace(config->client),
                  doc_str(project, "metadata.name"));
        KubeRequest request = {"PATCH", buf_text(&path), KUBE_MERGE_PATCH, .json = patch};
        AUTO(error_drop) Error *err = kube_send(config->client, &request, NULL);
        if (err && err->kind != ERR_CANCELLED && err->kind != ERR_NOT_FOUND)
            log_warn("removing the finalizer of Project %s: %s", doc_str(project, "metadata.name"), err->message);
    }
}
