#include "cli/census.h"

#include "cli/kube_flags.h"
#include "cli/terminal.h"
#include "model/app.h"

const Flag census_flags[] = {
    {"watch", FLAG_BOOL, offsetof(CensusOptions, watch), "false", "Print again at each change", .letter = 'w'},
    {"application-namespaces", FLAG_LIST, offsetof(CensusOptions, application_namespaces), NULL,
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
    Census *census = user;
    AUTO_FREE char *name = text_printf("%s/%s", event->ns, event->name);
    json_auto_t *app =
        event->deleted || !app_namespace_is_served(&census->options->application_namespaces, census->ns, event->ns)
            ? NULL
            : doc_load(event->text);
    if (app)
        json_object_set_new(census->summaries, name, summarise(name, app));
    else
        json_object_del(census->summaries, name);
}

/* An outage also fails the read of the Leases, which reports it. */
static void ignore_error(void *user, const Error *err)
{
    (void)user, (void)err;
}

Error *census_explain(const KubeClient *client, Error *err)
{
    if (!error_is(err, ERR_NOT_FOUND))
        return kube_flags_explain(client, err);
    error_drop(&err);
    return error_new(ERR_NOT_FOUND,
                     "%s has no CRD for applications: install Argo CD's CRDs, or run `kubectl apply -k deploy/crds`",
                     kube_client_server(client));
}

static Error *list_applications(Census *census)
{
    TRY(kube_flags_client(&census->options->kube, NULL, &census->client));
    AUTO(progress_drop) Progress *progress = progress_start("Listing Applications");
    census->ns = kube_client_namespace(census->client);
    census->summaries = json_object();
    KubeInformerSpec spec = {.api_version = APP_API_VERSION,
                             .kind = "Application",
                             .plural = "applications",
                             .ns = census->options->application_namespaces.len > 0 ? NULL : census->ns,
                             .on_event = on_application,
                             .on_error = ignore_error,
                             .user = census};
    if (!census->options->watch)
        return census_explain(census->client, kube_list(census->client, &spec));
    census->informer = kube_informer_start(census->client, &spec);
    return census_explain(census->client, kube_informer_wait(census->informer));
}

Error *census_read_roster(KubeClient *client, Roster *out, Error **unreadable)
{
    Error *err = kube_flags_explain(client, roster_read(client, kube_client_namespace(client), out));
    if (error_is(err, ERR_DENIED) || error_is(err, ERR_INVALID))
        *unreadable = MOVE(err);
    return err;
}

static Error *read_roster(Census *census)
{
    AUTO(progress_drop) Progress *progress = progress_start("Checking which shards are alive");
    table_drop(&census->roster.table);
    census->roster = (Roster){0};
    error_drop(&census->roster_error);
    return census_read_roster(census->client, &census->roster, &census->roster_error);
}

static int by_name(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static Error *census_take(Census *census, json_t **out)
{
    if (!census->client)
        TRY(list_applications(census));
    TRY(read_roster(census));
    const Table *table = &census->roster.table;
    json_t *applications = json_array(), *summary = NULL;
    const char *name = NULL;
    json_object_foreach(census->summaries, name, summary) {
        json_t *row = json_copy(summary);
        json_object_del(row, "slots");
        json_int_t slot = json_integer_value(json_object_get(doc_get(summary, "slots"), table->mode.text));
        size_t owner = table->owners.of[slot];
        if (owner != NO_SHARD && census->roster.is_live[owner])
            doc_set_str(row, "shard", table->shards.items[owner].name.text);
        json_array_append_new(applications, row);
    }
    doc_array_sort(applications, by_name);
    *out = applications;
    return NULL;
}

static void census_drop(Census *census)
{
    kube_informer_drop(&census->informer);
    kube_client_drop(&census->client);
    json_decref(census->summaries);
    table_drop(&census->roster.table);
    error_drop(&census->roster_error);
}

typedef struct {
    Census *census;
    CensusWriter *write;
    void *user;
} Report;

static Error *write_report(void *user, Buf *out)
{
    const Report *report = user;
    json_auto_t *applications = NULL;
    TRY(census_take(report->census, &applications));
    return report->write(report->user, report->census, applications, out);
}

Error *census_report(const CensusOptions *options, CensusWriter *write, void *user)
{
    AUTO(census_drop) Census census = {options};
    return terminal_report(write_report, &(Report){&census, write, user}, options->watch,
                           text_is(options->output, "json"));
}
