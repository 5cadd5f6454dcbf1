/* Argo CD's own fields are read as leniently as it reads them, so that a working plugin.yaml keeps working: keys match
 * in any case, scalars stand for strings, and unknown keys are passed over. Under `resources` and `job` nothing is. */
#include "model/plugin.h"

#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/glob.h"
#include "base/yaml.h"

#define DEFAULT_TIMEOUT_MS (10 * MINUTE_MS)
/* The cluster autoscaler gives a new node this long to arrive. */
#define DEFAULT_SCHEDULING_TIMEOUT_MS (15 * MINUTE_MS)
#define MAX_TIMEOUT_MS (24 * HOUR_MS)
#define DEFAULT_JOB_MEMORY ((int64_t)(512 * MIB))

enum { MAX_PARALLELISM = 1000, MAX_NAME_LENGTH = 100 };

static const struct {
    const char *key;
    json_type type;
} job_fields[] = {
    {"image", JSON_STRING},
    {"imagePullPolicy", JSON_STRING},
    {"imagePullSecrets", JSON_ARRAY},
    {"serviceAccountName", JSON_STRING},
    {"nodeSelector", JSON_OBJECT},
    {"tolerations", JSON_ARRAY},
    {"env", JSON_ARRAY},
    {"volumes", JSON_ARRAY},
    {"volumeMounts", JSON_ARRAY},
    {"securityContext", JSON_OBJECT},
    {"priorityClassName", JSON_STRING},
    {"gpuResource", JSON_STRING},
    {"podLabels", JSON_OBJECT},
    {"podAnnotations", JSON_OBJECT},
    {"schedulingTimeout", JSON_STRING},
    {"automountServiceAccountToken", JSON_TRUE},
};

static json_t *member(const json_t *object, const char *name)
{
    const char *key;
    json_t *value, *found = json_object_get(object, name);
    json_object_foreach((json_t *)object, key, value) {
        if (!found && strcasecmp(key, name) == 0)
            found = value;
    }
    return json_is_null(found) ? NULL : found;
}

static Error *wrong_value(const char *field, const json_t *value, const char *wanted)
{
    AUTO_FREE char *text = doc_dump(value);
    return error_new(ERR_INVALID, "%s: %.80s is not %s", field, text, wanted);
}

static Error *check_type(const char *field, const json_t *value, json_type type)
{
    static const char *const names[] = {[JSON_OBJECT] = "a mapping",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_STRING] = "a string",
                                        [JSON_TRUE] = "true or false"};
    if (!value || json_typeof(value) == type || (type == JSON_TRUE && json_is_false(value)))
        return NULL;
    return wrong_value(field, value, names[type]);
}

/* Leaves *out alone if the value is absent. */
static Error *read_text(const char *field, const json_t *value, char **out)
{
    if (json_is_array(value) || json_is_object(value))
        return wrong_value(field, value, "a string");
    if (value && !json_is_null(value))
        *out = json_is_string(value) ? text_dup(json_string_value(value)) : doc_dump(value);
    return NULL;
}

static Error *read_string(const char *field, const json_t *value, json_t **out)
{
    AUTO_FREE char *text = NULL;
    TRY(read_text(field, value, &text));
    *out = doc_string(str_of(text));
    return NULL;
}

static Error *append_words(const char *field, const json_t *words, json_t *out)
{
    if (words && !json_is_array(words))
        return wrong_value(field, words, "a list such as [sh, -c, \"...\"]");
    DOC_EACH(word, words) {
        json_t *text = NULL;
        TRY(read_string(field, word, &text));
        json_array_append_new(out, text);
    }
    return NULL;
}

