#include "plan/catalog.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/yaml.h"
#include "io/pool.h"
#include "kube/informer.h"
#include "model/app_view.h"
#include "model/cluster.h"
#include "repo/borrow.h"
#include "repo/url.h"

#define MAX_FILE_BYTES (256 * MIB)
#define MANIFEST_EXTENSIONS "yaml,yml,json"
#define PROGRAM_EXTENSIONS "jsonnet,libsonnet,tpl,gotmpl,cue"

static bool has_extension(const char *path, const char *extensions)
{
    const char *dot = strrchr(path, '.');
    return dot && text_list_has(extensions, dot + 1);
}

static bool is_settings(const json_t *object)
{
    return object_is_kind(object, "", "ConfigMap") && doc_is(object, "metadata.name", "argocd-cm");
}

/* Takes lists apart, and passes over what is not Argo CD's. */
static Error *collect(void *objects, json_t *document, size_t line)
{
    DOC_EACH(item, json_is_array(document) ? document : doc_get(document, "items"))
        TRY(collect(objects, item, line));
    if (is_settings(document) || (doc_is(document, "apiVersion", APP_API_VERSION) &&
                                  text_list_has("Application,ApplicationSet,AppProject", doc_str(document, "kind"))))
        json_array_append(objects, document);
    return NULL;
}

/* NULL for a file that says nothing of Argo CD. */
static json_t *describe_file(const char *path, Str raw)
{
    AUTO(buf_drop) Buf decoded = {0};
    Str text = raw;
    if (error_discard(text_to_utf8(raw, &decoded, &text)))
        text = raw;
    bool has_applications = str_contains(text, APP_API_VERSION) && str_contains(text, "Application");
    if (!has_applications && !str_contains(text, "AppProject") && !str_contains(text, "argocd-cm"))
        return NULL;
    json_t *objects = json_array(), *file = json_pack("{s:o}", "objects", objects);
    bool is_program =
        has_extension(path, PROGRAM_EXTENSIONS) || (strstr(path, "templates/") && str_contains(text, "{{"));
    AUTO(error_drop) Error *err = is_program ? NULL : yamldoc_each(text, collect, objects);
    if (has_applications && (is_program || (err && str_contains(text, "{{"))))
        doc_set_take(file, "template", json_true());
    else if (has_applications && err)
        doc_set_str(file, "error", err->message);
    else if (json_array_size(objects) == 0)
        json_decref(MOVE(file));
    return file;
}

static Error *scan_file(Side *side, const char *path)
{
    EntryKind kind = ENTRY_ABSENT;
    AUTO(buf_drop) Buf text = {0};
    json_object_del(side->files, path);
    if (!has_extension(path, MANIFEST_EXTENSIONS "," PROGRAM_EXTENSIONS))
        return NULL;
    TRY(snapshot_lstat(side->snapshot, path, &kind));
    if (kind != ENTRY_FILE)
        return NULL;
    TRY(snapshot_read(side->snapshot, path, MAX_FILE_BYTES, &text));
    json_t *file = describe_file(path, buf_view(&text));
    if (file)
        json_object_set_new_nocheck(side->files, path, file);
    return NULL;
}

static void note_places(Side *side)
{
    const char *path = NULL;
    json_t *file = NULL;
    json_object_foreach(side->files, path, file) {
        AUTO_FREE char *place = text_dup(path);
        map_put(&side->places, ".", NULL);
        map_put(&side->places, place, NULL);
        for (char *slash; (slash = strrchr(place, '/'));) {
            *slash = '\0';
            map_put(&side->places, place, NULL);
        }
    }
}

/* The head differs from the base in few files, so only those are read twice. */
static Error *scan_commits(void *user)
{
    PlanContext *context = user;
    AUTO(strlist_drop) StrList all = {0};
    AUTO(strlist_drop) StrList changed = {0};
    TRY(snapshot_walk(context->base.snapshot, ".", 1U << ENTRY_FILE, &all));
    for (size_t i = 0; i < all.len; i++)
        TRY(scan_file(&context->base, all.items[i]));
    json_object_update(context->head.files, context->base.files);
    TRY(snapshot_changes(context->base.snapshot, context->head.snapshot, &changed));
    for (size_t i = 0; i < changed.len; i++)
        TRY(scan_file(&context->head, changed.items[i]));
    note_places(&context->base);
    note_places(&context->head);
    return NULL;
}

