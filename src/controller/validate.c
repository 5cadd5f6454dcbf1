#include "controller/validate.h"

#include "model/known_fields.h"

static void find_project(Pass *pass)
{
    const char *name = app_project(pass->app), *ns = doc_str(pass->app, "metadata.namespace");
    json_t *project = NULL;
    AUTO(error_drop) Error *err = config_project(pass->services->config, name, &project);
    if (err)
        condition_add(pass->problems, "UnknownError", "%s", err->message);
    else if (!arena_json_take(&pass->arena, project))
        condition_add(pass->problems, "InvalidSpecError", "Application referencing project %s which does not exist",
                      name);
    else if (!project_permits_app_namespace(project, ns, kube_client_namespace(pass->services->client)))
        condition_add(pass->problems, "UnknownError",
                      "application '%s' in namespace '%s' is not permitted to use project '%s'",
                      doc_str(pass->app, "metadata.name"), ns, name);
    else
        pass->project = project;
}

static void open_cluster(Pass *pass, json_t *cluster)
{
    pass->destination =
        (ProjectCluster){doc_str(cluster, "server"), doc_str(cluster, "name"), doc_str(cluster, "project")};
    apps_note_cluster(pass->owned->app, server_hash(pass->destination.server));
    AUTO(error_drop) Error *err = clusters_open(pass->services->clusters, cluster, &pass->cluster);
    if (err)
        condition_add(pass->problems, "UnknownError", "cluster %s: %s", pass->destination.server, err->message);
    else
        pass->live = cluster_live(pass->cluster);
}

static void load_record(Pass *pass)
{
    AUTO(error_drop) Error *err = records_get(pass->services->records, pass->app, &pass->stored_record);
    if (err)
        condition_add(pass->problems, "UnknownError", "%s", err->message);
    pass->record = json_deep_copy(pass->stored_record);
}

bool validate_app(Pass *pass)
{
    Config *config = pass->services->config;
    pass->problems = arena_json_take(&pass->arena, json_array());
    pass->destination = (ProjectCluster){"", "", ""};
    json_t *cluster = NULL;
    AUTO(error_drop) Error *unknown = config_cluster(config, doc_get(pass->app, "spec.destination"), &cluster);
    if (annotations_skip_reconcile(doc_get(arena_json_take(&pass->arena, cluster), "annotations")))
        return false;

    /* Without the settings, what is tracked and what is ignored are unknown, so not even a deletion may go on. */
    if (config_settings_error(config)) {
        condition_add(pass->problems, "UnknownError", "%s", config_settings_error(config)->message);
    } else {
        pass->cluster_unknown = unknown != NULL;
        find_project(pass);
        if (cluster)
            open_cluster(pass, cluster);
    }
    load_record(pass);
    AUTO_FREE char *unknown_field = app_unknown_field(pass->app);
    if (unknown_field) {
        condition_add(pass->problems, "InvalidSpecError", "%s is not a field that Flotilla knows", unknown_field);
    } else if (doc_get(pass->app, "spec.sourceHydrator")) {
        condition_add(pass->problems, "InvalidSpecError",
                      "spec.sourceHydrator is not supported by Flotilla: point spec.source at the hydrated branch");
    } else if (pass->project) {
        json_auto_t *messages = project_check_app(pass->project, pass->app, cluster ? &pass->destination : NULL);
        DOC_EACH(message, messages)
            condition_add(pass->problems, "InvalidSpecError", "%s", doc_str(message, ""));
        if (unknown)
            condition_add(pass->problems, "InvalidSpecError", "%s", unknown->message);
    }
    if (json_array_size(pass->problems) > 0)
        pass->invalid = doc_str(json_array_get(pass->problems, 0), "message");
    return true;
}
