#include "base/doc.h"

#include <stdlib.h>

static json_t *decode(Str text, json_error_t *problem)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    const char *bytes = text.ptr ? text.ptr : "";
    json_t *value = json_loadb(bytes, text.len, flags, problem);
    /* Go reads an integer that overflows 64 bits as a float. */
    if (!value && json_error_code(problem) == json_error_numeric_overflow)
        value = json_loadb(bytes, text.len, flags | JSON_DECODE_INT_AS_REAL, problem);
    return value;
}

bool doc_has_too_many_values(Str text)
{
    if (text.len <= DOC_MAX_VALUES)
        return false;
    size_t values = 0, depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.len && values <= DOC_MAX_VALUES; i++) {
        char c = text.ptr[i];
        if (quoted && c == '\\')
            i++;
        quoted ^= c == '"';
        if (quoted)
            continue;
        depth += c == '{' || c == '[';
        /* Each value follows an opening bracket or a comma. */
        values += c == '{' || c == '[' || c == ',';
        if ((c == '}' || c == ']') && depth-- <= 1)
            break;
    }
    return values > DOC_MAX_VALUES;
}

Error *doc_too_many_values(void)
{
    return error_new(ERR_TOO_LARGE, "one document exceeds the limit of %d values", DOC_MAX_VALUES);
}

Error *doc_parse(Str text, json_t **out)
{
    if (doc_has_too_many_values(text))
        return doc_too_many_values();
    json_error_t problem;
    json_t *value = decode(text, &problem);
    if (!value) {
        /* jansson goes on to quote the text nearby, which may be a secret. */
        char *quote = strstr(problem.text, " near '");
        if (quote)
            *quote = '\0';
        return error_new(ERR_INVALID, "line %d, column %d: %s", problem.line, problem.column, problem.text);
    }
    *out = value;
    return NULL;
}

json_t *doc_load(Str text)
{
    json_error_t problem;
    return decode(text, &problem);
}

json_t *doc_get(const json_t *root, const char *path)
{
    json_t *value = (json_t *)root;
    Str rest = str_of(path);
    for (Str key; value && str_next(&rest, '.', &key);)
        value = json_object_getn(value, key.ptr, key.len);
    return json_is_null(value) ? NULL : value;
}

const char *doc_str(const json_t *root, const char *path)
{
    const char *text = json_string_value(doc_get(root, path));
    return text ? text : "";
}

int64_t doc_int(const json_t *root, const char *path)
{
    json_t *value = doc_get(root, path);
    if (!json_is_real(value))
        return json_integer_value(value);
    double real = json_real_value(value);
    return real > -9e18 && real < 9e18 ? (int64_t)real : 0;
}

bool doc_bool(const json_t *root, const char *path)
{
    json_t *value = doc_get(root, path);
    return json_is_true(value);
}

bool doc_is(const json_t *root, const char *path, const char *text)
{
    return text_is(doc_str(root, path), text);
}

const char *doc_key_str(const json_t *object, const char *key)
{
    return doc_str(json_object_get(object, key), "");
}

const char *doc_annotation(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(doc_get(object, "metadata.annotations"), key));
}

const char *doc_label(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(doc_get(object, "metadata.labels"), key));
}

bool doc_array_has(const json_t *array, const char *text)
{
    DOC_EACH(item, array)
        if (json_is_string(item) && text_is(json_string_value(item), text))
            return true;
    return false;
}

bool doc_is_empty(const json_t *value)
{
    switch (value ? json_typeof(value) : JSON_NULL) {
    case JSON_OBJECT:
        return json_object_size(value) == 0;
    case JSON_ARRAY:
        return json_array_size(value) == 0;
    case JSON_STRING:
        return json_string_length(value) == 0;
    case JSON_INTEGER:
    case JSON_REAL:
        return json_number_value(value) == 0;
    default:
        return !json_is_true(value);
    }
}

bool doc_equal_ignoring_empty(const json_t *a, const json_t *b)
{
    if (json_is_object(a) || json_is_object(b)) {
        if ((!json_is_object(a) && !doc_is_empty(a)) || (!json_is_object(b) && !doc_is_empty(b)))
            return false;
        const char *key = NULL;
        json_t *member = NULL;
        json_object_foreach((json_t *)a, key, member)
            if (!doc_equal_ignoring_empty(member, json_object_get(b, key)))
                return false;
        json_object_foreach((json_t *)b, key, member)
            if (!json_object_get(a, key) && !doc_equal_ignoring_empty(NULL, member))
                return false;
        return true;
    }
    if (json_is_array(a) && json_array_size(a) == json_array_size(b) && json_is_array(b)) {
        for (size_t i = 0; i < json_array_size(a); i++)
            if (!doc_equal_ignoring_empty(json_array_get(a, i), json_array_get(b, i)))
                return false;
        return true;
    }
    return (doc_is_empty(a) && doc_is_empty(b)) || json_equal(a, b);
}

