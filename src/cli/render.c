/* `flotilla render DIR`: the repo-server's own rendering, on a local directory. */
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/yaml.h"
#include "cli/flags.h"
#include "cli/terminal.h"
#include "model/tracking.h"
#include "plugin/host.h"
#include "render/details.h"
#include "render/jsonnet.h"
#include "render/override.h"
#include "render/renderer.h"

typedef struct {
    const char *output, *root, *source_file, *name, *namespace, *project, *revision, *kube_version, *tracking_method;
    const char *include, *exclude, *release_name, *name_prefix, *name_suffix, *build_options, *plugin_dir, *plugin;
    StrList api_versions, values, set, set_string, images, ext_vars, tlas, libs;
    bool recurse;
    int64_t max_directory_size;
} Options;

#define AT(field) offsetof(Options, field)
static const Flag general_flags[] = {
    {"output", FLAG_TEXT, AT(output), "yaml", "YAML documents, or one JSON array", .letter = 'o',
     .choices = "yaml|json"},
    {"repo-root", FLAG_TEXT, AT(root), NULL, "The repository's root (default: the Git checkout that holds DIR)"},
    {"source-file", FLAG_TEXT, AT(source_file), NULL,
     "YAML file with a source's helm, kustomize, directory or plugin block"},
    {"app-name", FLAG_TEXT, AT(name), NULL,
     "The Application; objects get its tracking mark (default: DIR's name, no mark)"},
    {"dest-namespace", FLAG_TEXT, AT(namespace), "default", "The destination namespace", .letter = 'n'},
    {"project", FLAG_TEXT, AT(project), "default", "ARGOCD_APP_PROJECT_NAME"},
    {"revision", FLAG_TEXT, AT(revision), NULL, "ARGOCD_APP_REVISION"},
    {"tracking-method", FLAG_TEXT, AT(tracking_method), "annotation", "The kind of mark",
     .choices = "annotation|annotation+label|label"},
    {"kube-version", FLAG_TEXT, AT(kube_version), NULL, "The cluster's version, for Helm and plugins"},
    {"api-versions", FLAG_LIST, AT(api_versions), NULL, "The cluster's APIs, for Helm and plugins"},
    {0},
};
static const Flag directory_flags[] = {
    {"recurse", FLAG_BOOL, AT(recurse), "false", "Read subdirectories too"},
    {"include", FLAG_TEXT, AT(include), NULL, "Read only the files that match this glob"},
    {"exclude", FLAG_TEXT, AT(exclude), NULL, "Leave out the files that match this glob"},
    {"max-combined-directory-manifests-size", FLAG_SIZE, AT(max_directory_size), "10M",
     "Of all files together; 0: no limit"},
    {"jsonnet-ext-var", FLAG_LIST, AT(ext_vars), NULL, "An external variable, as NAME=VALUE", .separator = '\n'},
    {"jsonnet-tla", FLAG_LIST, AT(tlas), NULL, "A top-level argument, as NAME=VALUE", .separator = '\n'},
    {"jsonnet-libs", FLAG_LIST, AT(libs), NULL, "Library directories, from the root"},
    {0},
};
static const Flag helm_flags[] = {
    {"values", FLAG_LIST, AT(values), NULL, "A value file, relative to DIR", .letter = 'f', .separator = '\n'},
    {"set", FLAG_LIST, AT(set), NULL, "A parameter, as NAME=VALUE", .separator = '\n'},
    {"set-string", FLAG_LIST, AT(set_string), NULL, "A parameter that stays a string", .separator = '\n'},
    {"release-name", FLAG_TEXT, AT(release_name), NULL, "The release (default: the Application's name)"},
    {0},
};
static const Flag kustomize_flags[] = {
    {"image", FLAG_LIST, AT(images), NULL, "An image override, as NAME=IMAGE:TAG"},
    {"name-prefix", FLAG_TEXT, AT(name_prefix), NULL, "Put before every name"},
    {"name-suffix", FLAG_TEXT, AT(name_suffix), NULL, "Put after every name"},
    {"kustomize-build-options", FLAG_TEXT, AT(build_options), NULL, "As kustomize.buildOptions in argocd-cm"},
    {0},
};
static const Flag plugin_flags[] = {
    {"plugin-dir", FLAG_TEXT, AT(plugin_dir), NULL, "Directory of plugin definitions"},
    {"plugin", FLAG_TEXT, AT(plugin), NULL, "The plugin to use (default: the first that discovers DIR)"},
    {0},
};

static void append_to(json_t *source, const char *path, json_t *item)
{
    if (!doc_get(source, path))
        doc_set_take(source, path, json_array());
    json_array_append_new(doc_get(source, path), item);
}

