/* Finds the files that a source gives to Helm: in its own repository, in one that $ref names, or at a URL. */
#include <ctype.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "render/helm.h"

/* Where a written path leads. */
typedef struct {
    bool is_url;
    size_t tree;
    const char *base; /* the directory that it is relative to */
    const char *relative;
    const char *path;
} Place;

static Error *open_reference(Plan *plan, const char *name, const json_t *target, size_t *index)
{
    for (*index = 1; *index < plan->trees.len; ++*index)
        if (text_is(plan->trees.items[*index].name, name))
            return NULL;
    if (!text_empty(doc_str(target, "chart")))
        return error_new(ERR_INVALID,
                         "source %s has a 'chart' field defined, but Helm charts are not supported for 'ref' sources",
                         name);
    RepoQuery query = {.repository = doc_get(target, "repo"),
                       .revision = doc_str(target, "targetRevision"),
                       .fresh_after_ms = plan->request->fresh_since_ms,
                       .no_cache = plan->fresh};
    if (!plan->options->repos)
        return error_new(ERR_INVALID, "%s is a repository, and only a local directory is at hand", name);
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    TRY(error_wrap(repos_open(plan->options->repos, &query, &snapshot), "opening %s", name));
    if (!plan->options->allow_oob_symlinks)
        TRY(snapshot_check_links(snapshot));
    vec_push(&plan->trees, (PlanTree){name, MOVE(snapshot)});
    return NULL;
}

static size_t scheme_length(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) ||
           (length > 0 && text[length] && strchr("0123456789+-.", text[length])))
        length++;
    return text[length] == ':' ? length : 0;
}

static Error *check_scheme(Plan *plan, const char *url)
{
    char *scheme = arena_copy(&plan->arena, (Str){url, scheme_length(url)});
    for (char *at = scheme; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const json_t *options = plan->request->helm_options;
    if (options ? doc_array_has(doc_get(options, "valuesFileSchemes"), scheme) : text_list_has("http,https", scheme))
        return NULL;
    return error_new(ERR_DENIED, "the URL scheme '%s' is not allowed", scheme);
}

static Error *find_place(Plan *plan, const char *written, Place *place)
{
    *place = (Place){.base = plan->path, .relative = "", .path = ""};
    if (written[0] == '$') {
        const char *name = arena_copy(&plan->arena, (Str){written, strcspn(written, "/")});
        const json_t *target = json_object_get(plan->request->ref_sources, name);
        if (target) {
            TRY(open_reference(plan, name, target, &place->tree));
            written += strlen(name);
        } else if (plan->request->has_multiple_sources && !text_starts(name + 1 + (name[1] == '{'), "ARGOCD_APP_")) {
            return error_new(ERR_INVALID, "source referenced \"%s\", but no source has that 'ref' field", name);
        }
    }
    place->path = place->relative = plan_expand(plan, written);
    place->is_url = scheme_length(place->path) > 0;
    if (place->is_url) {
        plan->reads_outside = plan->unpinned = true;
        /* A downloader plugin may take the rest for a path, as helm-secrets does. */
        if (strncasecmp(place->path, "http:", strlen("http:")) != 0 &&
            strncasecmp(place->path, "https:", strlen("https:")) != 0) {
            plan->reads_anything = true;
            doc_set_take(plan->recipe, "usesPlugin", json_true());
        }
        return check_scheme(plan, place->path);
    }
    if (place->relative[0] == '/' || place->tree > 0)
        place->base = ".";
    place->relative += strspn(place->relative, "/");
    return plan_join(plan, place->base, place->relative, &place->path);
}

static const char *location_of(Plan *plan, const Place *place, const char *path)
{
    return place->is_url ? path : arena_printf(&plan->arena, "/%s/%s", plan->trees.items[place->tree].name, path);
}

/* ERR_NOT_FOUND if there is no such file. */
static Error *require_file(Plan *plan, const Place *place, const char *path)
{
    if (place->is_url)
        return NULL;
    PlanTree *tree = &plan->trees.items[place->tree];
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_stat(tree->snapshot, path, &kind));
    if (kind == ENTRY_ABSENT)
        return error_new(ERR_NOT_FOUND, "%s: no such file or directory", path);
    if (kind != ENTRY_FILE)
        return error_new(ERR_INVALID, "%s is a directory", path);
    strlist_add(&tree->paths, path);
    return NULL;
}

