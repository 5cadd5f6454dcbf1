#include "plan/summary.h"

static const struct {
    const char *type, *title;
    bool is_grave;
} warning_titles[] = {
    {"data", "Deleted with the data in them", true},
    {"refused", "Refused by a Project", true},
    {"held", "Deletions that wait for a person", true},
    {"delete", "Deleted", true},
    {"kept", "Out of Git, but not deleted"},
    {"move", "Moved between Applications"},
    {"restart", "Pods restart"},
    {"hook", "Hooks run"},
    {"generated", "Generated anew, and not shown as changes"},
};

static const char *const actions[] = {"create", "update", "prune"};

static void add_section_take(json_t *sections, const char *title, bool is_grave, json_t *lines)
{
    if (json_array_size(lines) > 0)
        json_array_append_new(sections, json_pack("{s:o,s:b,s:O}", "title",
                                                  json_sprintf("%s (%zu)", title, json_array_size(lines)), "grave",
                                                  is_grave, "lines", lines));
    json_decref(lines);
}

/* "subject: text" for each entry that has a text, and is of that type if one is given. */
static json_t *lines_of(const json_t *entries, const char *type, const char *subject, const char *text)
{
    json_t *lines = json_array();
    DOC_EACH(entry, entries)
        if (doc_get(entry, text) && (!type || doc_is(entry, "type", type)))
            json_array_append_new(lines, json_sprintf("%s: %s", doc_str(entry, subject), doc_str(entry, text)));
    return lines;
}

static json_t *sections_of(const json_t *plan)
{
    json_t *sections = json_array();
    add_section_take(sections, "Errors", true, lines_of(doc_get(plan, "applications"), NULL, "name", "error"));
    add_section_take(sections, "Not covered", true, lines_of(doc_get(plan, "notCovered"), NULL, "name", "reason"));
    for (size_t i = 0; i < COUNT(warning_titles); i++)
        add_section_take(sections, warning_titles[i].title, warning_titles[i].is_grave,
                         lines_of(doc_get(plan, "warnings"), warning_titles[i].type, "application", "message"));
    return sections;
}

static void add_diffs(json_t *groups, const json_t *application, const char *list, const char *note)
{
    DOC_EACH(resource, doc_get(application, list)) {
        AUTO_FREE char *key = text_printf("%s%s", list, doc_str(resource, "likeness"));
        if (!json_object_get(groups, key))
            json_object_set_new(
                groups, key,
                json_pack("{s:o,s:[],s:s}", "title",
                          json_sprintf("%s %s%s", doc_str(resource, "action"), doc_str(resource, "kind"), note),
                          "objects", "diff", doc_str(resource, "diff")));
        const char *ns = doc_str(resource, "namespace");
        json_array_append_new(
            doc_get(json_object_get(groups, key), "objects"),
            json_sprintf("%s%s%s in %s", ns, *ns ? "/" : "", doc_str(resource, "name"), doc_str(application, "name")));
    }
}

static json_t *row_of(const json_t *application, size_t *totals)
{
    json_t *row = json_pack("[s,s]", doc_str(application, "name"),
                            doc_get(application, "error") ? "error" : doc_str(application, "action"));
    for (size_t i = 0; i < COUNT(actions); i++) {
        size_t count = 0;
        DOC_EACH(resource, doc_get(application, "resources"))
            count += doc_is(resource, "action", actions[i]) && !doc_get(resource, "kept");
        totals[i] += count;
        json_array_append_new(row, json_sprintf("%zu", count));
    }
    return row;
}

static json_t *headline_of(const json_t *plan, const size_t *totals, size_t errors)
{
    size_t count = json_array_size(doc_get(plan, "applications")), gaps = json_array_size(doc_get(plan, "notCovered"));
    AUTO(buf_drop) Buf text = {0};
    if (count == 0)
        buf_add(&text, gaps                        ? "No changes in what is covered."
                       : doc_get(plan, "warnings") ? "No changes but to generated values."
                                                   : "No changes.");
    else
        buf_printf(&text, "%zu Application%s affected: %zu to create, %zu to update, %zu to prune.", count,
                   count == 1 ? "" : "s", totals[0], totals[1], totals[2]);
    if (errors)
        buf_printf(&text, " %zu with an error.", errors);
    if (gaps)
        buf_printf(&text, " The plan is partial: %zu not covered.", gaps);
    return doc_string(buf_view(&text));
}

json_t *summary_of(const json_t *plan)
{
    json_auto_t *groups = json_object();
    json_t *rows = json_array(), *diffs = json_array(), *group = NULL;
    size_t totals[COUNT(actions)] = {0}, errors = 0;
    DOC_EACH(application, doc_get(plan, "applications")) {
        errors += doc_get(application, "error") != NULL;
        json_array_append_new(rows, row_of(application, totals));
        add_diffs(groups, application, "resources", "");
        add_diffs(groups, application, "hooks", " (a hook)");
    }
    const char *key = NULL;
    json_object_foreach(groups, key, group)
        json_array_append(diffs, group);
    return json_pack("{s:o,s:o,s:o,s:o}", "headline", headline_of(plan, totals, errors), "rows", rows, "sections",
                     sections_of(plan), "diffs", diffs);
}
