/* flotilla shards: who owns what. */
#include <stdio.h>
#include <stdlib.h>

#include "base/doc.h"
#include "base/glob.h"
#include "cli/kube_flags.h"
#include "kube/informer.h"
#include "model/app.h"
#include "shard/roster.h"

typedef struct {
    const char *output;
    StrList application_namespaces;
    KubeOverrides kube;
} Options;

typedef struct {
    const Options *options;
    const char *ns;
    Roster roster;
    StrList owned[SHARD_MAX], unowned;
    int64_t weights[SHARD_MAX];
} Census;

static void census_drop(Census *census)
{
    for (size_t i = 0; i < SHARD_MAX; i++)
        strlist_drop(&census->owned[i]);
    strlist_drop(&census->unowned);
    table_drop(&census->roster.table);
}

static bool is_served(const Census *census, const char *ns)
{
    const StrList *patterns = &census->options->application_namespaces;
    for (size_t i = 0; i < patterns->len; i++)
        if (glob_or_regex_match(str_of(patterns->items[i]), str_of(ns)))
            return true;
    return text_is(ns, census->ns);
}

static void count_application(void *user, const KubeEvent *event)
{
    Census *census = user;
    if (!is_served(census, event->ns))
        return;
    json_auto_t *app = doc_load(event->text);
    AUTO_FREE char *key = app_shard_key(app, census->roster.table.mode.text);
    size_t owner = census->roster.table.owners.of[slot_of(key)];
    bool is_owned = owner != NO_SHARD && census->roster.is_live[owner];
    strlist_addf(is_owned ? &census->owned[owner] : &census->unowned, "%s/%s", event->ns, event->name);
    if (is_owned)
        census->weights[owner] += slot_weight_of_application(json_array_size(doc_get(app, "status.resources")));
}

static Error *take_census(KubeClient *client, Census *census)
{
    TRY(roster_read(client, census->ns, &census->roster));
    KubeInformerSpec spec = {.api_version = "argoproj.io/v1alpha1",
                             .kind = "Application",
                             .plural = "applications",
                             .ns = census->options->application_namespaces.len > 0 ? NULL : census->ns,
                             .on_event = count_application,
                             .user = census};
    TRY(error_wrap(kube_list(client, &spec), "listing Applications"));
    for (size_t i = 0; i < SHARD_MAX; i++)
        strlist_sort_unique(&census->owned[i]);
    return NULL;
}

static int by_name(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static json_t *live_shards(const Census *census, bool with_weights)
{
    json_t *shards = json_array();
    for (size_t i = 0; i < census->roster.table.shards.len; i++) {
        if (!census->roster.is_live[i])
            continue;
        json_t *shard = json_pack("{s:s,s:o}", "name", census->roster.table.shards.items[i].name.text, "applications",
                                  doc_from_strlist(&census->owned[i]));
        doc_set_take(shard, "weight", with_weights ? json_integer(census->weights[i]) : NULL);
        json_array_append_new(shards, shard);
    }
    doc_array_sort(shards, by_name);
    return shards;
}

static void write_text(Buf *out, const Census *census, bool wide)
{
    json_auto_t *shards = live_shards(census, true);
    int width = (int)strlen("SHARD");
    DOC_EACH(shard, shards)
        width = MAX(width, (int)strlen(doc_str(shard, "name")));
    if (json_array_size(shards) == 0)
        buf_printf(out, "No shard is running in namespace %s.\n", census->ns);
    else
        buf_printf(out, "%-*s  %s\n", width, "SHARD", wide ? "APPLICATION" : "APPLICATIONS  WEIGHT");
    DOC_EACH(shard, shards) {
        const char *name = doc_str(shard, "name");
        const json_t *apps = doc_get(shard, "applications");
        if (!wide)
            buf_printf(out, "%-*s  %12zu  %6lld\n", width, name, json_array_size(apps),
                       (long long)doc_int(shard, "weight"));
        DOC_EACH(app, wide ? apps : NULL)
            buf_printf(out, "%-*s  %s\n", width, name, json_string_value(app));
    }
    if (census->unowned.len > 0)
        buf_printf(out, "Applications without a live shard: %zu, such as %s\n", census->unowned.len,
                   census->unowned.items[0]);
}

static Error *run(void *user, const StrList *operands)
{
    (void)operands;
    const Options *options = user;
    AUTO(kube_client_drop) KubeClient *client = NULL;
    TRY(kube_flags_client(&options->kube, NULL, &client));
    AUTO(census_drop) Census census = {.options = options, .ns = kube_client_namespace(client)};
    TRY(kube_flags_explain(client, take_census(client, &census)));

    AUTO(buf_drop) Buf out = {0};
    if (text_is(options->output, "json")) {
        json_auto_t *report = json_pack("{s:o}", "shards", live_shards(&census, false));
        doc_write_pretty(&out, report);
        buf_add_char(&out, '\n');
    } else {
        write_text(&out, &census, text_is(options->output, "wide"));
    }
    return fputs(buf_text(&out), stdout) < 0 || fflush(stdout) ? error_errno("writing the output") : NULL;
}

static const Flag flags[] = {
    {"output", FLAG_TEXT, offsetof(Options, output), "text", "A row for each shard, for each Application, or JSON",
     .letter = 'o', .choices = "text|wide|json"},
    {"application-namespaces", FLAG_LIST, offsetof(Options, application_namespaces), NULL,
     "Further namespaces that hold Applications, as given to the controller", .env = "ARGOCD_APPLICATION_NAMESPACES"},
    {0},
};

const Command shards_command = {
    .name = "shards",
    .summary = "Show which shard owns which Applications",
    .examples = "flotilla shards -n argocd\nflotilla shards -o wide | grep guestbook\n",
    .groups = (const FlagGroup[]){{"Options", flags}, {"Kubernetes", kube_flags, offsetof(Options, kube)}, {0}},
    .options_size = sizeof(Options),
    .run = run,
};
