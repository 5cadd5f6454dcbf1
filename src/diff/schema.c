/* A definition keeps only the fields that a patch or a diff treats specially, and a field that refers to a definition
 * points at it. The document is never a tree as a whole: a skimmer finds each definition's text, which is parsed alone.
 */
#include "diff/schema.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/doc.h"
#include "base/map.h"

#define BUILT_IN_PREFIX "io.k8s.api."
#define UNBALANCED SIZE_MAX
#define QUANTITY_NAME "io.k8s.apimachinery.pkg.api.resource.Quantity"

struct SchemaNode {
    const char *name;
    const SchemaNode *definition; /* what a reference stands for; it gives the shape and the children */
    SchemaNode *children;         /* a struct's fields sorted by name, or the one item of a list or map */
    const char *merge_key;
    const json_t *item_keys;
    const json_t *fallback; /* a default that is not the zero value */
    uint32_t child_count;
    uint8_t shape;
    bool merges : 1, retains_keys : 1, replaces : 1, atomic : 1, immutable : 1, defaults_to_zero : 1, is_kind : 1;
};

struct Schema {
    atomic_size_t references;
    Arena arena;
    VEC(SchemaNode *) definitions;
};

typedef struct {
    Schema *schema;
    Map by_name;
} Compiler;

bool schema_is_wanted(const char *api_version)
{
    Str group, version;
    if (!str_cut(str_of(api_version), '/', &group, &version) || !str_contains(group, "."))
        return true;
    /* These live under k8s.io but are not among client-go's types. */
    return str_ends(group, ".k8s.io") && !str_is(group, "apiextensions.k8s.io") &&
           !str_is(group, "apiregistration.k8s.io") && !str_is(group, "gateway.networking.k8s.io");
}

bool schema_is_required(const char *api_version)
{
    static const char *const groups[] = {
        "admissionregistration.k8s.io/",
        "apps/",
        "autoscaling/",
        "batch/",
        "certificates.k8s.io/",
        "coordination.k8s.io/",
        "discovery.k8s.io/",
        "flowcontrol.apiserver.k8s.io/",
        "networking.k8s.io/",
        "node.k8s.io/",
        "policy/",
        "rbac.authorization.k8s.io/",
        "resource.k8s.io/",
        "scheduling.k8s.io/",
        "storage.k8s.io/",
    };
    for (size_t i = 0; i < COUNT(groups); i++)
        if (text_starts(api_version, groups[i]))
            return true;
    return text_is(api_version, "v1");
}

/* The length of the text up to the first of stops that is outside strings and brackets, or all of it. UNBALANCED if it
 * ends inside one. */
static size_t span_until(Str text, const char *stops)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (in_string) {
            i += c == '\\';
            in_string = c != '"';
        } else if (depth == 0 && c && strchr(stops, c)) {
            return i;
        } else if (c == '"') {
            in_string = true;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if ((c == '}' || c == ']') && depth > 0) {
            depth--;
        }
    }
    return depth > 0 || in_string ? UNBALANCED : text.len;
}

/* What stands between a text's first and last character, if those are the given ones. */
static bool unwrap(Str text, const char *open, const char *close, Str *inside)
{
    text = str_trim(text);
    if (text.len < 2 || !str_starts(text, open) || !str_ends(text, close))
        return false;
    *inside = (Str){text.ptr + 1, text.len - 2};
    return true;
}

/* Takes the next member off the inside of an object. The key is left escaped. */
static bool next_member(Str *members, Str *key, Str *value)
{
    size_t colon = span_until(*members, ":");
    if (colon >= members->len || !unwrap((Str){members->ptr, colon}, "\"", "\"", key))
        return false;
    Str rest = {members->ptr + colon + 1, members->len - colon - 1};
    *value = (Str){rest.ptr, span_until(rest, ",")};
    if (value->len == UNBALANCED)
        return false;
    size_t used = MIN(value->len + 1, rest.len);
    *members = (Str){rest.ptr + used, rest.len - used};
    return true;
}

static bool find_member(Str object, const char *name, Str *value)
{
    Str members, key;
    if (!unwrap(object, "{", "}", &members))
        return false;
    while (next_member(&members, &key, value))
        if (str_is(key, name))
            return true;
    return false;
}

static SchemaNode *definition_named(Compiler *compiler, Str name)
{
    SchemaNode *node = map_get_str(&compiler->by_name, name);
    if (node)
        return node;
    node = ARENA_NEW(&compiler->schema->arena, SchemaNode, 1);
    node->name = arena_copy(&compiler->schema->arena, name);
    map_put(&compiler->by_name, node->name, node);
    vec_push(&compiler->schema->definitions, node);
    return node;
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const SchemaNode *)a)->name, ((const SchemaNode *)b)->name);
}

