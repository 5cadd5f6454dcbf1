#include "render/plan.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/version.h"
#include "base/yaml.h"
#include "io/pool.h"
#include "io/task.h"
#include "model/repository.h"
#include "render/details.h"
#include "render/override.h"
#include "render/variables.h"

/* Raise it when the same recipe and inputs come to give other output. */
#define KEY_FORMAT "2/" FLOTILLA_VERSION

/* What may be done on the loop: a trip to the pool costs more than that. */
enum { LOOP_BYTES = 32 * 1024, LOOP_PATHS = 32 };

static const struct {
    const char *block;
    SourceType type;
} typed_blocks[] = {
    {"kustomize", SOURCE_KUSTOMIZE},
    {"helm", SOURCE_HELM},
    {"directory", SOURCE_DIRECTORY},
    {"plugin", SOURCE_PLUGIN},
};

static Plan *plan_alloc(const RendererOptions *options, Workspace *workspace, const RenderRequest *request,
                        Snapshot *snapshot, const char *revision)
{
    Plan *plan = NEW(Plan);
    *plan = (Plan){.options = options, .workspace = workspace, .request = request, .snapshot = snapshot};
    plan->fresh = request->no_cache;
    plan->is_trial = request->trial;
    plan->revision = arena_text(&plan->arena, revision);
    plan->repo = arena_json_take(&plan->arena, json_incref((json_t *)request->repo));
    plan->recipe = arena_json_take(&plan->arena, json_object());
    vec_push(&plan->trees, (PlanTree){MAIN_TREE, snapshot_ref(snapshot)});
    return plan;
}

static Error *find_directory(Plan *plan)
{
    const json_t *source = plan->request->source;
    bool is_chart = !text_empty(doc_str(source, "chart")) && !text_starts(doc_str(source, "repoURL"), "oci://");
    const char *written = is_chart ? "" : doc_str(source, "path");
    if (path_escapes(written))
        return error_new(ERR_INVALID, "%s: app path %s", written, written[0] == '/' ? "is absolute" : "outside root");
    AUTO_FREE char *path = path_clean(written);
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_stat(plan->snapshot, path, &kind));
    if (kind != ENTRY_DIRECTORY)
        return error_new(ERR_INVALID, "%s: app path %s", written,
                         kind == ENTRY_ABSENT ? "does not exist" : "is not a directory");
    AUTO_FREE char *dir = NULL;
    TRY(snapshot_resolve(plan->snapshot, path, &dir));
    plan->path = arena_text(&plan->arena, path);
    plan->dir = arena_text(&plan->arena, text_empty(dir) ? "." : dir);
    return NULL;
}

static Error *apply_override(Plan *plan, const char *name)
{
    const char *path = NULL;
    json_auto_t *patch = NULL;
    TRY(plan_join(plan, plan->dir, name, &path));
    TRY(plan_read_yaml(plan, path, &patch));
    if (!patch)
        return NULL;
    TRY(error_wrap(source_override_check(patch), "%s", path));
    json_t *merged = json_deep_copy(plan->source);
    for (size_t i = 0; i < COUNT(typed_blocks); i++) {
        json_auto_t *part = json_pack("{s:O*}", typed_blocks[i].block, json_object_get(patch, typed_blocks[i].block));
        doc_merge_apply(merged, part);
    }
    json_decref(plan->source);
    plan->source = merged;
    return NULL;
}

Error *plan_new(const RendererOptions *options, Workspace *workspace, const RenderRequest *request, Snapshot *snapshot,
                const char *revision, Plan **out)
{
    AUTO(plan_drop) Plan *plan = plan_alloc(options, workspace, request, snapshot, revision);
    plan->source = json_incref((json_t *)request->source);
    plan->variables = variables_of_request(request);
    variables_add_revision(plan->variables, revision);
    TRY(find_directory(plan));
    TRY(apply_override(plan, ".argocd-source.yaml"));
    if (!text_empty(request->app_name))
        TRY(apply_override(plan, arena_printf(&plan->arena, ".argocd-source-%s.yaml", request->app_name)));
    *out = MOVE(plan);
    return NULL;
}

