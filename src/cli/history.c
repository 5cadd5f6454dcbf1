/* flotilla history: the whole syncs that succeeded, which are what a rollback can go to. */
#include "cli/action.h"
#include "model/app_view.h"
#include "model/repository.h"

static json_t *describe(const json_t *entry)
{
    json_t *described =
        json_pack("{s:I,s:s,s:o,s:o}", "id", (json_int_t)doc_int(entry, "id"), "deployedAt",
                  doc_str(entry, "deployedAt"), "revisions", revisions_of(entry), "sources", sources_of(entry));
    doc_set_copy(described, "deployStartedAt", doc_get(entry, "deployStartedAt"));
    doc_set_copy(described, "initiatedBy", doc_get(entry, "initiatedBy"));
    return described;
}

static json_t *sources_cell(const json_t *entry)
{
    AUTO(buf_drop) Buf text = {0};
    DOC_EACH(source, doc_get(entry, "sources")) {
        SourceView view = source_view(source);
        AUTO_FREE char *url = repository_display_url(view.url);
        const char *place = *view.chart ? view.chart : view.path;
        buf_printf(&text, "%s%s%s%s (%s)", source_index > 0 ? ", " : "", url, *place ? " " : "", place,
                   *view.target ? view.target : "HEAD");
    }
    return doc_string(buf_view(&text));
}

static json_t *row_of(const char *name, const json_t *entry)
{
    AUTO_FREE char *revisions = terminal_revisions(entry);
    const char *user = doc_bool(entry, "initiatedBy.automated") ? "automated" : doc_str(entry, "initiatedBy.username");
    return json_pack("[s*,o,s,s,s,o]", name, json_sprintf("%lld", (long long)doc_int(entry, "id")),
                     doc_str(entry, "deployedAt"), *revisions ? revisions : "-", *user ? user : "-",
                     sources_cell(entry));
}

static Error *run(void *user, const StrList *operands)
{
    AUTO(action_drop) Action action = {user, .anonymous = true};
    TRY(action_select(&action, operands));
    bool with_names = operands->len != 1;
    json_auto_t *rows =
        json_pack("[[s*,s,s,s,s,s]]", with_names ? "NAME" : NULL, "ID", "DEPLOYED", "REVISION", "BY", "SOURCE");
    for (size_t i = 0; i < action.targets.len; i++) {
        const Target *target = &action.targets.items[i];
        json_t *history = json_array();
        DOC_EACH(entry, doc_get(target->app, "status.history"))
            json_array_append_new(history, describe(entry));
        DOC_EACH(entry, history)
            json_array_append_new(rows, row_of(with_names ? target->name : NULL, entry));
        doc_set_take(target->result, "history", history);
    }
    if (text_is(action.options->output, "json"))
        return action_print_results(&action);
    AUTO(buf_drop) Buf out = {0};
    if (json_array_size(rows) > 1)
        terminal_table(&out, rows);
    else
        terminal_line(&out, INK_PLAIN, "The history is empty.");
    return terminal_print(&out);
}

const Command history_command = {
    .name = "history",
    .operands = "APP...",
    .max_operands = SIZE_MAX,
    .summary = "List the revisions that were synced, when and by whom",
    .examples = "flotilla history guestbook -n argocd\nflotilla history -l team=shop -o json\n",
    .groups = ACTION_GROUPS(ACTION_OUTPUT),
    .options_size = sizeof(ActionOptions),
    .run = run,
};