static Error *read_command(const char *field, const json_t *block, json_t **out)
{
    TRY(check_type(field, block, JSON_OBJECT));
    AUTO_FREE char *command_field = text_printf("%s.command", field);
    AUTO_FREE char *args_field = text_printf("%s.args", field);
    json_auto_t *argv = json_array();
    TRY(append_words(command_field, member(block, "command"), argv));
    if (json_array_size(argv) == 0)
        return NULL;
    if (json_string_length(json_array_get(argv, 0)) == 0)
        return error_new(ERR_INVALID, "%s: the first item is empty: name a program", command_field);
    TRY(append_words(args_field, member(block, "args"), argv));
    *out = MOVE(argv);
    return NULL;
}

static Error *unknown_key(const char *field, const char *key, const StrList *known)
{
    const char *nearest = NULL;
    size_t best = 4;
    for (size_t i = 0; i < known->len; i++) {
        size_t distance = text_starts(known->items[i], key) ? 3 : text_distance(key, known->items[i]);
        if (distance < best) {
            best = distance;
            nearest = known->items[i];
        }
    }
    if (nearest)
        return error_new(ERR_INVALID, "%s.%.80s is not a known field: did you mean %s?", field, key, nearest);
    AUTO_FREE char *all = strlist_join(known, ", ");
    return error_new(ERR_INVALID, "%s.%.80s is not a known field: use one of %s", field, key, all);
}

static Error *refuse_unknown_keys(const char *field, const json_t *object, const StrList *known)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        if (!strlist_has(known, key))
            return unknown_key(field, key, known);
    }
    return NULL;
}

static StrList resource_keys(void)
{
    StrList keys = strlist_of("parallelism", "timeout");
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        strlist_add(&keys, plugin_resource_key(resource));
        strlist_addf(&keys, "min_%s", plugin_resource_key(resource));
        strlist_addf(&keys, "max_%s", plugin_resource_key(resource));
    }
    return keys;
}

/* A limit that is passed over for a slip of the pen would be missed only at the next OOM kill. */
static Error *sift_keys(Plugin *plugin, const char *prefix, const json_t *object, const char *known_list)
{
    AUTO(strlist_drop) StrList known = strlist_split(str_of(known_list), ' '), limits = resource_keys();
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        bool is_known = false;
        for (size_t i = 0; i < known.len; i++)
            is_known |= strcasecmp(key, known.items[i]) == 0;
        if (is_known)
            continue;
        if (strlist_has(&limits, key) || text_distance(key, "memory_limit") <= 2)
            return error_new(ERR_INVALID, "%s%s is misplaced: it belongs under spec.resources", prefix, key);
        const char *meant = text_distance(key, "resources") <= 3 ? "resources" : NULL;
        if (meant || text_distance(key, "job") <= 1)
            return error_new(ERR_INVALID, "%s%s is not a known field: did you mean spec.%s?", prefix, key,
                             meant ? meant : "job");
        strlist_addf(&plugin->ignored, "%s%s", prefix, key);
    }
    return NULL;
}

static Error *check_name_part(const char *field, const char *text)
{
    Str part = str_of(text);
    bool fit = str_trim(part).len == part.len;
    for (size_t i = 0; i < part.len; i++)
        fit &= part.ptr[i] != '/' && (unsigned char)part.ptr[i] >= ' ';
    json_auto_t *value = doc_string(part);
    return fit ? NULL
               : wrong_value(field, value, "fit to name a socket: remove slashes, control characters and outer spaces");
}

static Error *read_name(Plugin *plugin, const json_t *root, const json_t *spec)
{
    const json_t *kind = member(root, "kind");
    if (!text_is(json_string_value(kind), "ConfigManagementPlugin"))
        return wrong_value("kind", kind, "ConfigManagementPlugin");
    AUTO_FREE char *name = NULL, *version = NULL;
    TRY(read_text("metadata.name", member(member(root, "metadata"), "name"), &name));
    TRY(read_text("spec.version", member(spec, "version"), &version));
    if (text_empty(name))
        return error_new(ERR_INVALID, "metadata.name is missing: give the name that Applications will use");
    TRY(check_name_part("metadata.name", name));
    TRY(check_name_part("spec.version", version));
    plugin->name = text_empty(version) ? MOVE(name) : text_printf("%s-%s", name, version);
    if (strlen(plugin->name) > MAX_NAME_LENGTH)
        return error_new(ERR_INVALID, "metadata.name cannot name a socket: with the version, use at most %d bytes",
                         MAX_NAME_LENGTH);
    return NULL;
}

