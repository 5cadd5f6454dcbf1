#include "render/details.h"

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "render/helm.h"
#include "render/pipeline.h"
#include "render/planners.h"

enum { MAX_NAME_BYTES = 16 << 20 };

typedef struct {
    json_t *by_name;
    size_t name_bytes; /* each name repeats those of its parents, so they can far outgrow the file */
} Parameters;

/* Into names as --set takes them, such as image.tag and hosts[0]. */
static Error *flatten(const json_t *value, const char *name, Parameters *out)
{
    out->name_bytes += strlen(name);
    if (out->name_bytes > MAX_NAME_BYTES)
        return error_new(ERR_TOO_LARGE, "the names of the parameters exceed %d MiB", MAX_NAME_BYTES >> 20);
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)value, key, member) {
        AUTO_FREE char *longer = text_printf("%s%s%s", name, *name ? "." : "", key);
        TRY(flatten(member, longer, out));
    }
    DOC_EACH(item, value) {
        AUTO_FREE char *longer = text_printf("%s[%zu]", name, item_index);
        TRY(flatten(item, longer, out));
    }
    if (!*name || json_is_object(value) || json_is_array(value))
        return NULL;
    AUTO_FREE char *dumped = json_is_null(value) ? text_dup("<nil>") : doc_dump(value);
    json_object_set_new(
        out->by_name, name,
        json_pack("{s:s,s:s}", "name", name, "value", json_is_string(value) ? json_string_value(value) : dumped));
    return NULL;
}

static Error *add_parameters(Str text, const char *file, Parameters *out)
{
    json_auto_t *documents = NULL;
    TRY(error_wrap(yamldoc_parse_all(text, &documents), "%s", file));
    DOC_EACH(document, documents)
        TRY(error_wrap(flatten(document, "", out), "%s", file));
    return NULL;
}

static int by_name(const json_t *a, const json_t *b)
{
    return strcmp(doc_str(a, "name"), doc_str(b, "name"));
}

static Error *describe_parameters(Plan *plan, json_t *helm)
{
    AUTO_FREE char *path = path_join(plan->dir, "values.yaml");
    AUTO(buf_drop) Buf defaults = {0};
    AUTO(error_drop) Error *err = snapshot_read(plan->snapshot, path, PLAN_MAX_FILE_BYTES, &defaults);
    if (err && err->kind != ERR_NOT_FOUND)
        return MOVE(err);
    doc_set_take(helm, "values", doc_string(buf_view(&defaults)));
    json_auto_t *flat = json_object();
    Parameters found = {flat};
    json_auto_t *locations = json_array();
    TRY(add_parameters(buf_view(&defaults), path, &found));
    TRY(helm_plan_value_files(plan, locations));
    DOC_EACH(item, locations) {
        const char *location = json_string_value(item);
        AUTO(buf_drop) Buf text = {0};
        if (location[0] != '/')
            continue;
        TRY(helm_read_location(plan, location, &text));
        TRY(add_parameters(buf_view(&text), strchr(location + 1, '/') + 1, &found));
    }
    json_t *parameters = json_array(), *parameter = NULL;
    const char *name = NULL;
    json_object_foreach(flat, name, parameter)
        json_array_append(parameters, parameter);
    doc_array_sort(parameters, by_name);
    doc_set_take(helm, "parameters", parameters);
    return NULL;
}

static Error *describe_helm(Plan *plan, json_t *helm)
{
    AUTO(strlist_drop) StrList files = {0};
    TRY(snapshot_walk(plan->snapshot, plan->dir, 1U << ENTRY_FILE | 1U << ENTRY_LINK, &files));
    json_t *value_files = json_array();
    doc_set_take(helm, "valueFiles", value_files);
    for (size_t i = 0; i < files.len; i++) {
        const char *name = path_base(files.items[i]), *extension = strrchr(name, '.');
        if (strstr(name, "values") && extension &&
            (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0))
            json_array_append_new(
                value_files,
                doc_string(str_of(files.items[i] + (text_is(plan->dir, ".") ? 0 : strlen(plan->dir) + 1))));
    }
    doc_set_copy(helm, "fileParameters", doc_get(plan->source, "helm.fileParameters"));
    return describe_parameters(plan, helm);
}

