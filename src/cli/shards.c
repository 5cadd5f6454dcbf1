/* flotilla shards: who owns what. */
#include "cli/app_list.h"
#include "cli/kube_flags.h"
#include "cli/terminal.h"

static json_t *live_shards(const AppList *list, const json_t *applications, bool with_weights)
{
    AUTO(strlist_drop) StrList names = {0};
    for (size_t i = 0; i < list->roster.table.shards.len; i++)
        if (list->roster.is_live[i])
            strlist_add(&names, list->roster.table.shards.items[i].name.text);
    strlist_sort_unique(&names);
    json_t *shards = json_array();
    for (size_t i = 0; i < names.len; i++) {
        json_t *owned = json_array();
        int64_t weight = 0;
        DOC_EACH(app, applications)
            if (doc_is(app, "shard", names.items[i])) {
                json_array_append(owned, doc_get(app, "name"));
                weight += slot_weight_of_application((size_t)doc_int(app, "resources"));
            }
        json_t *shard = json_pack("{s:s,s:o}", "name", names.items[i], "applications", owned);
        doc_set_take(shard, "weight", with_weights ? json_integer(weight) : NULL);
        json_array_append_new(shards, shard);
    }
    return shards;
}

static void write_table(Buf *out, const json_t *shards, bool wide)
{
    json_auto_t *rows =
        wide ? json_pack("[[s,s]]", "SHARD", "APPLICATION") : json_pack("[[s,s,s]]", "SHARD", "APPLICATIONS", "WEIGHT");
    DOC_EACH(shard, shards) {
        const json_t *name = doc_get(shard, "name"), *apps = doc_get(shard, "applications");
        if (!wide)
            json_array_append_new(rows, json_pack("[O,o,o]", name, json_sprintf("%12zu", json_array_size(apps)),
                                                  json_sprintf("%6lld", (long long)doc_int(shard, "weight"))));
        DOC_EACH(app, wide ? apps : NULL)
            json_array_append_new(rows, json_pack("[O,O]", name, app));
    }
    terminal_table(out, rows);
}

static void write_unowned(Buf *out, const json_t *applications)
{
    size_t count = 0;
    const char *example = NULL;
    DOC_EACH(app, applications)
        if (!doc_get(app, "shard") && count++ == 0)
            example = doc_str(app, "name");
    if (example)
        terminal_line(out, INK_RED, "Applications without a live shard: %zu, such as %s", count, example);
}

static Error *write_report(void *user, const AppList *list, const json_t *applications, Buf *out)
{
    (void)user;
    const char *output = list->options->output;
    TRY(error_copy(list->roster_error));
    json_auto_t *shards = live_shards(list, applications, !text_is(output, "json"));
    if (text_is(output, "json")) {
        json_auto_t *document = json_pack("{s:O}", "shards", shards);
        terminal_json(out, document);
        return NULL;
    }
    if (json_array_size(shards) == 0)
        terminal_line(out, INK_PLAIN, "No shard is running in namespace %s.", list->ns);
    else
        write_table(out, shards, text_is(output, "wide"));
    write_unowned(out, applications);
    return NULL;
}

static Error *run(void *options, const StrList *operands)
{
    (void)operands;
    return app_list_report(options, write_report, NULL);
}

static const Flag flags[] = {
    {"output", FLAG_TEXT, offsetof(AppListOptions, output), "text",
     "A row for each shard, for each Application, or JSON", .letter = 'o', .choices = "text|wide|json"},
    {0},
};

const Command shards_command = {
    .name = "shards",
    .summary = "Show which shard owns which Applications",
    .examples = "flotilla shards -n argocd\nflotilla shards -o wide | grep guestbook\nflotilla shards --watch\n",
    .groups = (const FlagGroup[]){{"Options", flags},
                                  {"Options", app_list_flags},
                                  {"Kubernetes", kube_flags, offsetof(AppListOptions, kube)},
                                  {0}},
    .options_size = sizeof(AppListOptions),
    .run = run,
};