static Error *read_glob(const char *field, const json_t *value, GlobDialect dialect, char **out)
{
    AUTO_FREE char *pattern = NULL;
    TRY(read_text(field, value, &pattern));
    if (text_empty(pattern))
        return NULL;
    if (!glob_is_valid(dialect, str_of(pattern)))
        return wrong_value(field, value, "a valid glob");
    *out = MOVE(pattern);
    return NULL;
}

static Error *read_discovery(Plugin *plugin, const json_t *discover)
{
    const json_t *find = member(discover, "find");
    TRY(check_type("spec.discover", discover, JSON_OBJECT));
    TRY(check_type("spec.discover.find", find, JSON_OBJECT));
    TRY(sift_keys(plugin, "spec.discover.", discover, "fileName find"));
    TRY(sift_keys(plugin, "spec.discover.find.", find, "glob command args"));
    TRY(read_glob("spec.discover.fileName", member(discover, "fileName"), GLOB_FILEPATH, &plugin->discover_file_name));
    if (!plugin_has_discovery(plugin))
        TRY(read_glob("spec.discover.find.glob", member(find, "glob"), GLOB_DOUBLESTAR, &plugin->discover_glob));
    if (!plugin_has_discovery(plugin))
        TRY(read_command("spec.discover.find", find, &plugin->discover_command));
    return NULL;
}

static Error *read_announced_values(const json_t *entry, json_t *out)
{
    const json_t *array = member(entry, "array"), *map = member(entry, "map");
    TRY(check_type("array", array, JSON_ARRAY));
    TRY(check_type("map", map, JSON_OBJECT));
    if (json_array_size(array) > 0) {
        json_object_set_new(out, "array", json_array());
        TRY(append_words("array", array, json_object_get(out, "array")));
    }
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)map, key, value) {
        json_t *text = NULL;
        TRY(read_string("map", value, &text));
        json_object_set_new(doc_ensure(out, "map"), key, text);
    }
    return NULL;
}

Error *plugin_announcement_parse(const json_t *entry, json_t **out)
{
    static const char *const texts[] = {"name", "title", "tooltip", "itemType", "collectionType", "string"};
    TRY(check_type("a parameter", entry, JSON_OBJECT));
    json_auto_t *announcement = json_object();
    for (size_t i = 0; i < COUNT(texts); i++) {
        AUTO_FREE char *text = NULL;
        TRY(read_text(texts[i], member(entry, texts[i]), &text));
        if (!text_empty(text))
            doc_set_str(announcement, texts[i], text);
    }
    TRY(check_type("required", member(entry, "required"), JSON_TRUE));
    if (json_is_true(member(entry, "required")))
        json_object_set_new(announcement, "required", json_true());
    TRY(read_announced_values(entry, announcement));
    *out = MOVE(announcement);
    return NULL;
}

static Error *read_parameters(Plugin *plugin, const json_t *parameters)
{
    TRY(check_type("spec.parameters", parameters, JSON_OBJECT));
    TRY(check_type("spec.parameters.static", member(parameters, "static"), JSON_ARRAY));
    TRY(sift_keys(plugin, "spec.parameters.", parameters, "static dynamic"));
    TRY(sift_keys(plugin, "spec.parameters.dynamic.", member(parameters, "dynamic"), "command args"));
    plugin->static_parameters = json_array();
    DOC_EACH(entry, member(parameters, "static")) {
        json_t *announcement = NULL;
        TRY(error_wrap(plugin_announcement_parse(entry, &announcement), "spec.parameters.static[%zu]", entry_index));
        json_array_append_new(plugin->static_parameters, announcement);
    }
    return read_command("spec.parameters.dynamic", member(parameters, "dynamic"), &plugin->dynamic_parameters);
}