Plan *plan_sibling(const Plan *plan)
{
    Plan *sibling = plan_alloc(plan->options, plan->workspace, plan->request, plan->snapshot, plan->revision);
    sibling->fresh = plan->fresh && !plan->is_trial; /* a trial is of the render alone */
    sibling->is_trial = false;
    sibling->path = arena_text(&sibling->arena, plan->path);
    sibling->dir = arena_text(&sibling->arena, plan->dir);
    sibling->source = json_incref(plan->source);
    sibling->variables = json_incref(plan->variables);
    return sibling;
}

static void end_planning(Plan *plan)
{
    plan->request = NULL;
    json_decref(MOVE(plan->source));
    json_decref(MOVE(plan->variables));
}

void plan_drop(Plan **plan)
{
    Plan *self = *plan;
    if (!self)
        return;
    end_planning(self);
    free(self->outcome.reason);
    for (size_t i = 0; i < self->trees.len; i++) {
        snapshot_drop(&self->trees.items[i].snapshot);
        strlist_drop(&self->trees.items[i].paths);
    }
    vec_drop(&self->trees);
    arena_drop(&self->arena);
    mem_drop((void *)plan);
}

bool source_type_enabled(const RenderRequest *request, SourceType type)
{
    return !json_is_false(json_object_get(request->enabled_source_types, source_type_name(type)));
}

Error *plan_explicit_type(const Plan *plan, SourceType *out)
{
    SourceType named = SOURCE_NONE;
    for (size_t i = 0; i < COUNT(typed_blocks); i++) {
        if (!doc_get(plan->source, typed_blocks[i].block))
            continue;
        if (named != SOURCE_NONE)
            return error_new(ERR_INVALID, "multiple application sources defined: %s,%s", source_type_name(named),
                             source_type_name(typed_blocks[i].type));
        named = typed_blocks[i].type;
    }
    *out = named == SOURCE_NONE || source_type_enabled(plan->request, named) ? named : SOURCE_DIRECTORY;
    return NULL;
}

SourceType source_type_of_file(const RenderRequest *request, const char *name)
{
    SourceType type = SOURCE_NONE;
    if (text_ends(name, "Chart.yaml"))
        type = SOURCE_HELM;
    else if (text_is(name, "kustomization.yaml") || text_is(name, "kustomization.yml") ||
             text_is(name, "Kustomization"))
        type = SOURCE_KUSTOMIZE;
    return source_type_enabled(request, type) ? type : SOURCE_NONE;
}

bool plan_is_local(const Plan *plan)
{
    return text_empty(snapshot_revision(plan->snapshot));
}

bool plan_is_for_a_person(const Plan *plan)
{
    return !plan->options->repos;
}

const char *plan_expand(Plan *plan, const char *text)
{
    AUTO_FREE char *expanded = variables_expand(plan->variables, text ? text : "");
    return arena_text(&plan->arena, expanded);
}

Error *plan_join(Plan *plan, const char *base, const char *reference, const char **out)
{
    AUTO_FREE char *path = path_join(base, reference);
    if (reference[0] == '/' || path_escapes(path)) {
        Error *err = error_new(ERR_DENIED, "%s is outside the repository root", reference);
        err->code = reference[0] == '/' ? 0 : RENDER_OUTSIDE_ROOT;
        return err;
    }
    *out = arena_text(&plan->arena, path);
    return NULL;
}

/* Some planners do all their searching on the pool. */
static bool is_on_the_loop(void)
{
    return gettid() == getpid() && task_is_current();
}

static Error *do_aside(bool is_large, Error *(*work)(void *user), void *user)
{
    return is_large && is_on_the_loop() ? pool_run(work, user) : work(user);
}

typedef struct {
    Str text;
    json_t **documents;
} Parse;