static void compile_node(Compiler *compiler, const json_t *source, SchemaNode *node);

static void compile_fields(Compiler *compiler, json_t *properties, SchemaNode *node)
{
    Arena *arena = &compiler->schema->arena;
    AUTO_FREE SchemaNode *fields = mem_new(json_object_size(properties) + 1, sizeof(SchemaNode));
    size_t count = 0;
    const char *name;
    json_t *source;
    json_object_foreach(properties, name, source) {
        SchemaNode field = {0};
        compile_node(compiler, source, &field);
        if (field.shape == SCHEMA_ANY && !field.definition && !field.fallback && !field.defaults_to_zero &&
            !field.retains_keys && !field.replaces)
            continue;
        field.name = arena_text(arena, name);
        field.immutable = text_is(name, "volumeClaimTemplates");
        fields[count++] = field;
    }
    mem_sort(fields, count, sizeof(*fields), compare_nodes);
    node->shape = SCHEMA_STRUCT;
    node->children = memcpy(ARENA_NEW(arena, SchemaNode, MAX(count, 1)), fields, count * sizeof(*fields));
    node->child_count = (uint32_t)count;
}

static void compile_item(Compiler *compiler, const json_t *source, SchemaShape shape, SchemaNode *node)
{
    node->shape = shape;
    node->children = ARENA_NEW(&compiler->schema->arena, SchemaNode, 1);
    compile_node(compiler, source, node->children);
}

static void compile_node(Compiler *compiler, const json_t *source, SchemaNode *node)
{
    Arena *arena = &compiler->schema->arena;
    const char *strategy = doc_str(source, "x-kubernetes-patch-strategy");
    node->merges = text_list_has(strategy, "merge");
    node->retains_keys = text_list_has(strategy, "retainKeys");
    node->replaces = text_list_has(strategy, "replace");
    const char *merge_key = doc_str(source, "x-kubernetes-patch-merge-key");
    if (*merge_key)
        node->merge_key = arena_text(arena, merge_key);
    json_t *item_keys = doc_get(source, "x-kubernetes-list-map-keys");
    if (*merge_key && json_array_size(item_keys) > 1)
        node->item_keys = arena_json_take(arena, json_incref(item_keys));
    node->atomic = doc_is(source, "x-kubernetes-map-type", "atomic");
    json_t *fallback = doc_get(source, "default");
    node->defaults_to_zero = fallback && doc_is_empty(fallback);
    if (fallback && !node->defaults_to_zero)
        node->fallback = arena_json_take(arena, json_incref(fallback));

    const json_t *wrapped = json_array_get(doc_get(source, "allOf"), 0);
    const char *reference = strrchr(doc_str(wrapped ? wrapped : source, "$ref"), '/');
    if (reference)
        node->definition = definition_named(compiler, str_of(reference + 1));
    else if (doc_get(source, "items"))
        compile_item(compiler, doc_get(source, "items"), SCHEMA_LIST, node);
    else if (doc_get(source, "properties"))
        compile_fields(compiler, doc_get(source, "properties"), node);
    else if (doc_get(source, "additionalProperties"))
        compile_item(compiler, doc_get(source, "additionalProperties"), SCHEMA_MAP, node);
    else if (doc_is(source, "format", "byte"))
        node->shape = SCHEMA_BYTES;
}

static Error *compile_definitions(Compiler *compiler, Str document)
{
    Str components, schemas, members, name, text;
    if (!find_member(document, "components", &components) || !find_member(components, "schemas", &schemas) ||
        !unwrap(schemas, "{", "}", &members))
        return error_new(ERR_INVALID, "the OpenAPI document has no components.schemas");
    while (next_member(&members, &name, &text)) {
        if ((!str_starts(name, BUILT_IN_PREFIX) && !str_starts(name, "io.k8s.apimachinery.")) ||
            memchr(name.ptr, 0, name.len))
            continue;
        json_auto_t *source = NULL;
        TRY(error_wrap(doc_parse(text, &source), "OpenAPI definition " STR_FMT, STR_ARG(name)));
        SchemaNode *node = definition_named(compiler, name);
        compile_node(compiler, source, node);
        node->is_kind = str_starts(name, BUILT_IN_PREFIX) && doc_get(source, "x-kubernetes-group-version-kind");
        if (str_is(name, QUANTITY_NAME))
            node->shape = SCHEMA_QUANTITY;
    }
    if (str_trim(members).len > 0)
        return error_new(ERR_INVALID, "the OpenAPI document's components.schemas is not valid JSON");
    return NULL;
}

