#include "report/drift.h"

#include "base/clock.h"
#include "report/changed_fields.h"

enum { HEALS_OF_A_FIGHT = 2, KEEP_S = 24 * 3600 };

static void count_heal(json_t *holder)
{
    doc_set_take(holder, "heals", json_integer(doc_int(holder, "heals") + 1));
}

void drift_note(json_t *drift, const json_t *fields, int64_t now_s)
{
    json_t *counted = fields ? json_deep_copy(fields) : json_array();
    DOC_EACH(field, counted)
        DOC_EACH(earlier, doc_get(drift, "fields"))
            if (doc_is(earlier, "field", doc_str(field, "field")))
                doc_set_copy(field, "heals", doc_get(earlier, "heals"));
    doc_set_take(drift, "fields", counted);
    doc_set_take(drift, "deleted", json_boolean(!fields));
    doc_set_take(drift, "current", json_true());
    doc_set_str(drift, "at", time_format(now_s).text);
    if (!doc_get(drift, "since"))
        doc_set_str(drift, "since", time_format(now_s).text);
}

void drift_end(json_t *drift, bool healed)
{
    if (healed && doc_bool(drift, "current")) {
        count_heal(drift);
        DOC_EACH(field, doc_get(drift, "fields"))
            count_heal(field);
    }
    doc_set_take(drift, "current", json_false());
}

bool drift_is_stale(const json_t *drift, int64_t now_s)
{
    int64_t at_s = 0;
    return !doc_bool(drift, "current") && (!time_parse(doc_str(drift, "at"), &at_s) || now_s - at_s > KEEP_S);
}

/* Kubernetes does not record who removed a field. One that only we own was not changed by a stranger. */
static void add_deed(Buf *out, const json_t *field, size_t count)
{
    AUTO(strlist_drop) StrList names = doc_to_strlist(doc_get(field, "managers"));
    AUTO_FREE char *managers = strlist_join(&names, " or ");
    const char *was = count > 1 ? "were" : "was";
    if (doc_bool(field, "absent"))
        buf_printf(out, " %s removed", was);
    else if (doc_bool(field, "managersUnknown"))
        buf_printf(out, " %s changed by a field manager that could not be looked up", was);
    else if (names.len > 0)
        buf_printf(out, " %s changed by %s", was, managers);
    else
        buf_printf(out,
                   " %s changed by no other field manager, so perhaps by an admission webhook or another Application",
                   was);
}

/* Fields that met the same fate share a clause. */
static void add_fields(Buf *out, const json_t *fields)
{
    json_auto_t *groups = json_object();
    DOC_EACH(field, fields) {
        AUTO_FREE char *fate = doc_dump(doc_get(field, doc_bool(field, "absent") ? "absent" : "managers"));
        if (!json_object_get(groups, fate))
            json_object_set_new(groups, fate, json_array());
        json_array_append(json_object_get(groups, fate), field);
    }
    const char *fate = NULL, *separator = ": ";
    json_t *group = NULL;
    json_object_foreach(groups, fate, group) {
        buf_add(out, separator);
        changed_fields_write(out, group);
        add_deed(out, json_array_get(group, 0), json_array_size(group));
        separator = "; ";
    }
}

char *drift_sentence(const json_t *drift)
{
    AUTO(buf_drop) Buf text = {0};
    const char *ns = doc_str(drift, "namespace");
    buf_printf(&text, "%s %s%s%s ", doc_str(drift, "kind"), ns, *ns ? "/" : "", doc_str(drift, "name"));
    if (doc_bool(drift, "current"))
        buf_add(&text, "has drifted");
    else
        buf_printf(&text, "last drifted at %s", doc_str(drift, "at"));
    if (doc_bool(drift, "deleted"))
        buf_add(&text, ": it was deleted");
    add_fields(&text, doc_get(drift, "fields"));
    long long heals = doc_int(drift, "heals");
    if (heals == 0)
        buf_add(&text,
                doc_bool(drift, "current") ? ". It has not been healed yet." : ". It was put back without a sync.");
    else if (heals == 1)
        buf_printf(&text, ". It was healed once since %s.", doc_str(drift, "since"));
    else
        buf_printf(&text, ". It was healed %lld times since %s.", heals, doc_str(drift, "since"));
    return buf_take(&text);
}

json_t *drift_rule(const json_t *drift)
{
    static const char *const lists[][2] = {{"jsonPointer", "jsonPointers"}, {"jqPathExpression", "jqPathExpressions"}};
    const json_t *fields = doc_get(drift, "fields");
    /* A rule for a part of the fields would end nothing. */
    if (json_array_size(fields) > CHANGED_FIELDS_MAX)
        return NULL;
    json_auto_t *rule = json_object();
    for (size_t i = 0; i < COUNT(lists); i++) {
        json_auto_t *paths = json_array();
        DOC_EACH(field, fields)
            if (doc_int(field, "heals") >= HEALS_OF_A_FIGHT && doc_get(field, lists[i][0]))
                json_array_append(paths, doc_get(field, lists[i][0]));
        doc_set_copy(rule, lists[i][1], json_array_size(paths) > 0 ? paths : NULL);
    }
    if (json_object_size(rule) == 0)
        return NULL;
    static const char *const parts[] = {"group", "kind", "namespace", "name"};
    for (size_t i = 0; i < COUNT(parts); i++)
        doc_set_nonempty(rule, parts[i], doc_str(drift, parts[i]));
    return MOVE(rule);
}

json_t *drift_describe(const json_t *drift)
{
    static const char *const copied[] = {"group", "kind", "namespace", "name", "deleted", "current", "since", "at"};
    json_t *fields = json_array();
    DOC_EACH(field, doc_get(drift, "fields"))
        json_array_append_new(fields, json_pack("{s:s,s:O,s:b}", "field", doc_str(field, "field"), "managers",
                                                doc_get(field, "managers"), "removed", doc_bool(field, "absent")));
    AUTO_FREE char *sentence = drift_sentence(drift);
    json_t *result = json_pack("{s:o,s:I}", "fields", fields, "heals", (json_int_t)doc_int(drift, "heals"));
    for (size_t i = 0; i < COUNT(copied); i++)
        doc_set_copy(result, copied[i], doc_get(drift, copied[i]));
    doc_set_str(result, "explanation", sentence);
    doc_set_take(result, "ignoreDifferences", drift_rule(drift));
    return result;
}