static Error *read_job(Plugin *plugin, json_t *job)
{
    if (!job)
        return NULL;
    TRY(check_type("spec.job", job, JSON_OBJECT));
    AUTO(strlist_drop) StrList known = {0};
    for (size_t i = 0; i < COUNT(job_fields); i++) {
        AUTO_FREE char *field = text_printf("spec.job.%s", job_fields[i].key);
        TRY(check_type(field, doc_get(job, job_fields[i].key), job_fields[i].type));
        strlist_add(&known, job_fields[i].key);
    }
    TRY(refuse_unknown_keys("spec.job", job, &known));
    if (text_empty(doc_str(job, "image")))
        return error_new(ERR_INVALID, "spec.job.image is missing: name the image that has the plugin's commands");
    const json_t *patience = doc_get(job, "schedulingTimeout");
    plugin->scheduling_timeout_ms = DEFAULT_SCHEDULING_TIMEOUT_MS;
    if (patience && (!duration_parse(str_of(json_string_value(patience)), &plugin->scheduling_timeout_ms) ||
                     plugin->scheduling_timeout_ms < 0 || plugin->scheduling_timeout_ms > HOUR_MS))
        return wrong_value("spec.job.schedulingTimeout", patience, "a duration with a unit, such as 5m, up to 1h");
    plugin->job = json_incref(job);
    return NULL;
}

bool plugin_offers(const Plugin *plugin, PluginResource resource)
{
    return plugin->has_resources && (plugin->job || plugin_resource_is_local(resource));
}

static Error *read_amount(const Plugin *plugin, const json_t *resources, const char *prefix, PluginResource resource,
                          PluginLimits *out)
{
    AUTO_FREE char *key = text_printf("%s%s", prefix, plugin_resource_key(resource));
    const json_t *value = json_object_get(resources, key);
    if (!value)
        return NULL;
    if (!plugin_offers(plugin, resource))
        return error_new(ERR_INVALID, "spec.resources.%s applies to Jobs only: add spec.job, or remove it", key);
    TRY(error_wrap(plugin_amount_parse(resource, value, &out->of[resource]), "spec.resources.%s", key));
    if (out == &plugin->bounds.max && out->of[resource] == 0)
        return error_new(ERR_INVALID, "spec.resources.%s: \"0\" is no bound: write 1 or more", key);
    return error_wrap(plugin_amount_check(&plugin->bounds, resource, out->of[resource]), "spec.resources.%s", key);
}

static Error *read_resources(Plugin *plugin, const json_t *resources)
{
    TRY(check_type("spec.resources", resources, JSON_OBJECT));
    AUTO(strlist_drop) StrList known = resource_keys();
    TRY(refuse_unknown_keys("spec.resources", resources, &known));
    plugin->has_resources = resources || plugin->job;
    for (PluginResource resource = 0; resource < PLUGIN_RESOURCE_COUNT; resource++) {
        TRY(read_amount(plugin, resources, "min_", resource, &plugin->bounds.min));
        TRY(read_amount(plugin, resources, "max_", resource, &plugin->bounds.max));
        TRY(read_amount(plugin, resources, "", resource, &plugin->bounds.fallback));
    }
    int64_t *memory = &plugin->bounds.fallback.of[PLUGIN_MEMORY], most = plugin->bounds.max.of[PLUGIN_MEMORY];
    if (plugin->job && *memory == 0)
        *memory = MAX(plugin->bounds.min.of[PLUGIN_MEMORY], most ? MIN(most, DEFAULT_JOB_MEMORY) : DEFAULT_JOB_MEMORY);

    const json_t *parallelism = doc_get(resources, "parallelism"), *timeout = doc_get(resources, "timeout");
    int64_t count = json_integer_value(parallelism);
    if (json_is_string(parallelism))
        str_to_int(str_of(json_string_value(parallelism)), &count);
    if (parallelism && (count < 1 || count > MAX_PARALLELISM))
        return wrong_value("spec.resources.parallelism", parallelism, "a whole number from 1 to 1000");
    plugin->parallelism = (int)count;
    plugin->timeout_ms = DEFAULT_TIMEOUT_MS;
    if (timeout && (!duration_parse(str_of(json_string_value(timeout)), &plugin->timeout_ms) ||
                    plugin->timeout_ms <= 0 || plugin->timeout_ms > MAX_TIMEOUT_MS))
        return wrong_value("spec.resources.timeout", timeout, "a duration with a unit, such as 90s or 10m, up to 24h");
    return NULL;
}

