#include "controller/config.h"

#include "base/log.h"
#include "controller/clusters.h"
#include "controller/queue.h"
#include "model/app.h"
#include "model/cluster.h"
#include "model/repository.h"

#define PROJECT_FINALIZER "resources-finalizer.argocd.argoproj.io"
#define AUTO_LABEL "argocd.argoproj.io/auto-label-cluster-info"
/* Edits often come in bursts, as from `kubectl apply -f DIR`. */
enum { WAKE_DELAY_MS = 50 };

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

static void wake_concerned(void *user)
{
    Controller *controller = user;
    Config *config = &controller->config;
    if (config->touched_all)
        clusters_reconfigure(controller);
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        AppEntry *entry = it.value;
        if (config->touched_all || map_has(&config->touched_projects, entry->project))
            queue_wake(entry, WANT_COMPARE, LANE_NORMAL);
    }
    config->touched_all = false;
    map_drop(&config->touched_projects);
}

/* A NULL project stands for all. */
static void note_change(Controller *controller, const char *project)
{
    Config *config = &controller->config;
    forget_derived(config);
    if (!controller->started)
        return;
    config->touched_all |= !project || json_array_size(config->settings->global_projects) > 0;
    if (project)
        map_put(&config->touched_projects, project, NULL);
    timer_start_by(config->timer, WAKE_DELAY_MS);
}

static void on_settings(void *user, const KubeEvent *event)
{
    Controller *controller = user;
    Config *config = &controller->config;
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
        clusters_apply_settings(controller);
    } else {
        return;
    }
    note_change(controller, NULL);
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
    Controller *controller = user;
    remember(&controller->config.secrets, event);
    const json_t *secret = map_get(&controller->config.secrets, event->name);
    if (text_is(doc_label(secret, AUTO_LABEL), "true"))
        log_warn("Secret %s: " AUTO_LABEL " is not supported, so its kubernetes-version label is not kept up to date",
                 event->name);
    note_change(controller, NULL);
}

static void on_project(void *user, const KubeEvent *event)
{
    Controller *controller = user;
    remember(&controller->config.projects, event);
    note_change(controller, event->name);
}

void config_init(Controller *controller)
{
    controller->config.settings = settings_default();
    controller->config.timer = timer_new(wake_concerned, controller);
}

Error *config_explain(const Controller *controller, const char *plural, Error *err)
{
    const char *server = kube_client_server(controller->client);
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

Error *config_start(Controller *controller)
{
    const KubeInformerSpec specs[] = {
        {"v1", "ConfigMap", "configmaps", .field_selector = "metadata.name=argocd-cm", .on_event = on_settings},
        {"v1", "Secret", "secrets", .label_selector = "argocd.argoproj.io/secret-type", .on_event = on_secret},
        {APP_API_VERSION, "AppProject", "appprojects", .on_event = on_project},
    };
    for (size_t i = 0; i < COUNT(specs); i++) {
        KubeInformerSpec spec = specs[i];
        spec.ns = controller->ns;
        spec.user = controller;
        controller->config.informers[i] = kube_informer_start(controller->client, &spec);
        TRY(config_explain(controller, spec.plural, kube_informer_wait(controller->config.informers[i])));
    }
    return NULL;
}

void config_drop(Config *config)
{
    for (size_t i = 0; i < COUNT(config->informers); i++)
        kube_informer_drop(&config->informers[i]);
    forget_derived(config);
    map_clear(&config->secrets, release_json);
    map_clear(&config->projects, release_json);
    map_drop(&config->touched_projects);
    settings_drop(&config->settings);
    error_drop(&config->settings_error);
    timer_drop(&config->timer);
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

static bool project_is_used(const Controller *controller, const char *name)
{
    for (MapIter it = map_iter(&controller->apps); map_next(&it);)
        if (text_is(((const AppEntry *)it.value)->project, name))
            return true;
    return false;
}

void config_release_projects(Controller *controller)
{
    json_auto_t *unused = json_array();
    for (MapIter it = map_iter(&controller->config.projects); map_next(&it);)
        if (app_is_deleted(it.value) && app_has_finalizer(it.value, PROJECT_FINALIZER) &&
            queue_accepts(controller, slot_of(it.key)) && !project_is_used(controller, it.key))
            json_array_append_new(unused, json_deep_copy(it.value));

    DOC_EACH(project, unused) {
        app_set_finalizer(project, PROJECT_FINALIZER, false);
        json_auto_t *patch =
            json_pack("{s:{s:s,s:O?}}", "metadata", "resourceVersion", doc_str(project, "metadata.resourceVersion"),
                      "finalizers", doc_get(project, "metadata.finalizers"));
        AUTO(buf_drop) Buf path = {0};
        kube_path(&path, APP_API_VERSION, "appprojects", controller->ns, doc_str(project, "metadata.name"));
        KubeRequest request = {"PATCH", buf_text(&path), KUBE_MERGE_PATCH, .json = patch};
        AUTO(error_drop) Error *err = kube_send(controller->client, &request, NULL);
        if (err && err->kind != ERR_CANCELLED && err->kind != ERR_NOT_FOUND)
            log_warn("removing the finalizer of Project %s: %s", doc_str(project, "metadata.name"), err->message);
    }
}