static Error *parse_documents(void *user)
{
    const Parse *parse = user;
    return yamldoc_parse_all(parse->text, parse->documents);
}

Error *plan_read_yaml(const Plan *plan, const char *path, json_t **out)
{
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_stat(plan->snapshot, path, &kind));
    json_auto_t *documents = NULL;
    if (kind == ENTRY_FILE) {
        AUTO(buf_drop) Buf text = {0};
        TRY(snapshot_read(plan->snapshot, path, PLAN_MAX_FILE_BYTES, &text));
        /* A few aliases can expand to far more than the text. */
        bool is_large = text.len > LOOP_BYTES || str_contains(buf_view(&text), "&");
        TRY(error_wrap(do_aside(is_large, parse_documents, &(Parse){buf_view(&text), &documents}), "%s", path));
    }
    *out = json_incref(json_array_get(documents, 0));
    return NULL;
}

void plan_add_input(Plan *plan, const char *path)
{
    strlist_add(&plan->trees.items[0].paths, path);
    /* Every planner comes here for each file that it finds. A cancellation is noticed at the next wait. */
    if (is_on_the_loop())
        error_discard(task_share_loop());
}

typedef struct {
    Snapshot *snapshot;
    const char *base, *pattern;
    bool doublestar;
    StrList *out;
} GlobSearch;

static Error *expand_glob(void *user)
{
    const GlobSearch *search = user;
    Snapshot *snapshot = search->snapshot;
    const char *pattern = search->pattern;
    bool doublestar = search->doublestar;
    /* Only what lies below the pattern's plain start is walked. */
    size_t plain = strcspn(pattern, "*?[{\\");
    while (plain > 0 && pattern[plain - 1] != '/')
        plain--;
    AUTO_FREE char *prefix = str_dup((Str){pattern, plain});
    AUTO_FREE char *start = path_join(search->base, prefix);
    EntryKind kind = ENTRY_ABSENT;
    TRY(snapshot_stat(snapshot, start, &kind));
    if (kind != ENTRY_DIRECTORY)
        return NULL;
    AUTO_FREE char *dir = NULL;
    AUTO(strlist_drop) StrList below = {0};
    TRY(snapshot_resolve(snapshot, start, &dir));
    TRY(snapshot_walk(snapshot, dir, 1U << ENTRY_FILE | 1U << ENTRY_LINK | (doublestar ? 0 : 1U << ENTRY_DIRECTORY),
                      &below));
    size_t skip = text_empty(dir) || text_is(dir, ".") ? 0 : strlen(dir) + 1;
    for (size_t i = 0; i < below.len; i++)
        if (glob_match(doublestar ? GLOB_DOUBLESTAR : GLOB_FILEPATH, str_of(pattern + plain),
                       str_of(below.items[i] + skip)))
            strlist_add_take(search->out, path_join(start, below.items[i] + skip));
    return NULL;
}

Error *plan_expand_glob(Snapshot *snapshot, const char *base, const char *pattern, bool doublestar, StrList *out)
{
    return do_aside(true, expand_glob, &(GlobSearch){snapshot, base, pattern, doublestar, out});
}

/* Adds the inputs that manifest-generate-paths names, and tells whether it names any. */
static Error *add_declared_inputs(Plan *plan, bool *declared)
{
    json_auto_t *items = render_generate_paths(plan->request->generate_paths, plan->path);
    *declared = json_array_size(items) > 0;
    DOC_EACH(item, items) {
        const char *path = json_string_length(item) > 0 ? json_string_value(item) : ".";
        if (path_escapes(path))
            continue;
        plan_add_input(plan, path);
        if (strpbrk(path, "*?["))
            TRY(plan_expand_glob(plan->snapshot, ".", path, false, &plan->trees.items[0].paths));
    }
    return NULL;
}