static void collect_images(const json_t *value, StrList *images)
{
    DOC_EACH(item, value)
        collect_images(item, images);
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)value, key, member) {
        bool holds_containers = text_is(key, "containers") || text_is(key, "initContainers");
        DOC_EACH(container, holds_containers ? member : NULL)
            if (doc_get(container, "image"))
                strlist_add(images, doc_str(container, "image"));
        collect_images(member, images);
    }
}

static Error *describe_kustomize_take(Renderer *renderer, Plan *plan, json_t *details)
{
    AUTO(plan_drop) Plan *owned = plan;
    AUTO(run_output_drop) RunOutput output = {0};
    TRY(kustomize_plan(plan));
    TRY(pipeline_execute_take(renderer, MOVE(owned), &output));
    AUTO(strlist_drop) StrList images = {0};
    for (Str rest = buf_view(&output.lines), line; str_next(&rest, '\n', &line);) {
        json_auto_t *object = doc_load(line);
        collect_images(object, &images);
    }
    strlist_sort_unique(&images);
    doc_set_take(details, "kustomize.images", doc_from_strlist(&images));
    return NULL;
}

static Error *describe_plugin_take(Renderer *renderer, Plan *plan, const char *name, json_t *details)
{
    AUTO(run_output_drop) RunOutput output = {0};
    plugin_parameters_plan(plan, name);
    TRY(pipeline_execute_take(renderer, plan, &output));
    doc_set_take(details, "plugin.parametersAnnouncement", doc_load(buf_view(&output.lines)));
    return NULL;
}

Error *renderer_app_details(Renderer *renderer, const RenderRequest *request, json_t **out)
{
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(plan_drop) Plan *plan = NULL;
    const char *plugin = NULL;
    TRY(pipeline_open(renderer, request, &snapshot));
    TRY(plan_new(&renderer->options, renderer->workspace, request, snapshot, snapshot_revision(snapshot), &plan));
    TRY(pipeline_choose_type(renderer, plan, &plugin));
    json_auto_t *details = json_pack("{s:s}", "type", source_type_name(plan->type));
    if (plan->type == SOURCE_HELM)
        TRY(describe_helm(plan, doc_ensure(details, "helm")));
    else if (plan->type == SOURCE_KUSTOMIZE)
        TRY(describe_kustomize_take(renderer, MOVE(plan), details));
    else if (plan->type == SOURCE_PLUGIN)
        TRY(describe_plugin_take(renderer, MOVE(plan), plugin, details));
    *out = MOVE(details);
    return NULL;
}

Error *renderer_list_apps(Renderer *renderer, const RenderRequest *request, json_t **out)
{
    json_auto_t *root = json_object();
    RenderRequest whole = *request;
    whole.source = root;
    AUTO(snapshot_drop) Snapshot *snapshot = NULL;
    AUTO(plan_drop) Plan *plan = NULL;
    const char *plugin = NULL;
    TRY(pipeline_open(renderer, &whole, &snapshot));
    TRY(plan_new(&renderer->options, renderer->workspace, &whole, snapshot, snapshot_revision(snapshot), &plan));
    TRY(pipeline_discover(renderer, plan, "", &plugin));
    AUTO(strlist_drop) StrList files = {0};
    if (!plugin)
        TRY(snapshot_walk(snapshot, ".", 1U << ENTRY_FILE | 1U << ENTRY_LINK, &files));
    json_t *apps = plugin ? json_pack("{s:s}", ".", source_type_name(SOURCE_PLUGIN)) : json_object();
    for (size_t i = 0; i < files.len; i++) {
        SourceType type = source_type_of_file(request, path_base(files.items[i]));
        AUTO_FREE char *dir = path_dir(files.items[i]);
        if (type != SOURCE_NONE)
            json_object_set_new(apps, dir, json_string(source_type_name(type)));
    }
    *out = apps;
    return NULL;
}