static void append_texts(json_t *source, const char *path, const StrList *texts)
{
    for (size_t i = 0; i < texts->len; i++)
        append_to(source, path, doc_string(str_of(texts->items[i])));
}

static Error *append_pairs(json_t *source, const char *path, const StrList *pairs, const char *flag)
{
    for (size_t i = 0; i < pairs->len; i++) {
        Str name, value;
        if (!str_cut(str_of(pairs->items[i]), '=', &name, &value))
            return error_new(ERR_USAGE, "--%s %s: expected NAME=VALUE", flag, pairs->items[i]);
        append_to(source, path,
                  json_pack("{s:o,s:o,s:b}", "name", doc_string(name), "value", doc_string(value), "forceString",
                            text_is(flag, "set-string")));
    }
    return NULL;
}

static Error *read_source_file(const char *path, json_t *source)
{
    AUTO(buf_drop) Buf text = {0};
    json_auto_t *blocks = NULL;
    TRY(fs_read(path, PLAN_MAX_FILE_BYTES, &text));
    TRY(error_wrap(yamldoc_parse(buf_view(&text), &blocks), "%s", path));
    TRY(error_wrap(source_override_check(blocks), "%s", path));
    for (void *at = json_object_iter(blocks); at; at = json_object_iter_next(blocks, at))
        if (!text_list_has("helm,kustomize,directory,plugin,repoURL,path,targetRevision,name",
                           json_object_iter_key(at)))
            return error_new(ERR_INVALID, "%s: %s is not one of helm, kustomize, directory and plugin", path,
                             json_object_iter_key(at));
    json_object_update(source, blocks);
    return NULL;
}