static Error *open_commit(PlanContext *context, const char *commit, Snapshot **out)
{
    const WorkingCopy *copy = context->in.copy;
    /* A submodule's URL may be relative to this one. */
    const char *url = copy->root;
    for (size_t i = copy->urls.len; i-- > 0;) {
        AUTO(url_drop) Url parsed = {0};
        url = error_discard(url_parse(copy->urls.items[i], &parsed)) ? url : copy->urls.items[i];
    }
    json_auto_t *repository = json_pack("{s:o}", "repo", doc_string(str_of(url)));
    TRY(repos_borrow(context->in.repos, repository, copy->git_dir));
    return error_wrap(repos_open(context->in.repos, &(RepoQuery){repository, .revision = commit}, out),
                      "reading commit %.7s", commit);
}

static void list_files_within(PlanContext *context, const char *dir)
{
    json_t *sides[] = {context->base.files, context->head.files}, *file = NULL;
    const char *path = NULL;
    for (size_t i = 0; i < COUNT(sides); i++)
        json_object_foreach(sides[i], path, file)
            if (path_within(dir, path))
                doc_set_take(file, "listed", json_true());
}

static Error *read_from_disk(const char *path, json_t *objects)
{
    if (!fs_is_dir(path)) {
        AUTO(buf_drop) Buf text = {0};
        TRY(fs_read(path, MAX_FILE_BYTES, &text));
        return error_wrap(yamldoc_each(buf_view(&text), collect, objects), "%s", path);
    }
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(strlist_drop) StrList files = {0};
    TRY(snapshot_of_directory(path, &snapshot));
    TRY(snapshot_walk(snapshot, ".", 1U << ENTRY_FILE | 1U << ENTRY_LINK, &files));
    for (size_t i = 0; i < files.len; i++) {
        AUTO_FREE char *file = path_join(path, files.items[i]);
        if (has_extension(file, MANIFEST_EXTENSIONS) && !fs_is_dir(file))
            TRY(read_from_disk(file, objects));
    }
    return NULL;
}

/* The path from the root, if a commit has it; else *out stays NULL. */
static Error *find_in_commits(PlanContext *context, const char *written, char **out)
{
    const WorkingCopy *copy = context->in.copy;
    AUTO_FREE char *here = realpath(".", NULL), *full = realpath(written, NULL);
    if (!full)
        full = written[0] == '/' || !here ? path_clean(written) : path_join(here, written);
    if (!path_within(copy->root, full))
        return NULL;
    const char *path = text_is(full, copy->root) ? "." : full + strlen(copy->root) + 1;
    AUTO(snapshot_drop) Snapshot *committed = NULL;
    EntryKind before = ENTRY_ABSENT, after = ENTRY_ABSENT;
    TRY(open_commit(context, copy->committed, &committed));
    TRY(snapshot_lstat(context->base.snapshot, path, &before));
    TRY(snapshot_lstat(committed, path, &after));
    *out = before != ENTRY_ABSENT || after != ENTRY_ABSENT ? text_dup(path) : NULL;
    return NULL;
}

static Error *read_listed(PlanContext *context, const char *written)
{
    AUTO_FREE char *path = NULL;
    if (!text_is(written, "-"))
        TRY(find_in_commits(context, written, &path));
    if (path) {
        list_files_within(context, path);
        return NULL;
    }
    size_t known = json_array_size(context->base.given);
    TRY(read_from_disk(text_is(written, "-") ? "/dev/stdin" : written, context->base.given));
    return json_array_size(context->base.given) > known
               ? NULL
               : error_new(ERR_INVALID, "%s holds no object of " APP_API_VERSION, written);
}

static void on_object(void *objects, const KubeEvent *event)
{
    json_t *object = doc_load(event->text);
    doc_remove(object, "status");
    json_array_append_new(objects, object);
}