static Error *read_switch(const json_t *spec, const char *key, bool *out)
{
    AUTO_FREE char *field = text_printf("spec.%s", key);
    *out = json_is_true(member(spec, key));
    return check_type(field, member(spec, key), JSON_TRUE);
}

Error *plugin_parse(Str text, Plugin **out)
{
    json_auto_t *root = NULL;
    TRY(yamldoc_parse(text, &root));
    if (!json_is_object(root))
        return error_new(ERR_INVALID, "not a plugin: expected a mapping with kind: ConfigManagementPlugin");
    AUTO(plugin_drop) Plugin *plugin = NEW(Plugin);
    plugin->digest = sha256_of(text);
    const json_t *spec = member(root, "spec");
    TRY(read_name(plugin, root, spec));
    TRY(check_type("spec", spec, JSON_OBJECT));
    TRY(sift_keys(plugin, "", root, "apiVersion kind metadata spec"));
    TRY(sift_keys(plugin, "spec.", spec,
                  "version init generate discover parameters preserveFileMode provideGitCreds resources job inputs"));
    TRY(read_command("spec.init", member(spec, "init"), &plugin->init));
    TRY(read_command("spec.generate", member(spec, "generate"), &plugin->generate));
    if (!plugin->generate)
        return error_new(ERR_INVALID, "spec.generate.command is missing: give the command that prints the manifests, "
                                      "as a list such as [sh, -c, \"...\"]");
    TRY(sift_keys(plugin, "spec.init.", member(spec, "init"), "command args"));
    TRY(sift_keys(plugin, "spec.generate.", member(spec, "generate"), "command args"));
    TRY(read_discovery(plugin, member(spec, "discover")));
    TRY(read_parameters(plugin, member(spec, "parameters")));
    TRY(read_switch(spec, "preserveFileMode", &plugin->preserve_file_mode));
    TRY(read_switch(spec, "provideGitCreds", &plugin->provide_git_creds));
    const json_t *inputs = member(spec, "inputs");
    plugin->is_traced = text_is(json_string_value(inputs), "traced");
    if (inputs && !plugin->is_traced)
        return wrong_value(
            "spec.inputs", inputs,
            "\"traced\", its only value: paths are declared by each Application's annotation manifest-generate-paths");
    /* Fields that slipped out from under it must not make the plugin run here, outside its Pod. */
    if (json_is_null(json_object_get(spec, "job")))
        return error_new(ERR_INVALID, "spec.job is empty: indent its image under it, or remove it");
    TRY(read_job(plugin, member(spec, "job")));
    TRY(read_resources(plugin, member(spec, "resources")));
    *out = MOVE(plugin);
    return NULL;
}

void plugin_drop(Plugin **plugin)
{
    Plugin *self = MOVE(*plugin);
    if (!self)
        return;
    free(self->name);
    free(self->discover_file_name);
    free(self->discover_glob);
    json_decref(self->init);
    json_decref(self->generate);
    json_decref(self->discover_command);
    json_decref(self->static_parameters);
    json_decref(self->dynamic_parameters);
    json_decref(self->job);
    strlist_drop(&self->ignored);
    free(self);
}

bool plugin_has_discovery(const Plugin *plugin)
{
    return plugin->discover_file_name || plugin->discover_glob || plugin->discover_command;
}
