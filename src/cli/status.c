/* flotilla status: the fleet at a glance. */
#include "cli/app_list.h"
#include "cli/kube_flags.h"
#include "cli/terminal.h"
#include "model/hold.h"

enum { NOTE_BYTES = 70 };

typedef struct {
    bool only_unsettled;
    AppListOptions list;
} Options;

static bool is_settled(const json_t *app)
{
    return doc_is(app, "sync", "Synced") && doc_is(app, "health", "Healthy") && !doc_get(app, "operation") &&
           !doc_get(app, "error") && !doc_get(app, "deleting") && !doc_get(app, "hold");
}

static json_t *count_by(const json_t *applications, const char *field)
{
    json_t *counts = json_object();
    DOC_EACH(app, applications) {
        const char *value = doc_str(app, field);
        json_object_set_new(counts, value, json_integer(json_integer_value(json_object_get(counts, value)) + 1));
    }
    return counts;
}

static json_t *totals_of(const AppList *list, const json_t *applications)
{
    json_int_t shards = 0;
    for (size_t i = 0; i < list->roster.table.shards.len; i++)
        shards += list->roster.is_live[i];
    json_t *totals = json_pack("{s:I,s:o,s:o}", "applications", (json_int_t)json_array_size(applications), "sync",
                               count_by(applications, "sync"), "health", count_by(applications, "health"));
    doc_set_take(totals, "shards", list->roster_error ? NULL : json_integer(shards));
    return totals;
}

static const char *short_name(const AppList *list, const json_t *app)
{
    const char *name = doc_str(app, "name");
    size_t length = strlen(list->ns);
    return text_starts(name, list->ns) && name[length] == '/' ? name + length + 1 : name;
}

static json_t *note_of(const json_t *app, bool wide)
{
    AUTO_FREE char *hold = doc_get(app, "hold") ? hold_describe(doc_get(app, "hold")) : NULL;
    const char *lead = doc_get(app, "operation") ? "syncing: " : doc_get(app, "error") ? "error: " : "";
    const char *text = *lead                      ? doc_str(app, doc_get(app, "operation") ? "operation" : "error")
                       : doc_get(app, "deleting") ? "being deleted"
                       : hold                     ? hold
                                                  : "";
    size_t length = wide ? strlen(text) : strnlen(text, NOTE_BYTES);
    while (((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return json_sprintf("%s%.*s%s", lead, (int)length, text, text[length] ? "..." : "");
}

static void write_table(Buf *out, const AppList *list, const json_t *applications, bool wide)
{
    json_auto_t *rows =
        json_pack("[[s,s,s,s,s,s,s]]", "NAME", "PROJECT", "SYNC", "HEALTH", "REVISION", "SHARD", "NOTE");
    DOC_EACH(app, applications) {
        const char *revision = doc_str(app, "revision");
        Str shown = wide ? str_of(revision) : terminal_revision(revision);
        json_array_append_new(rows, json_pack("[s,s,s,s,o,s,o]", short_name(list, app), doc_str(app, "project"),
                                              doc_str(app, "sync"), doc_str(app, "health"),
                                              doc_string(shown.len > 0 ? shown : STR("-")),
                                              doc_get(app, "shard") ? doc_str(app, "shard") : "-", note_of(app, wide)));
    }
    terminal_table(out, rows);
    buf_add_char(out, '\n');
}

static void write_counts(Buf *out, const json_t *counts, Str statuses)
{
    const char *separator = " ";
    for (Str status; str_next(&statuses, ',', &status);) {
        AUTO_FREE char *name = str_dup(status);
        if (!doc_get(counts, name))
            continue;
        buf_printf(out, "%s%lld ", separator, (long long)doc_int(counts, name));
        terminal_add(out, terminal_ink_of_status(name), status);
        separator = ", ";
    }
}

static void write_totals(Buf *out, const AppList *list, const json_t *totals)
{
    long long count = doc_int(totals, "applications"), shards = doc_int(totals, "shards");
    if (count == 0) {
        terminal_line(out, INK_PLAIN, "No Applications in namespace %s; -n selects another.", list->ns);
        return;
    }
    buf_printf(out, "%lld Application%s", count, count == 1 ? "" : "s");
    if (shards > 0)
        buf_printf(out, " on %lld shard%s", shards, shards == 1 ? "" : "s");
    buf_add_char(out, ':');
    write_counts(out, doc_get(totals, "sync"), STR("Synced,OutOfSync,Unknown"));
    buf_add_char(out, ';');
    write_counts(out, doc_get(totals, "health"), STR("Healthy,Progressing,Suspended,Missing,Degraded,Unknown"));
    buf_add_char(out, '\n');
    if (list->roster_error)
        terminal_line(out, INK_YELLOW, "The shards are not known: %s", list->roster_error->message);
    else if (shards == 0)
        terminal_line(out, INK_RED, "No shard is running in namespace %s, so this may be out of date.", list->ns);
}

static Error *write_report(void *user, const AppList *list, const json_t *all, Buf *out)
{
    const Options *options = user;
    const char *output = options->list.output;
    json_auto_t *listed = json_array();
    DOC_EACH(app, all)
        if (!options->only_unsettled || !is_settled(app))
            json_array_append(listed, app);
    json_auto_t *document = json_pack("{s:O,s:o}", "applications", listed, "totals", totals_of(list, all));
    if (text_is(output, "json")) {
        terminal_json(out, document);
    } else if (text_is(output, "name")) {
        DOC_EACH(app, listed)
            terminal_line(out, INK_PLAIN, "%s", short_name(list, app));
    } else {
        if (json_array_size(listed) > 0)
            write_table(out, list, listed, text_is(output, "wide"));
        write_totals(out, list, doc_get(document, "totals"));
    }
    return NULL;
}

static Error *run(void *user, const StrList *operands)
{
    (void)operands;
    return app_list_report(&((Options *)user)->list, write_report, user);
}

static const Flag flags[] = {
    {"output", FLAG_TEXT, offsetof(Options, list.output), "text", "A table, the same uncut, only the names, or JSON",
     .letter = 'o', .choices = "text|wide|name|json"},
    {"unsettled", FLAG_BOOL, offsetof(Options, only_unsettled), "false",
     "List only Applications that are not Synced, Healthy and idle, or that are held"},
    {0},
};

const Command status_command = {
    .name = "status",
    .summary = "Show every Application's sync status, health and shard",
    .examples = "flotilla status -n argocd\nflotilla status --unsettled --watch\nflotilla status -o json\n",
    .groups = (const FlagGroup[]){{"Options", flags},
                                  {"Options", app_list_flags, offsetof(Options, list)},
                                  {"Kubernetes", kube_flags, offsetof(Options, list.kube)},
                                  {0}},
    .options_size = sizeof(Options),
    .run = run,
};
