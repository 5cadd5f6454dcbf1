#include "sync/deletion_marks.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/map.h"
#include "model/app_view.h"

/* A condition holds 8 KiB. */
enum { MAX_LIST_BYTES = 4096 };

int64_t deletion_approval_s(const json_t *app)
{
    const char *text = doc_annotation(app, DELETION_APPROVED_ANNOTATION);
    int64_t approval_s;
    return text && time_parse(text, &approval_s) ? approval_s : 0;
}

/* Short, as 9,000 of them must fit in one annotation. */
static char *id_of(const DeletionCandidate *c)
{
    return text_printf("%012" PRIx64, hash_fast(str_of(doc_str(c->live, "metadata.uid")), 0) >> 16);
}

static DeletionMarks marks_of(const json_t *group, int64_t approval_s)
{
    int64_t listed_s = doc_int(group, "listedAt");
    return (DeletionMarks){.listed_s = listed_s,
                           .in_mass = doc_bool(group, "mass"),
                           .suspected = doc_get(group, "staying") != NULL,
                           .staying = (size_t)doc_int(group, "staying"),
                           .confirmed = doc_bool(group, "confirmed") || (listed_s > 0 && listed_s <= approval_s),
                           .due = doc_bool(group, "due"),
                           .postponed = doc_bool(group, "postponed"),
                           .spared = doc_bool(group, "spared")};
}

void deletion_marks_load(const json_t *stored, int64_t approval_s, DeletionCandidate *candidates, size_t count)
{
    AUTO(map_drop) Map groups = {0};
    DOC_EACH(group, stored)
        DOC_EACH(id, doc_get(group, "objects"))
            map_put(&groups, doc_str(id, ""), group);
    for (DeletionCandidate *c = candidates; c < candidates + count; c++) {
        AUTO_FREE char *id = id_of(c);
        c->marks = marks_of(map_get(&groups, id), approval_s);
        if (!c->wanted_by)
            map_remove(&groups, id);
    }
    /* Part of a mass deletion was taken back, so the rest may be an everyday one. */
    bool shrunk = false;
    for (MapIter it = map_iter(&groups); map_next(&it);) {
        DeletionMarks missing = marks_of(it.value, approval_s);
        shrunk |= (missing.in_mass || missing.suspected) && !missing.confirmed;
    }
    for (size_t i = 0; shrunk && i < count; i++)
        candidates[i].marks.in_mass = candidates[i].marks.suspected = false;
}

static int64_t last_listed_s(const DeletionCandidate *candidates, size_t count)
{
    int64_t last_s = 0;
    for (size_t i = 0; i < count; i++)
        last_s = MAX(last_s, candidates[i].marks.listed_s);
    return last_s;
}

void deletion_marks_list(int64_t approval_s, int64_t now_s, DeletionCandidate *candidates, size_t count)
{
    int64_t listed_s = MAX(now_s, MAX(approval_s, last_listed_s(candidates, count)) + 1);
    for (DeletionCandidate *c = candidates; c < candidates + count; c++) {
        DeletionAction action = deletion_action(c->verdict);
        if (action == DELETION_HOLD && c->marks.listed_s == 0)
            c->marks.listed_s = listed_s;
        c->marks.in_mass |= c->verdict.reason == REASON_MASS;
        if (action == DELETION_KEEP && c->verdict.reason != REASON_PRUNE_OFF)
            c->marks = (DeletionMarks){.due = c->marks.due, .postponed = c->marks.postponed, .spared = c->marks.spared};
    }
}

bool deletion_marks_any(DeletionMarks marks)
{
    return marks.listed_s > 0 || marks.confirmed || marks.due || marks.postponed || marks.spared || marks.suspected;
}

static json_t *group_of(DeletionMarks marks)
{
    json_t *group = json_object();
    doc_set_take(group, "listedAt", marks.listed_s > 0 ? json_integer(marks.listed_s) : NULL);
    doc_set_take(group, "mass", marks.in_mass ? json_true() : NULL);
    doc_set_take(group, "confirmed", marks.confirmed ? json_true() : NULL);
    doc_set_take(group, "due", marks.due ? json_true() : NULL);
    doc_set_take(group, "postponed", marks.postponed ? json_true() : NULL);
    doc_set_take(group, "spared", marks.spared ? json_true() : NULL);
    doc_set_take(group, "staying", marks.suspected ? json_integer((json_int_t)marks.staying) : NULL);
    return group;
}

json_t *deletion_marks_save(const DeletionCandidate *candidates, size_t count)
{
    json_auto_t *stored = json_array();
    AUTO(map_drop) Map lists = {0};
    for (const DeletionCandidate *c = candidates; c < candidates + count; c++) {
        if (!deletion_marks_any(c->marks))
            continue;
        json_auto_t *group = group_of(c->marks);
        AUTO_FREE char *key = doc_dump(group);
        if (!map_has(&lists, key)) {
            doc_set_take(group, "objects", json_array());
            map_put(&lists, key, doc_get(group, "objects"));
            json_array_append(stored, group);
        }
        AUTO_FREE char *id = id_of(c);
        json_array_append_new(map_get(&lists, key), json_string(id));
    }
    return json_array_size(stored) > 0 ? MOVE(stored) : NULL;
}

char *deletion_approval_commands(const json_t *app, int64_t approval_s)
{
    return text_printf("`flotilla confirm %s/%s` or `kubectl annotate applications.argoproj.io %s -n %s "
                       "--overwrite " DELETION_APPROVED_ANNOTATION "=%s`",
                       app_namespace(app), app_name(app), app_name(app), app_namespace(app),
                       time_format(approval_s).text);
}

char *deletion_held_message(const json_t *app, const DeletionCandidate *candidates, size_t count)
{
    AUTO(buf_drop) Buf names = {0};
    AUTO(strlist_drop) StrList reasons = {0};
    size_t held = 0, unnamed = 0;
    for (const DeletionCandidate *c = candidates; c < candidates + count; c++) {
        if (deletion_action(c->verdict) != DELETION_HOLD)
            continue;
        strlist_add_take(&reasons, deletion_describe(c->verdict));
        if (names.len < MAX_LIST_BYTES)
            buf_printf(&names, "%s%s/%s", held > 0 ? ", " : "", doc_str(c->live, "kind"),
                       doc_str(c->live, "metadata.name"));
        else
            unnamed++;
        held++;
    }
    if (held == 0)
        return NULL;
    if (unnamed > 0)
        buf_printf(&names, " and %zu more, which `flotilla confirm --dry-run` shows", unnamed);
    strlist_sort_unique(&reasons);
    AUTO_FREE char *why = strlist_join(&reasons, ", and ");
    AUTO_FREE char *command = deletion_approval_commands(app, last_listed_s(candidates, count));
    return text_printf(
        "The deletion of %zu object%s is held for a confirmation, as %s. To confirm it, run %s. It covers: %s", held,
        held == 1 ? "" : "s", why, command, buf_text(&names));
}
