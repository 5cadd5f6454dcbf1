/* By default a kustomization loads files from its own directory alone, and leaves it only by naming other directories.
 * So each directory that is reached is an input as a whole, and so is each file that is named. Whatever we cannot
 * follow makes the whole repository the input. */
#include "render/kustomize_inputs.h"

#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"

enum { MAX_DIRECTORIES = 10000 };

typedef enum {
    FIELD_INERT,
    FIELD_ROOTS,   /* files, or directories with a kustomization */
    FIELD_CONFIGS, /* the same or inline text, and what they hold configures plugins */
    FIELD_FILES,   /* any string in it may name a file */
    FIELD_CHARTS,
    FIELD_UNKNOWN,
} FieldKind;

static const char *const fields[] = {
    [FIELD_INERT] =
        "apiVersion,kind,metadata,namePrefix,nameSuffix,namespace,commonLabels,labels,commonAnnotations,images,"
        "imageTags,replicas,vars,generatorOptions,buildMetadata,sortOptions,helmGlobals",
    [FIELD_ROOTS] = "resources,bases,components",
    [FIELD_CONFIGS] = "generators,transformers,validators",
    [FIELD_FILES] = "patches,patchesStrategicMerge,patchesJson6902,replacements,configMapGenerator,secretGenerator,"
                    "configurations,crds,openapi",
    [FIELD_CHARTS] = "helmCharts",
};

typedef struct {
    const char *dir;
    bool holds_configs;
} Root;

typedef struct {
    Plan *plan;
    KustomizePowers powers;
    VEC(Root) roots;
    Map seen;
} Search;

const char *kustomize_find_file(Snapshot *snapshot, const char *dir)
{
    static const char *const names[] = {"kustomization.yaml", "kustomization.yml", "Kustomization"};
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO_FREE char *path = path_join(dir, names[i]);
        EntryKind kind = ENTRY_ABSENT;
        if (!error_discard(snapshot_stat(snapshot, path, &kind)) && kind == ENTRY_FILE)
            return names[i];
    }
    return NULL;
}

static bool is_remote(const char *reference)
{
    size_t first = strcspn(reference, "/");
    const char *at_sign = memchr(reference, '@', first);
    return strstr(reference, "://") || strncasecmp(reference, "git::", 5) == 0 ||
           strncasecmp(reference, "github.com", 10) == 0 || (at_sign && strpbrk(at_sign, ":/"));
}

static void note_remote(Plan *plan)
{
    plan->reads_outside = plan->unpinned = true;
}

/* Puts the repository of a remote base, file or chart among the keys of recipe.remotes. */
static void add_remote(Plan *plan, const char *reference)
{
    note_remote(plan);
    reference += strncasecmp(reference, "git::", 5) == 0 ? 5 : 0;
    const char *scheme_end = strstr(reference, "://"), *subdir = strstr(scheme_end ? scheme_end + 3 : reference, "//");
    int length = (int)MIN(strcspn(reference, "?"), subdir ? (size_t)(subdir - reference) : SIZE_MAX);
    const char *scheme = memchr(reference, ':', (size_t)length) ? "" : "https://";
    json_object_set_new_nocheck(doc_ensure(plan->recipe, "remotes"),
                                arena_printf(&plan->arena, "%s%.*s", scheme, length, reference), json_true());
}

/* *path stays NULL for a URL, or for text that is inline rather than a name. */
static Error *add_reference(Search *search, const char *dir, const char *reference, const char **path)
{
    if (text_empty(reference) || strchr(reference, '\n') || (strchr("{[", reference[0]) && strchr(reference, ':')))
        return NULL;
    if (is_remote(reference))
        add_remote(search->plan, reference);
    if (strstr(reference, "://"))
        return NULL;
    TRY(plan_join(search->plan, dir, reference, path));
    plan_add_input(search->plan, *path);
    return NULL;
}

static void check_config(Search *search, Str text)
{
    if (str_contains(text, "://"))
        note_remote(search->plan);
}

static Error *add_root(Search *search, const Root *from, const char *reference, bool holds_configs)
{
    Plan *plan = search->plan;
    const char *path = NULL;
    TRY(add_reference(search, from->dir, reference, &path));
    EntryKind kind = ENTRY_ABSENT;
    if (path)
        TRY(snapshot_stat(plan->snapshot, path, &kind));
    if (holds_configs && kind != ENTRY_DIRECTORY) {
        AUTO(buf_drop) Buf text = {0};
        plan->reads_anything |=
            kind == ENTRY_FILE && error_discard(snapshot_read(plan->snapshot, path, PLAN_MAX_FILE_BYTES, &text));
        check_config(search, kind == ENTRY_FILE ? buf_view(&text) : str_of(reference));
    }
    if (kind != ENTRY_DIRECTORY)
        return NULL;
    AUTO_FREE char *dir = NULL;
    TRY(snapshot_resolve(plan->snapshot, path, &dir));
    AUTO_FREE char *visit = text_printf("%d%s", holds_configs, dir);
    if (!map_put(&search->seen, visit, search))
        vec_push(&search->roots, (Root){arena_text(&plan->arena, text_empty(dir) ? "." : dir), holds_configs});
    return NULL;
}