Error *helm_plan_file(Plan *plan, const char *written, const char **location)
{
    Place place;
    TRY(find_place(plan, written, &place));
    TRY(require_file(plan, &place, place.path));
    *location = location_of(plan, &place, place.path);
    return NULL;
}

static bool is_glob(const Place *place)
{
    return !place->is_url && strpbrk(place->relative, "*?[");
}

/* The order decides which value wins: a directory's own files come before those of the directories in it. */
static int in_glob_order(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    for (size_t length = strcspn(a, "/"); a[length] && strncmp(a, b, length + 1) == 0; length = strcspn(a, "/")) {
        a += length + 1;
        b += length + 1;
    }
    size_t a_length = strcspn(a, "/"), b_length = strcspn(b, "/");
    bool a_is_deeper = a[a_length] == '/', b_is_deeper = b[b_length] == '/';
    if (a_is_deeper != b_is_deeper)
        return a_is_deeper ? 1 : -1;
    int order = memcmp(a, b, MIN(a_length, b_length));
    return order != 0 ? order : (a_length > b_length) - (a_length < b_length);
}

/* A file that is named outright keeps its own place in the order, even if a glob matches it too. */
static Error *add_value_file(Plan *plan, const Place *place, const char *written, const Map *named, Map *added,
                             json_t *locations)
{
    AUTO(strlist_drop) StrList paths = {0};
    if (is_glob(place)) {
        TRY(plan_expand_glob(plan->trees.items[place->tree].snapshot, place->base, place->relative, true, &paths));
        mem_sort((void *)paths.items, paths.len, sizeof(char *), in_glob_order);
        if (paths.len == 0)
            return render_no_value_files(written);
    } else {
        strlist_add(&paths, place->path);
    }
    for (size_t i = 0; i < paths.len; i++) {
        const char *location = location_of(plan, place, paths.items[i]);
        TRY(error_wrap(require_file(plan, place, paths.items[i]), "value file"));
        if (!(is_glob(place) && map_has(named, location)) && !map_put(added, location, plan))
            json_array_append_new(locations, json_string_nocheck(location));
    }
    return NULL;
}

Error *helm_plan_value_files(Plan *plan, json_t *locations)
{
    AUTO(strlist_drop) StrList written = doc_to_strlist(doc_get(plan->source, "helm.valueFiles"));
    Place *places = ARENA_NEW(&plan->arena, Place, written.len + 1);
    AUTO(map_drop) Map named = {0};
    AUTO(map_drop) Map added = {0};
    for (size_t i = 0; i < written.len; i++) {
        TRY(error_wrap(find_place(plan, written.items[i], &places[i]), "helm.valueFiles[%zu]", i));
        if (!is_glob(&places[i]))
            map_put(&named, location_of(plan, &places[i], places[i].path), plan);
    }
    for (size_t i = 0; i < written.len; i++) {
        Error *err = add_value_file(plan, &places[i], written.items[i], &named, &added, locations);
        if (!error_is(err, ERR_NOT_FOUND) || !doc_bool(plan->source, "helm.ignoreMissingValueFiles"))
            TRY(MOVE(err));
        error_drop(&err);
    }
    return NULL;
}

Error *helm_read_location(const Plan *plan, const char *location, Buf *out)
{
    Str name, path;
    str_cut(str_of(location + 1), '/', &name, &path);
    for (size_t i = 0; i < plan->trees.len; i++)
        if (str_is(name, plan->trees.items[i].name))
            return snapshot_read(plan->trees.items[i].snapshot, path.ptr, PLAN_MAX_FILE_BYTES, out);
    return error_new(ERR_NOT_FOUND, "%s is in none of the source's repositories", location);
}
