#include "model/customizations.h"

#include "base/doc.h"
#include "base/yaml.h"

#define PREFIX "resource.customizations"

static Error *check_shape(const json_t *value, json_type type)
{
    if (json_typeof(value) != type)
        return error_new(ERR_INVALID, "must be a %s", type == JSON_ARRAY ? "list" : "map");
    DOC_EACH(item, value)
        if (!json_is_object(item))
            return error_new(ERR_INVALID, "item %zu must be a map", item_index + 1);
    return NULL;
}

Error *setting_parse_yaml(const char *text, json_type type, json_t **out)
{
    json_auto_t *value = NULL;
    TRY(yamldoc_parse(str_of(text), &value));
    if (json_is_null(value))
        value = type == JSON_ARRAY ? json_array() : json_object();
    TRY(check_shape(value, type));
    *out = MOVE(value);
    return NULL;
}

Error *setting_check_lists(const json_t *map, const char *const *fields)
{
    for (; *fields; fields++) {
        const json_t *list = doc_get(map, *fields);
        bool valid = !list || json_is_array(list);
        DOC_EACH(item, list)
            valid = valid && json_is_string(item);
        if (!valid)
            return error_new(ERR_INVALID, "%s must be a list of strings", *fields);
    }
    return NULL;
}

static Error *parse_ignore_rule(const char *text, json_t **out)
{
    static const char *const lists[] = {"jsonPointers", "jqPathExpressions", "managedFieldsManagers", NULL};
    json_auto_t *rule = NULL;
    TRY(setting_parse_yaml(text, JSON_OBJECT, &rule));
    doc_fold_keys(rule, "jsonPointers,jqPathExpressions,managedFieldsManagers");
    TRY(setting_check_lists(rule, lists));
    *out = MOVE(rule);
    return NULL;
}

static Error *set_from_text(json_t *entry, Str type, const char *text)
{
    json_t *value = NULL;
    bool flag;
    if (str_is(type, "actions")) /* argocd-server runs those */
        return NULL;
    if (str_is(type, "health"))
        value = json_string(text);
    else if (str_is(type, "ignoreDifferences") || str_is(type, "ignoreResourceUpdates"))
        TRY(parse_ignore_rule(text, &value));
    else if (str_is(type, "knownTypeFields"))
        TRY(setting_parse_yaml(text, JSON_ARRAY, &value));
    else if (!str_is(type, "useOpenLibs"))
        return error_new(ERR_INVALID, "resource customization type " STR_FMT " not supported", STR_ARG(type));
    else if (str_to_bool(str_trim(str_of(text)), &flag))
        value = json_boolean(flag);
    else
        return error_new(ERR_INVALID, "must be true or false");
    json_object_setn_new(entry, type.ptr, type.len, value);
    return NULL;
}

static Error *read_map_entry(json_t *written, json_t *entry)
{
    static const struct {
        const char *field, *type;
    } texts[] = {
        {"health.lua", "health"},
        {"ignoreDifferences", "ignoreDifferences"},
        {"ignoreResourceUpdates", "ignoreResourceUpdates"},
    };
    if (json_is_null(written))
        return NULL;
    TRY(check_shape(written, JSON_OBJECT));
    doc_fold_keys(written, "health.lua,health.lua.useOpenLibs,ignoreDifferences,ignoreResourceUpdates,knownTypeFields");
    for (size_t i = 0; i < COUNT(texts); i++) {
        const json_t *text = json_object_get(written, texts[i].field);
        if (!text || json_is_null(text))
            continue;
        if (!json_is_string(text))
            return error_new(ERR_INVALID, "%s must be a string; write it as \"%s: |\"", texts[i].field, texts[i].field);
        TRY(error_wrap(set_from_text(entry, str_of(texts[i].type), json_string_value(text)), "%s", texts[i].field));
    }
    json_t *open_libs = json_object_get(written, "health.lua.useOpenLibs");
    if (open_libs && !json_is_boolean(open_libs) && !json_is_null(open_libs))
        return error_new(ERR_INVALID, "health.lua.useOpenLibs must be true or false");
    json_object_set_new(entry, "useOpenLibs", json_boolean(json_is_true(open_libs)));
    json_t *known = doc_get(written, "knownTypeFields");
    if (known) {
        TRY(error_wrap(check_shape(known, JSON_ARRAY), "knownTypeFields"));
        json_object_set(entry, "knownTypeFields", known);
    }
    return NULL;
}

static json_t *entry_for(json_t *all, const char *key)
{
    if (!json_object_get(all, key))
        json_object_set_new(all, key, json_object());
    return json_object_get(all, key);
}

static Error *read_map(const char *text, json_t *all)
{
    json_auto_t *map = NULL;
    TRY(setting_parse_yaml(text, JSON_OBJECT, &map));
    const char *key;
    json_t *written;
    json_object_foreach(map, key, written) {
        TRY(error_wrap(read_map_entry(written, entry_for(all, key)), "%s", key));
    }
    return NULL;
}

/* suffix is <type>.<group>_<Kind>, <type>.<Kind> or <type>.all. */
static Error *read_split_key(const char *suffix, const char *text, json_t *all)
{
    Str type, subject, group, kind;
    if (!str_cut(str_of(suffix), '.', &type, &subject))
        return NULL;
    bool has_group = str_cut(subject, '_', &group, &kind);
    if (subject.len == 0 || str_contains(kind, "_"))
        return error_new(ERR_INVALID, "the key must end in <group>_<Kind>, <Kind> or all");
    AUTO_FREE char *key = str_is(subject, "all") ? text_dup("*/*") : str_dup(subject);
    if (has_group)
        key[group.len] = '/';
    return set_from_text(entry_for(all, key), type, text);
}

Error *customizations_parse(const json_t *data, json_t **out)
{
    json_auto_t *all = json_object();
    TRY(error_wrap(read_map(doc_key_str(data, PREFIX), all), PREFIX));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)data, key, value) {
        if (text_starts(key, PREFIX ".") && json_is_string(value))
            TRY(error_wrap(read_split_key(key + sizeof(PREFIX), json_string_value(value), all), "%s", key));
    }
    json_object_foreach(all, key, value)
        doc_fold_keys(doc_get(value, "knownTypeFields"), "field,type");
    *out = MOVE(all);
    return NULL;
}