static void add_stamp(Plan *plan)
{
    const RenderRequest *request = plan->request;
    if (plan->work == WORK_DISCOVERY || text_empty(request->app_label_key) || text_empty(request->app_name))
        return;
    doc_set_str(plan->recipe, "stamp.instance", request->app_name);
    doc_set_str(plan->recipe, "stamp.labelKey", request->app_label_key);
    doc_set_nonempty(plan->recipe, "stamp.namespace", request->namespace);
    doc_set_nonempty(plan->recipe, "stamp.method", request->tracking_method);
    doc_set_nonempty(plan->recipe, "stamp.installationID", request->installation_id);
}

static Digest digest_recipe(const Plan *plan)
{
    AUTO(buf_drop) Buf text = {0};
    buf_printf(&text, KEY_FORMAT " %d %d ", plan->type, plan->work == WORK_DISCOVERY);
    doc_write_string(&text, str_of(plan->dir));
    doc_write_string(&text, str_of(doc_str(plan->repo, "repo")));
    /* Equal files prove that a caller may see what was made from them, but not what credentials fetched besides. */
    if (plan->reads_outside)
        buf_add(&text, repository_identity(plan->repo).hex);
    doc_write(&text, plan->recipe);
    return sha256_of(buf_view(&text));
}

static Error *digest_inputs(Plan *plan, Sha256 *key)
{
    for (size_t i = 0; i < plan->trees.len; i++) {
        PlanTree *tree = &plan->trees.items[i];
        strlist_sort_unique(&tree->paths);
        sha256_add_field(key, str_of(tree->name));
        if (plan->keyed_by_commit) {
            ContentId root;
            TRY(snapshot_content_id(tree->snapshot, ".", &root));
            sha256_add_field(key, str_of(snapshot_revision(tree->snapshot)));
            sha256_add_field(key, str_of(root.text));
        } else {
            Digest files;
            TRY(snapshot_digest(tree->snapshot, &tree->paths, &files));
            sha256_add_field(key, str_of(files.hex));
        }
    }
    return NULL;
}

/* Unless all of a repository's links were checked when it was opened, a tool would follow one that leads out. A working
 * tree may hold much that was never committed, so there too only the inputs count. */
static Error *check_input_links(const Plan *plan)
{
    if (plan->work == WORK_DISCOVERY || !(plan_is_local(plan) || plan->options->allow_oob_symlinks))
        return NULL;
    for (size_t i = 0; i < plan->trees.len; i++)
        TRY(snapshot_check_closure(plan->trees.items[i].snapshot, &plan->trees.items[i].paths));
    return NULL;
}

static Error *compute_key(void *user)
{
    Plan *plan = user;
    TRY(check_input_links(plan));
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    if (plan_is_local(plan)) {
        AUTO_FREE char *unique = random_hex(16);
        sha256_add_field(hash, str_of(unique));
    } else {
        TRY(digest_inputs(plan, hash));
    }
    Digest inputs = sha256_finish(hash);
    if (!plan_is_local(plan) && !plan->keyed_by_commit)
        plan->files = inputs;
    AUTO_FREE char *text = text_printf("%s %s%s", plan->recipe_digest.hex, inputs.hex, plan->is_trial ? " trial" : "");
    plan->key = sha256_of(str_of(text));
    return NULL;
}

Error *plan_seal(Plan *plan)
{
    if (plan->reads_anything || plan->unpinned) {
        bool declared = false;
        TRY(add_declared_inputs(plan, &declared));
        plan->keyed_by_commit = !declared && plan->work != WORK_DISCOVERY;
        /* A plugin is held to what was declared for it. */
        if (declared && plan->type == SOURCE_PLUGIN)
            plan->reads_anything = false;
    }
    add_stamp(plan);
    end_planning(plan);
    plan->recipe_digest = digest_recipe(plan);
    size_t paths = 0;
    for (size_t i = 0; i < plan->trees.len; i++)
        paths += plan->trees.items[i].paths.len;
    /* Only Git knows the id of a directory without reading all of it. */
    return do_aside(paths > LOOP_PATHS || !revision_is_commit(snapshot_revision(plan->snapshot)), compute_key, plan);
}
