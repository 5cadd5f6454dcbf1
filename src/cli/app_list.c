#include "cli/app_list.h"

#include "cli/kube_flags.h"
#include "cli/terminal.h"
#include "fleet/holds.h"
#include "model/app.h"

const Flag app_list_flags[] = {
    {"watch", FLAG_BOOL, offsetof(AppListOptions, watch), "false", "Print again at each change", .letter = 'w'},
    {"application-namespaces", FLAG_LIST, offsetof(AppListOptions, application_namespaces), NULL,
     "Further namespaces that hold Applications, as given to the controller", .env = "ARGOCD_APPLICATION_NAMESPACES"},
    {0},
};

static const char *const shard_modes[] = {"application", "project", "cluster"};

static const char *or_unknown(const char *status)
{
    return *status ? status : "Unknown";
}

static json_t *summarise(const char *name, const json_t *app)
{
    json_auto_t *revisions = app_one_or_many(doc_get(app, "status.sync"), "revision", "revisions");
    const json_t *automated = doc_get(app, "spec.syncPolicy.automated");
    json_t *summary = json_pack("{s:s,s:s,s:s,s:s,s:s,s:I,s:b}", "name", name, "project", app_project(app), "sync",
                                or_unknown(doc_str(app, "status.sync.status")), "health",
                                or_unknown(doc_str(app, "status.health.status")), "revision",
                                doc_str(json_array_get(revisions, 0), ""), "resources",
                                (json_int_t)json_array_size(doc_get(app, "status.resources")), "automated",
                                automated && !json_is_false(doc_get(automated, "enabled")));
    if (doc_get(app, "operation")) {
        const char *message = doc_str(app, "status.operationState.message");
        doc_set_str(summary, "operation", *message ? message : "requested");
    }
    doc_set_str(summary, "uid", doc_str(app, "metadata.uid"));
    doc_set_take(summary, "deleting", app_is_deleted(app) ? json_true() : NULL);
    DOC_EACH(condition, doc_get(app, "status.conditions"))
        if (text_ends(doc_str(condition, "type"), "Error") && !doc_get(summary, "error"))
            doc_set_str(summary, "error", doc_str(condition, "message"));
    /* Which of them counts is known only from the table, and may change while we watch. */
    for (size_t i = 0; i < COUNT(shard_modes); i++) {
        AUTO_FREE char *key = app_shard_key(app, shard_modes[i]);
        json_object_set_new(doc_ensure(summary, "slots"), shard_modes[i], json_integer(slot_of(key)));
    }
    return summary;
}

static void on_application(void *user, const KubeEvent *event)
{
    AppList *list = user;
    AUTO_FREE char *name = text_printf("%s/%s", event->ns, event->name);
    json_auto_t *app =
        event->deleted || !app_namespace_is_served(&list->options->application_namespaces, list->ns, event->ns)
            ? NULL
            : doc_load(event->text);
    if (app)
        json_object_set_new(list->summaries, name, summarise(name, app));
    else
        json_object_del(list->summaries, name);
}

/* An outage also fails the read of the Leases, which reports it. */
static void ignore_error(void *user, const Error *err)
{
    (void)user, (void)err;
}

Error *app_list_explain(const KubeClient *client, Error *err)
{
    if (!error_is(err, ERR_NOT_FOUND))
        return kube_flags_explain(client, err);
    error_drop(&err);
    return error_new(ERR_NOT_FOUND,
                     "%s has no CRD for applications: install Argo CD's CRDs, or run `kubectl apply -k deploy/crds`",
                     kube_client_server(client));
}

static Error *list_applications(AppList *list)
{
    TRY(kube_flags_client(&list->options->kube, NULL, &list->client));
    AUTO(progress_drop) Progress *progress = progress_start("Listing Applications");
    list->ns = kube_client_namespace(list->client);
    list->summaries = json_object();
    KubeInformerSpec spec = {.api_version = APP_API_VERSION,
                             .kind = "Application",
                             .plural = "applications",
                             .ns = list->options->application_namespaces.len > 0 ? NULL : list->ns,
                             .on_event = on_application,
                             .on_error = ignore_error,
                             .user = list};
    if (!list->options->watch)
        return app_list_explain(list->client, kube_list(list->client, &spec));
    list->informer = kube_informer_start(list->client, &spec);
    return app_list_explain(list->client, kube_informer_wait(list->informer));
}

Error *app_list_read_roster(KubeClient *client, Roster *out, Error **unreadable)
{
    Error *err = kube_flags_explain(client, roster_read(client, kube_client_namespace(client), out));
    if (error_is(err, ERR_DENIED) || error_is(err, ERR_INVALID))
        *unreadable = MOVE(err);
    return err;
}

static Error *read_roster(AppList *list)
{
    AUTO(progress_drop) Progress *progress = progress_start("Checking which shards are alive");
    table_drop(&list->roster.table);
    list->roster = (Roster){0};
    error_drop(&list->roster_error);
    return app_list_read_roster(list->client, &list->roster, &list->roster_error);
}

json_t *hold_for_output(const json_t *hold)
{
    return hold ? json_pack("{s:s,s:O*,s:O*,s:O*}", "kind", hold_kind(hold) == HOLD_ROLLBACK ? "rollback" : "pause",
                            "by", doc_get(hold, "by"), "at", doc_get(hold, "at"), "reason", doc_get(hold, "reason"))
                : NULL;
}

static int by_name(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static Error *app_list_take(AppList *list, json_t **out)
{
    if (!list->client)
        TRY(list_applications(list));
    TRY(read_roster(list));
    json_auto_t *holds = NULL;
    if (!error_is(list->roster_error, ERR_DENIED))
        TRY(kube_flags_explain(list->client, holds_list(list->client, list->ns, &holds)));
    const Table *table = &list->roster.table;
    json_t *applications = json_array(), *summary = NULL;
    const char *name = NULL;
    json_object_foreach(list->summaries, name, summary) {
        json_t *row = json_copy(summary);
        json_object_del(row, "slots");
        json_object_del(row, "uid");
        doc_set_take(row, "hold", hold_for_output(json_object_get(holds, doc_str(summary, "uid"))));
        json_int_t slot = json_integer_value(json_object_get(doc_get(summary, "slots"), table->mode.text));
        size_t owner = table->owners.of[slot];
        if (owner != NO_SHARD && list->roster.is_live[owner])
            doc_set_str(row, "shard", table->shards.items[owner].name.text);
        json_array_append_new(applications, row);
    }
    doc_array_sort(applications, by_name);
    *out = applications;
    return NULL;
}

static void app_list_drop(AppList *list)
{
    kube_informer_drop(&list->informer);
    kube_client_drop(&list->client);
    json_decref(list->summaries);
    table_drop(&list->roster.table);
    error_drop(&list->roster_error);
}

typedef struct {
    AppList *list;
    AppListWriter *write;
    void *user;
} Report;

static Error *write_report(void *user, Buf *out)
{
    const Report *report = user;
    json_auto_t *applications = NULL;
    TRY(app_list_take(report->list, &applications));
    return report->write(report->user, report->list, applications, out);
}

Error *app_list_report(const AppListOptions *options, AppListWriter *write, void *user)
{
    AUTO(app_list_drop) AppList list = {options};
    return terminal_report(write_report, &(Report){&list, write, user}, options->watch,
                           text_is(options->output, "json"));
}
