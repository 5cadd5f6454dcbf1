#include "diff/canonical.h"

#include "base/clock.h"
#include "base/doc.h"
#include "base/hash.h"
#include "diff/value.h"
#include "model/quantity.h"
#include "model/tracking.h"

#define CORE_TYPE_PREFIX "core/v1/"

static Str string_view(const json_t *string)
{
    return json_is_string(string) ? (Str){json_string_value(string), json_string_length(string)} : STR("");
}

static json_t *respelled(const json_t *value, Str text)
{
    return json_is_string(value) && str_eq(string_view(value), text) ? value_share(value) : doc_string(text);
}

static json_t *as_quantity(const json_t *value)
{
    AUTO_FREE char *number = json_is_number(value) ? doc_dump(value) : NULL;
    Quantity quantity;
    if (!quantity_parse(str_trim(number ? str_of(number) : string_view(value)), &quantity))
        return value_share(value);
    QuantityText spelled = quantity_canonical(quantity);
    return respelled(value, str_of(spelled.text));
}

static json_t *encoded(Str bytes)
{
    AUTO(buf_drop) Buf text = {0};
    base64_encode(&text, bytes);
    return json_string(buf_text(&text));
}

static json_t *as_bytes(const json_t *value)
{
    AUTO(buf_drop) Buf bytes = {0};
    if (!json_is_string(value) || !strpbrk(json_string_value(value), "\r\n") ||
        !base64_decode(&bytes, string_view(value)))
        return value_share(value);
    return encoded(buf_view(&bytes));
}

/* Only whole milliseconds are respelled, which is all that duration_parse can tell apart. */
static json_t *as_duration(const json_t *value)
{
    const char *text = json_string_value(value);
    int64_t ms = 0;
    if (!text || strpbrk(text, "nu\xc2\xce") || (strchr(text, '.') && strstr(text, "ms")) ||
        !duration_parse(str_of(text), &ms))
        return value_share(value);
    TimeText spelled = duration_format(ms);
    return respelled(value, str_of(spelled.text));
}

json_t *canonical_value(const SchemaNode *type, const json_t *value)
{
    SchemaShape shape = schema_shape(type);
    if (shape == SCHEMA_QUANTITY)
        return as_quantity(value);
    if (shape == SCHEMA_BYTES)
        return as_bytes(value);
    json_t *result = value_share(value);
    if (shape == SCHEMA_LIST)
        DOC_EACH(item, value)
            value_set_item_take(&result, item_index, canonical_value(schema_item(type), item));
    else if (shape == SCHEMA_STRUCT || shape == SCHEMA_MAP)
        VALUE_EACH_MEMBER(key, member, value)
            value_set_take(&result, key, canonical_value(schema_field(type, key), member));
    return result;
}

static json_t *as_known_type(const Schema *core, const char *type, const json_t *value)
{
    if (text_is(type, "core/Quantity"))
        return as_quantity(value);
    if (text_is(type, "meta/v1/Duration"))
        return as_duration(value);
    if (text_is(type, CORE_TYPE_PREFIX "ResourceList")) /* a plain map, so OpenAPI has no name for it */
        return canonical_value(
            schema_field(schema_definition(core, "io.k8s.api.core.v1.ResourceRequirements"), "limits"), value);
    if (!text_starts(type, CORE_TYPE_PREFIX))
        return value_share(value);
    AUTO_FREE char *name = text_printf("io.k8s.api.core.v1.%s", type + strlen(CORE_TYPE_PREFIX));
    return canonical_value(schema_definition(core, name), value);
}

static json_t *at_known_field(const Schema *core, const char *type, Str path, const json_t *value)
{
    Str field;
    if (!json_is_array(value) && path.len == 0)
        return as_known_type(core, type, value);
    json_t *result = value_share(value);
    DOC_EACH(item, value)
        value_set_item_take(&result, item_index, at_known_field(core, type, path, item));
    str_cut(path, '.', &field, &path);
    AUTO_FREE char *key = str_dup(field);
    if (json_object_get(value, key))
        value_set_take(&result, key, at_known_field(core, type, path, json_object_get(value, key)));
    return result;
}

json_t *canonical_known_fields(const Schema *core, const json_t *fields, const json_t *object)
{
    json_t *result = value_share(object);
    DOC_EACH(field, fields)
        value_replace_take(&result,
                           at_known_field(core, doc_str(field, "type"), str_of(doc_str(field, "field")), result));
    return result;
}

static void fill_null_values(json_t **object, const char *field)
{
    json_auto_t *map = value_share(json_object_get(*object, field));
    VALUE_EACH_MEMBER(key, value, map)
        if (json_is_null(value))
            json_object_set_new(value_own_map(value_own(object), field), key, json_string(""));
}

void canonical_secret(json_t **secret)
{
    json_auto_t *plain = value_share(doc_get(*secret, "stringData"));
    fill_null_values(secret, "data");
    /* What the server would refuse stays where it is, so that the refusal names the right field. */
    VALUE_EACH_MEMBER(key, value, plain)
        if (!json_is_string(value) && !json_is_null(value))
            return;
    if ((plain && !json_is_object(plain)) || (doc_get(*secret, "data") && !json_is_object(doc_get(*secret, "data"))))
        return;
    VALUE_EACH_MEMBER(key, value, plain)
        json_object_set_new(value_own_map(value_own(secret), "data"), key, encoded(string_view(value)));
    value_set_take(secret, "stringData", NULL);
}

json_t *canonical_data(const json_t *object)
{
    json_t *result = value_share(object);
    if (object_is_kind(object, "", "Secret")) {
        canonical_secret(&result);
    } else if (object_is_kind(object, "", "ConfigMap")) {
        fill_null_values(&result, "data");
        fill_null_values(&result, "binaryData");
    }
    return result;
}

static int compare_as_text(const json_t *a, const json_t *b)
{
    AUTO_FREE char *left = doc_dump(a);
    AUTO_FREE char *right = doc_dump(b);
    return strcmp(left, right);
}

static void sort_endpoints(json_t **endpoints)
{
    json_t *subsets = json_deep_copy(doc_get(*endpoints, "subsets"));
    DOC_EACH(subset, subsets) {
        DOC_EACH(port, doc_get(subset, "ports"))
            if (json_is_object(port) && !*doc_str(port, "protocol"))
                doc_set_str(port, "protocol", "TCP");
        VALUE_EACH_MEMBER(key, list, subset)
            if (json_is_array(list))
                doc_array_sort(list, compare_as_text);
    }
    if (json_is_array(subsets))
        doc_array_sort(subsets, compare_as_text);
    value_set_take(endpoints, "subsets", subsets);
}

void canonical_object(json_t **object, bool ignore_aggregated_roles)
{
    static const char rbac[] = "rbac.authorization.k8s.io";
    value_remove_metadata(object, "creationTimestamp");
    value_replace_take(object, canonical_data(*object));
    if (object_is_kind(*object, "", "Endpoints")) {
        sort_endpoints(object);
    } else if (object_is_kind(*object, rbac, "Role") || object_is_kind(*object, rbac, "ClusterRole")) {
        const json_t *rules = doc_get(*object, "rules");
        if ((ignore_aggregated_roles && json_is_object(doc_get(*object, "aggregationRule"))) ||
            (json_is_array(rules) && json_array_size(rules) == 0))
            value_set_take(object, "rules", json_null());
    }
}