static Error *describe_source(const Options *options, json_t *source)
{
    if (*options->source_file)
        TRY(read_source_file(options->source_file, source));
    const char *const texts[][2] = {
        {"directory.include", options->include},        {"directory.exclude", options->exclude},
        {"helm.releaseName", options->release_name},    {"kustomize.namePrefix", options->name_prefix},
        {"kustomize.nameSuffix", options->name_suffix}, {"plugin.name", options->plugin},
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        if (*texts[i][1])
            doc_set_str(source, texts[i][0], texts[i][1]);
    if (options->recurse)
        doc_set_take(source, "directory.recurse", json_true());
    append_texts(source, "helm.valueFiles", &options->values);
    append_texts(source, "kustomize.images", &options->images);
    append_texts(source, "directory.jsonnet.libs", &options->libs);
    TRY(append_pairs(source, "helm.parameters", &options->set, "set"));
    TRY(append_pairs(source, "helm.parameters", &options->set_string, "set-string"));
    TRY(append_pairs(source, "directory.jsonnet.extVars", &options->ext_vars, "jsonnet-ext-var"));
    return append_pairs(source, "directory.jsonnet.tlas", &options->tlas, "jsonnet-tla");
}

static Error *resolve_directory(const char *written, char **out)
{
    *out = realpath(written, NULL);
    if (!*out)
        return error_errno("%s", written);
    return fs_is_dir(*out) ? NULL : error_new(ERR_INVALID, "%s is not a directory", written);
}

static void go_up(char **dir)
{
    char *parent = path_dir(*dir);
    free(*dir);
    *dir = parent;
}

static char *find_checkout(const char *dir)
{
    for (AUTO_FREE char *root = text_dup(dir);; go_up(&root)) {
        AUTO_FREE char *marker = path_join(root, ".git");
        if (fs_exists(marker))
            return MOVE(root);
        if (text_is(root, "/"))
            return NULL;
    }
}

/* Outside a checkout nothing marks the root, so it is the nearest directory that holds all that the source refers to.
 */
static Error *render_directory(Renderer *renderer, const Options *options, RenderRequest *request, json_t *source,
                               const char *dir, RenderResult **out)
{
    AUTO_FREE char *root = *options->root ? NULL : find_checkout(dir);
    if (*options->root)
        TRY(resolve_directory(options->root, &root));
    bool is_fixed = root != NULL;
    for (root = root ? root : text_dup(dir);; go_up(&root)) {
        size_t length = text_is(root, "/") ? 0 : strlen(root);
        if (strncmp(dir, root, length) != 0 || (dir[length] != '\0' && dir[length] != '/'))
            return error_new(ERR_USAGE, "%s is not inside --repo-root %s", dir, root);
        doc_set_str(source, "path", text_is(dir, root) ? "." : dir + length + 1);
        Error *err = renderer_generate_local(renderer, request, root, out);
        if (is_fixed || !error_is(err, ERR_DENIED) || err->code != RENDER_OUTSIDE_ROOT || length == 0)
            return err;
        error_drop(&err);
    }
}

static Error *print_manifests(const RenderResult *result, bool as_json)
{
    AUTO(buf_drop) Buf out = {0};
    json_auto_t *all = json_array();
    Str line;
    for (size_t at = 0; render_result_next(result, &at, &line);) {
        json_auto_t *manifest = NULL;
        TRY(doc_parse(line, &manifest));
        if (as_json) {
            json_array_append(all, manifest);
        } else {
            buf_add(&out, out.len > 0 ? "---\n" : "");
            yamldoc_write(&out, manifest);
        }
    }
    if (as_json) {
        doc_write_pretty(&out, all);
        buf_add(&out, str_ends(buf_view(&out), "\n") ? "" : "\n");
    }
    return fd_write_all(STDOUT_FILENO, buf_view(&out));
}

/* The directory's name, made fit for an Application and so for a Helm release. */
static char *name_after(const char *dir)
{
    enum { LONGEST_RELEASE = 53 };
    AUTO(buf_drop) Buf name = {0};
    for (const char *at = path_base(dir); *at && name.len < LONGEST_RELEASE; at++) {
        if (isalnum((unsigned char)*at))
            buf_add_char(&name, (char)tolower((unsigned char)*at));
        else if (name.len > 0 && !str_ends(buf_view(&name), "-"))
            buf_add_char(&name, '-');
    }
    if (str_ends(buf_view(&name), "-"))
        buf_resize(&name, name.len - 1);
    return name.len > 0 ? buf_take(&name) : text_dup("app");
}

static Error *run_render(void *parsed, const StrList *operands)
{
    const Options *options = parsed;
    json_auto_t *source = json_object();
    AUTO_FREE char *dir = NULL;
    TRY(describe_source(options, source));
    TRY(resolve_directory(operands->items[0], &dir));

    RendererOptions settings = renderer_default_options();
    settings.max_directory_size = options->max_directory_size;
    settings.inherit_env = true;
    AUTO_FREE char *working_tree = *options->root ? text_dup(options->root) : find_checkout(dir);
    settings.working_tree = working_tree;
    AUTO(plugin_host_drop) PluginHost *plugins = NULL;
    if (*options->plugin_dir) {
        TRY(plugin_host_new(&(PluginHostOptions){.is_one_off = true}, &plugins));
        TRY(plugin_host_load_dir(plugins, options->plugin_dir));
        settings.plugins = plugin_host_provider(plugins);
    }
    AUTO(renderer_drop) Renderer *renderer = NULL;
    TRY(renderer_new(&settings, &renderer));

    AUTO_FREE char *default_name = name_after(dir);
    json_auto_t *apis = doc_from_strlist(&options->api_versions);
    json_auto_t *kustomize = json_pack("{s:o}", "buildOptions", doc_string(str_of(options->build_options)));
    RenderRequest request = {
        .source = source,
        .revision = options->revision,
        .app_name = *options->name ? options->name : default_name,
        .namespace = options->namespace,
        .project_name = options->project,
        .app_label_key = *options->name ? DEFAULT_INSTANCE_LABEL : NULL,
        .tracking_method = options->tracking_method,
        .kube_version = options->kube_version,
        .api_versions = apis,
        .kustomize_options = kustomize,
    };
    AUTO(render_result_drop) RenderResult *result = NULL;
    AUTO(progress_drop) Progress *progress = progress_start("Rendering %s", operands->items[0]);
    TRY(render_directory(renderer, options, &request, source, dir, &result));
    progress_drop(&progress);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes error_new's result for NULL
    if (result->count == 0 && result->source_type == SOURCE_DIRECTORY)
        log_warn(
            "%s has no manifests: only names that end in .yaml, .yml, .json or .jsonnet, in lower case, are read, and "
            "subdirectories need --recurse",
            operands->items[0]);
    return print_manifests(result, text_is(options->output, "json"));
}

const Command render_command = {
    .name = "render",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print the manifests of a local directory as the repo-server would render them",
    .examples = "flotilla render apps/guestbook\n"
                "flotilla render charts/api -f values-prod.yaml --set image.tag=1.4.2 -o json\n",
    .groups = (const FlagGroup[]){{"Flags", general_flags},
                                  {"Directories", directory_flags},
                                  {"Helm", helm_flags},
                                  {"Kustomize", kustomize_flags},
                                  {"Plugins", plugin_flags},
                                  {0}},
    .options_size = sizeof(Options),
    .run = run_render,
};

const Command jsonnet_worker_command = {.name = JSONNET_WORKER_COMMAND, .raw = jsonnet_worker_main};