/* Files are named by a list's own strings, or under a few keys of its items. */
static Error *add_files(Search *search, const char *dir, const json_t *value, bool may_have_key)
{
    static const char *const keys[] = {"path", "files", "envs", "env", "valuesFile", "additionalValuesFiles"};
    if (json_is_string(value)) {
        const char *text = json_string_value(value), *path = NULL;
        const char *equals = may_have_key ? strchr(text, '=') : NULL;
        return add_reference(search, dir, equals ? equals + 1 : text, &path);
    }
    DOC_EACH(item, value)
        TRY(add_files(search, dir, item, may_have_key));
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)value, key, member)
        for (size_t i = 0; i < COUNT(keys); i++)
            if (strcasecmp(key, keys[i]) == 0)
                TRY(add_files(search, dir, member, strcasecmp(key, "files") == 0));
    return NULL;
}

static Error *add_charts(Search *search, const char *dir, const json_t *kustomization, const json_t *charts)
{
    const char *home = doc_str(kustomization, "helmGlobals.chartHome"), *path = NULL;
    TRY(add_reference(search, dir, home, &path));
    DOC_EACH(chart, charts) {
        /* A name may lead out of the charts' home. */
        search->plan->reads_anything |= strstr(doc_str(chart, "name"), "..") != NULL;
        if (doc_get(chart, "repo"))
            add_remote(search->plan, doc_str(chart, "repo"));
    }
    return add_files(search, dir, charts, false);
}

static Error *add_field(Search *search, const Root *root, const json_t *kustomization, const char *name,
                        const json_t *value)
{
    FieldKind kind = FIELD_INERT;
    while (kind < FIELD_UNKNOWN && !text_list_has(fields[kind], name))
        kind++;
    const KustomizePowers *powers = &search->powers;
    bool runs_anything = kind == FIELD_CONFIGS && (powers->any_file || powers->helm || powers->plugins);
    if (!doc_is_empty(value) && (kind == FIELD_UNKNOWN || runs_anything))
        search->plan->reads_anything = search->plan->reads_outside = true;
    if (kind == FIELD_FILES)
        return add_files(search, root->dir, value, false);
    if (kind == FIELD_CHARTS)
        return add_charts(search, root->dir, kustomization, value);
    DOC_EACH(item, kind == FIELD_ROOTS || kind == FIELD_CONFIGS ? value : NULL) {
        /* Kustomize reads a name like 2024 or "no" as text, where we have lost its spelling. */
        search->plan->reads_anything |= !json_is_string(item) && !json_is_null(item);
        TRY(add_root(search, root, json_string_value(item), root->holds_configs || kind == FIELD_CONFIGS));
    }
    return NULL;
}

static Error *add_fields(Search *search, const Root *root, const json_t *kustomization)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)kustomization, name, value)
        TRY(error_wrap(add_field(search, root, kustomization, name, value), "%s", name));
    return NULL;
}

static Error *visit_root(Search *search, Root root)
{
    Plan *plan = search->plan;
    plan_add_input(plan, root.dir);
    const char *name = kustomize_find_file(plan->snapshot, root.dir);
    if (!name)
        return NULL;
    AUTO_FREE char *path = path_join(root.dir, name);
    json_auto_t *kustomization = NULL;
    TRY(plan_read_yaml(plan, path, &kustomization));
    return error_wrap(add_fields(search, &root, kustomization), "%s", path);
}

Error *kustomize_plan_inputs(Plan *plan, KustomizePowers powers, const json_t *additions)
{
    Search search = {plan, powers};
    Root top = {plan->dir, false};
    vec_push(&search.roots, top);
    Error *err = error_wrap(add_fields(&search, &top, additions), "kustomize");
    for (size_t i = 0; !err && i < search.roots.len; i++)
        err = i < MAX_DIRECTORIES
                  ? visit_root(&search, search.roots.items[i])
                  : error_new(ERR_TOO_LARGE, "%s uses more than %d kustomizations", plan->path, MAX_DIRECTORIES);
    vec_drop(&search.roots);
    map_drop(&search.seen);
    return err;
}
