#include "cli/sync_scope.h"

#include <strings.h>

#include "model/app_view.h"

static Error *find_source(const json_t *sources, Str wanted, size_t *out)
{
    int64_t position = 0;
    str_to_int(wanted, &position);
    DOC_EACH(source, sources)
        if (position == (int64_t)source_index + 1 || (wanted.len > 0 && str_is(wanted, doc_str(source, "name")))) {
            *out = source_index;
            return NULL;
        }
    return error_new(ERR_INVALID,
                     "--revision: it has no source \"" STR_FMT "\"; give a name, or a position from 1 to %zu",
                     STR_ARG(wanted), json_array_size(sources));
}

Error *sync_scope_revisions(const json_t *app, const StrList *given, json_t **out)
{
    json_auto_t *sources = app_sources(app), *revisions = json_array();
    DOC_EACH(source, sources)
        json_array_append_new(revisions, json_string(source_view(source).target));
    for (size_t i = 0; i < given->len; i++) {
        Str source, revision = str_of(given->items[i]);
        size_t place = 0;
        /* A chart's version may be a range, such as ">=1.2", so with one source the text is taken whole. */
        if (json_array_size(sources) > 1) {
            if (!str_cut(revision, '=', &source, &revision))
                return error_new(ERR_INVALID, "--revision: it has several sources, so write SOURCE=%s",
                                 given->items[i]);
            TRY(find_source(sources, source, &place));
        }
        if (revision.len == 0)
            return error_new(ERR_INVALID, "--revision names no revision");
        json_array_set_new(revisions, place, doc_string(revision));
    }
    *out = MOVE(revisions);
    return NULL;
}

typedef struct {
    Str group, kind, ns, name;
} Pattern;

static bool pattern_parse(const char *text, Pattern *out)
{
    Str rest, ns;
    *out = (Pattern){.ns = STR("*")};
    if (str_cut(str_of(text), '/', &out->kind, &out->name) && !str_contains(out->kind, ":")) {
        out->group = STR("*");
    } else {
        if (!str_cut(str_of(text), ':', &out->group, &rest) || !str_cut(rest, ':', &out->kind, &out->name))
            return false;
        if (str_cut(out->name, '/', &ns, &rest))
            *out = (Pattern){out->group, out->kind, ns, rest};
    }
    return out->kind.len > 0 && out->name.len > 0;
}

static bool field_matches(Str pattern, const json_t *resource, const char *field)
{
    return str_is(pattern, "*") || str_is(pattern, doc_str(resource, field));
}

static bool pattern_matches(const Pattern *pattern, const json_t *resource)
{
    const char *kind = doc_str(resource, "kind");
    bool same_kind = strlen(kind) == pattern->kind.len && strncasecmp(kind, pattern->kind.ptr, pattern->kind.len) == 0;
    return (same_kind || str_is(pattern->kind, "*")) && field_matches(pattern->group, resource, "group") &&
           field_matches(pattern->ns, resource, "namespace") && field_matches(pattern->name, resource, "name");
}

Error *sync_scope_resources(const json_t *app, const StrList *given, json_t **out)
{
    json_auto_t *selected = json_array(), *taken = json_object();
    for (size_t i = 0; i < given->len; i++) {
        Pattern pattern;
        if (!pattern_parse(given->items[i], &pattern))
            return error_new(ERR_INVALID, "--resource: \"%s\" is not KIND/NAME or GROUP:KIND:[NAMESPACE/]NAME",
                             given->items[i]);
        bool found = false;
        DOC_EACH(resource, app_resources(app)) {
            if (!pattern_matches(&pattern, resource))
                continue;
            found = true;
            AUTO_FREE char *place = text_printf("%zu", resource_index);
            if (!json_object_get(taken, place))
                json_array_append_new(selected,
                                      json_pack("{s:O*,s:O*,s:O*,s:O*}", "group", doc_get(resource, "group"), "kind",
                                                doc_get(resource, "kind"), "namespace", doc_get(resource, "namespace"),
                                                "name", doc_get(resource, "name")));
            json_object_set_new(taken, place, json_true());
        }
        /* An empty selection would mean everything. */
        if (!found)
            return error_new(ERR_NOT_FOUND, "--resource: it has no object %s; if that is new, refresh it first",
                             given->items[i]);
    }
    *out = given->len > 0 ? MOVE(selected) : NULL;
    return NULL;
}