json_t *doc_string(Str text)
{
    json_t *value = json_stringn(text.ptr ? text.ptr : "", text.len);
    if (value)
        return value;
    AUTO(buf_drop) Buf repaired = {0};
    buf_add_utf8(&repaired, text);
    return json_stringn_nocheck(repaired.data, repaired.len);
}

json_t *doc_from_strlist(const StrList *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->len; i++)
        json_array_append_new(array, doc_string(str_of(list->items[i])));
    return array;
}

StrList doc_to_strlist(const json_t *array)
{
    StrList list = {0};
    DOC_EACH(item, array)
        if (json_is_string(item))
            strlist_add(&list, json_string_value(item));
    return list;
}

static json_t *ensure_path(json_t *object, Str path)
{
    for (Str key; json_is_object(object) && str_next(&path, '.', &key);) {
        json_t *child = json_object_getn(object, key.ptr, key.len);
        if (!json_is_object(child)) {
            child = json_object();
            json_object_setn_new_nocheck(object, key.ptr, key.len, child);
        }
        object = child;
    }
    return object;
}

json_t *doc_ensure(json_t *root, const char *path)
{
    return ensure_path(root, str_of(path));
}

void doc_set_take(json_t *root, const char *path, json_t *value)
{
    if (!value) {
        doc_remove(root, path);
        return;
    }
    const char *dot = strrchr(path, '.');
    json_t *parent = dot ? ensure_path(root, (Str){path, (size_t)(dot - path)}) : root;
    json_object_set_new_nocheck(parent, dot ? dot + 1 : path, value);
}

void doc_set_copy(json_t *root, const char *path, const json_t *value)
{
    doc_set_take(root, path, json_deep_copy(value));
}

void doc_set_str(json_t *root, const char *path, const char *text)
{
    doc_set_take(root, path, text ? doc_string(str_of(text)) : NULL);
}

void doc_set_nonempty(json_t *root, const char *path, const char *text)
{
    doc_set_str(root, path, text_empty(text) ? NULL : text);
}

void doc_remove(json_t *root, const char *path)
{
    Str key, rest = str_of(path);
    while (str_cut(rest, '.', &key, &rest))
        root = json_object_getn(root, key.ptr, key.len);
    json_object_deln(root, key.ptr, key.len);
}

typedef struct {
    json_t *value;
    size_t position;
    int (*compare)(const json_t *, const json_t *);
} SortItem;

static int compare_items(const void *left, const void *right)
{
    const SortItem *a = left, *b = right;
    int order = a->compare(a->value, b->value);
    return order != 0 ? order : (a->position > b->position) - (a->position < b->position);
}

void doc_array_sort(json_t *array, int (*compare)(const json_t *, const json_t *))
{
    size_t count = json_array_size(array);
    AUTO_FREE SortItem *items = mem_new(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = (SortItem){json_incref(json_array_get(array, i)), i, compare};
    mem_sort(items, count, sizeof *items, compare_items);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, items[i].value);
}

json_t *doc_merge_diff(const json_t *from, const json_t *to)
{
    json_t *patch = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach((json_t *)from, key, value)
        if (!json_object_get(to, key))
            json_object_set_new_nocheck(patch, key, json_null());
    json_object_foreach((json_t *)to, key, value) {
        json_t *old = json_object_get(from, key);
        if (json_is_object(old) && json_is_object(value)) {
            json_auto_t *nested = doc_merge_diff(old, value);
            if (json_object_size(nested) > 0)
                json_object_set_nocheck(patch, key, nested);
        } else if (!json_equal(old, value)) {
            json_object_set_new_nocheck(patch, key, json_deep_copy(value));
        }
    }
    return patch;
}

void doc_merge_apply(json_t *object, const json_t *patch)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)patch, key, value) {
        if (json_is_null(value)) {
            json_object_del(object, key);
        } else if (json_is_object(value)) {
            if (!json_is_object(json_object_get(object, key)))
                json_object_set_new_nocheck(object, key, json_object());
            doc_merge_apply(json_object_get(object, key), value);
        } else {
            json_object_set_new_nocheck(object, key, json_deep_copy(value));
        }
    }
}

void doc_fold_keys(json_t *value, const char *names)
{
    DOC_EACH(item, value)
        doc_fold_keys(item, names);
    if (!json_is_object(value))
        return;
    AUTO(strlist_drop) StrList known = strlist_split(str_of(names), ',');
    json_auto_t *written = json_copy(value);
    json_object_clear(value);
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach(written, key, member) {
        const char *name = key;
        for (size_t i = 0; i < known.len; i++)
            name = strcasecmp(key, known.items[i]) == 0 ? known.items[i] : name;
        json_object_set_nocheck(value, name, member);
    }
}