static Error *read_cluster(PlanContext *context)
{
    KubeClient *client = context->in.cluster;
    const char *own = context->in.argocd_namespace, *served = context->in.application_namespaces->len ? NULL : own;
    json_auto_t *objects = json_array();
    const KubeInformerSpec specs[] = {
        {APP_API_VERSION, "Application", "applications", served, .on_event = on_object, .user = objects},
        {APP_API_VERSION, "AppProject", "appprojects", own, .on_event = on_object, .user = objects},
        {"v1", "ConfigMap", "configmaps", own, NULL, "metadata.name=argocd-cm", on_object, .user = objects},
    };
    for (size_t i = 0; i < COUNT(specs); i++)
        TRY(error_wrap(kube_list(client, &specs[i]), "listing %s", specs[i].plural));
    AUTO(error_drop)
    Error *sets = kube_list(client, &(KubeInformerSpec){APP_API_VERSION, "ApplicationSet", "applicationsets", served,
                                                        .on_event = on_object, .user = objects});
    if (sets && sets->kind != ERR_NOT_FOUND)
        plan_not_covered(context, "ApplicationSets", "%s", sets->message);
    context->live_applications = arena_json_take(context->arena, json_object());
    DOC_EACH(object, objects) {
        if (!app_namespace_is_served(context->in.application_namespaces, own, app_namespace(object)))
            continue;
        json_array_append(context->base.given, object);
        if (doc_is(object, "kind", "Application"))
            json_object_set(context->live_applications,
                            arena_printf(context->arena, "%s/%s", app_namespace(object), app_name(object)), object);
    }

    /* A caller who may not read them gets as far as a plan without credentials does. */
    AUTO(error_drop)
    Error *err = kube_list(client, &(KubeInformerSpec){"v1", "Secret", "secrets", own, "argocd.argoproj.io/secret-type",
                                                       .on_event = on_object, .user = context->secrets});
    DOC_EACH(secret, context->secrets) {
        json_t *cluster = NULL;
        if (cluster_is_secret(secret) && !error_discard(cluster_from_secret(secret, &cluster)))
            json_array_append_new(context->clusters, cluster);
    }
    return error_is(err, ERR_DENIED) ? NULL : MOVE(err);
}

/* A repository often holds argocd-cm as several patches. One that is given stands alone. */
static Error *load_settings(Side *side)
{
    json_auto_t *data = json_object();
    const char *path = NULL, *from = "";
    json_t *file = NULL;
    json_object_foreach(side->files, path, file)
        DOC_EACH(object, doc_get(file, "objects"))
            if (is_settings(object) && json_object_update(data, doc_get(object, "data")) == 0)
                from = path;
    DOC_EACH(object, side->given) {
        if (!is_settings(object))
            continue;
        from = "the given settings";
        json_object_clear(data);
        json_object_update(data, doc_get(object, "data"));
    }
    return error_wrap(settings_parse(data, &side->settings), "%s", from);
}

static Error *load_both_settings(PlanContext *context)
{
    AUTO(error_drop) Error *before = load_settings(&context->base);
    AUTO(error_drop) Error *after = load_settings(&context->head);
    if (after && (!before || context->in.cluster))
        return MOVE(after);
    if (before) {
        plan_not_covered(context, "argocd-cm", "the default settings stand in for it: %s", before->message);
        context->base.settings = settings_default();
    }
    if (after)
        context->head.settings = settings_default();
    const Settings *was = context->base.settings, *is = context->head.settings;
    if (!json_equal(was->kustomize_options, is->kustomize_options))
        plan_not_covered(context, "argocd-cm", "its Kustomize settings change, and only the base's are used");
    return NULL;
}

Error *catalog_load(PlanContext *context)
{
    const PlanInput *in = &context->in;
    Side *sides[] = {&context->base, &context->head};
    json_t *given = arena_json_take(context->arena, json_array());
    for (size_t i = 0; i < COUNT(sides); i++) {
        sides[i]->files = arena_json_take(context->arena, json_object());
        sides[i]->given = given;
        TRY(open_commit(context, sides[i]->commit, &sides[i]->snapshot));
    }
    TRY(pool_run(scan_commits, context));
    if (in->cluster)
        TRY(read_cluster(context));
    else if (in->applications->len == 0)
        list_files_within(context, ".");
    for (size_t i = 0; i < in->applications->len; i++)
        TRY(error_wrap(read_listed(context, in->applications->items[i]), "--applications"));
    return load_both_settings(context);
}