Error *schema_compile(Str document, Schema **out)
{
    AUTO(schema_drop) Schema *schema = NEW(Schema);
    schema->references = 1;
    Compiler compiler = {.schema = schema};
    Error *err = compile_definitions(&compiler, document);
    map_drop(&compiler.by_name);
    if (!err)
        *out = MOVE(schema);
    return err;
}

Schema *schema_ref(const Schema *schema)
{
    Schema *counted = (Schema *)schema;
    if (counted)
        counted->references++;
    return counted;
}

void schema_drop(Schema **schema)
{
    Schema *counted = MOVE(*schema);
    if (!counted || --counted->references > 0)
        return;
    arena_drop(&counted->arena);
    vec_drop(&counted->definitions);
    free(counted);
}

/* Fields are sorted by name. */
static SchemaNode scalar, custom = {.shape = SCHEMA_CUSTOM};
static SchemaNode metadata_fields[] = {
    {"annotations", .shape = SCHEMA_MAP, .children = &scalar},
    {"finalizers", .shape = SCHEMA_LIST, .children = &scalar, .merges = true},
    {"labels", .shape = SCHEMA_MAP, .children = &scalar},
};
static SchemaNode metadata = {"metadata", .shape = SCHEMA_STRUCT, .children = metadata_fields,
                              .child_count = COUNT(metadata_fields)};
static const SchemaNode custom_object = {.shape = SCHEMA_CUSTOM, .children = &metadata, .child_count = 1};

bool schema_has_kinds(const Schema *schema)
{
    for (size_t i = 0; schema && i < schema->definitions.len; i++)
        if (schema->definitions.items[i]->is_kind)
            return true;
    return false;
}

const SchemaNode *schema_kind(const Schema *schema, const char *kind)
{
    for (size_t i = 0; schema && i < schema->definitions.len; i++) {
        const SchemaNode *node = schema->definitions.items[i];
        if (node->is_kind && text_is(strrchr(node->name, '.') + 1, kind))
            return node;
    }
    return &custom_object;
}

const SchemaNode *schema_definition(const Schema *schema, const char *name)
{
    for (size_t i = 0; schema && i < schema->definitions.len; i++)
        if (text_is(schema->definitions.items[i]->name, name))
            return schema->definitions.items[i];
    return NULL;
}

static const SchemaNode *resolve(const SchemaNode *node)
{
    static const SchemaNode any = {0};
    if (!node)
        return &any;
    return node->definition ? node->definition : node;
}

SchemaShape schema_shape(const SchemaNode *node)
{
    return resolve(node)->shape;
}

const SchemaNode *schema_field(const SchemaNode *node, const char *name)
{
    node = resolve(node);
    if (node->shape == SCHEMA_MAP)
        return node->children;
    if (node->shape == SCHEMA_CUSTOM)
        return node->children && text_is(name, node->children->name) ? node->children : &custom;
    if (node->shape != SCHEMA_STRUCT)
        return NULL;
    SchemaNode wanted = {.name = name};
    return bsearch(&wanted, node->children, node->child_count, sizeof(wanted), compare_nodes);
}

const SchemaNode *schema_item(const SchemaNode *list)
{
    if (schema_shape(list) == SCHEMA_CUSTOM)
        return &custom;
    return schema_shape(list) == SCHEMA_LIST ? resolve(list)->children : NULL;
}

bool schema_merges(const SchemaNode *list)
{
    return list && list->merges;
}

const char *schema_merge_key(const SchemaNode *list)
{
    return list ? list->merge_key : NULL;
}

const json_t *schema_item_keys(const SchemaNode *list)
{
    return list ? list->item_keys : NULL;
}

bool schema_is_shared(const SchemaNode *node)
{
    return schema_merges(node) || (node && node->shape == SCHEMA_MAP && !node->atomic);
}

const json_t *schema_default(const SchemaNode *node)
{
    return node ? node->fallback : NULL;
}

bool schema_retains_keys(const SchemaNode *node)
{
    return node && node->retains_keys;
}

bool schema_replaces(const SchemaNode *node)
{
    return node && (node->replaces || (node->shape == SCHEMA_LIST && !node->merges && !node->immutable));
}

bool schema_is_default(const SchemaNode *node, const json_t *value)
{
    return node && (node->defaults_to_zero ? doc_is_empty(value) : json_equal(node->fallback, value));
}
