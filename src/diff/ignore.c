#include "diff/ignore.h"

#include <ctype.h>

#include "base/doc.h"
#include "base/glob.h"
#include "diff/value.h"

static bool pattern_admits(const char *pattern, Str text)
{
    return text_is(pattern, "*") || glob_match(GLOB_TEXT, str_of(pattern), text);
}

bool ignore_rule_covers(const json_t *rule, const json_t *object)
{
    const char *name = doc_str(rule, "name"), *namespace = doc_str(rule, "namespace");
    return pattern_admits(doc_str(rule, "kind"), str_of(doc_str(object, "kind"))) &&
           pattern_admits(doc_str(rule, "group"), object_api_group(object)) &&
           (!*name || doc_is(object, "metadata.name", name)) &&
           (!*namespace || doc_is(object, "metadata.namespace", namespace));
}

/* A negative index counts from the end. The list's size if there is no such item. */
static size_t position_in(const json_t *list, int64_t index)
{
    int64_t size = (int64_t)json_array_size(list);
    return (size_t)(index < -size || index >= size ? size : (index + size) % size);
}

static char *unescape_token(Str token)
{
    AUTO(buf_drop) Buf name = {0};
    for (size_t i = 0; i < token.len; i++) {
        char c = token.ptr[i];
        if (c == '~' && i + 1 < token.len && (token.ptr[i + 1] == '0' || token.ptr[i + 1] == '1'))
            c = token.ptr[++i] == '0' ? '~' : '/';
        buf_add_char(&name, c);
    }
    return buf_take(&name);
}

void ignore_pointer(json_t **object, const char *pointer)
{
    /* Argo CD's library drops whatever precedes the first slash, so "spec/replicas" means "/replicas". */
    const char *start = strchr(pointer, '/');
    if (!start)
        return;
    const char *rest = strchrnul(start + 1, '/');
    Str token = {start + 1, (size_t)(rest - start - 1)};
    AUTO_FREE char *name = unescape_token(token);
    int64_t index = 0;
    size_t at = str_to_int(token, &index) ? position_in(*object, index) : json_array_size(*object);
    json_t *child = json_is_array(*object) ? json_array_get(*object, at) : json_object_get(*object, name);
    if (!child)
        return;
    child = *rest ? value_share(child) : NULL;
    if (child)
        ignore_pointer(&child, rest);
    if (json_is_object(*object))
        value_set_take(object, name, child);
    else if (child)
        value_set_item_take(object, at, child);
    else
        json_array_remove(value_own(object), at);
}

typedef struct {
    enum { STEP_NAME, STEP_INDEX, STEP_EVERY } kind;
    Str name;
    int64_t index;
    bool optional;
} Step;

static bool take_char(Str *text, char c)
{
    if (text->len == 0 || *text->ptr != c)
        return false;
    *text = (Str){text->ptr + 1, text->len - 1};
    return true;
}

/* After the opening quote. A backslash may start an interpolation, which is jq's business. */
static bool take_quoted(Str *text, Str *name)
{
    return str_cut(*text, '"', name, text) && !str_contains(*name, "\\");
}

static bool take_bracketed(Str *text, Step *step)
{
    if (take_char(text, '"'))
        return take_quoted(text, &step->name) && take_char(text, ']');
    Str inside;
    if (!str_cut(*text, ']', &inside, text))
        return false;
    step->kind = inside.len > 0 ? STEP_INDEX : STEP_EVERY;
    return inside.len == 0 || (*inside.ptr != '+' && str_to_int(inside, &step->index));
}

static bool take_identifier(Str *text, Str *name)
{
    size_t length = 0;
    while (length < text->len && (isalnum((unsigned char)text->ptr[length]) || text->ptr[length] == '_'))
        length++;
    *name = (Str){text->ptr, length};
    *text = (Str){text->ptr + length, text->len - length};
    return length > 0 && !isdigit((unsigned char)*name->ptr);
}

static bool take_step(Str *text, Step *step)
{
    *step = (Step){STEP_NAME};
    bool dotted = take_char(text, '.'), valid;
    if (take_char(text, '['))
        valid = take_bracketed(text, step);
    else if (take_char(text, '"'))
        valid = dotted && take_quoted(text, &step->name);
    else
        valid = dotted && take_identifier(text, &step->name);
    step->optional = take_char(text, '?');
    return valid;
}

static bool delete_path(json_t **value, Str path);

static bool delete_under_member(json_t **map, const char *name, Str rest)
{
    json_t *child = rest.len > 0 ? value_share(json_object_get(*map, name)) : NULL;
    bool succeeded = rest.len == 0 || delete_path(&child, rest);
    value_set_take(map, name, child);
    return succeeded;
}

static bool delete_under_item(json_t **list, size_t at, Str rest)
{
    json_auto_t *child = value_share(json_array_get(*list, at));
    bool succeeded = rest.len == 0 || delete_path(&child, rest);
    if (child && rest.len > 0)
        value_set_item_take(list, at, MOVE(child));
    else if (child)
        json_array_remove(value_own(list), at);
    return succeeded;
}

static bool delete_under_every(json_t **value, Str rest)
{
    json_auto_t *before = value_share(*value);
    VALUE_EACH_MEMBER(name, member, before)
        if (!delete_under_member(value, name, rest))
            return false;
    for (size_t at = json_array_size(before); at > 0; at--)
        if (!delete_under_item(value, at - 1, rest))
            return false;
    return true;
}

/* False where jq would raise an error, such as on iterating over null. *value may be NULL, which is jq's null. */
static bool delete_path(json_t **value, Str path)
{
    Step step;
    take_step(&path, &step);
    bool is_null = !*value || json_is_null(*value);
    if (step.kind == STEP_EVERY)
        return json_is_object(*value) || json_is_array(*value) ? delete_under_every(value, path) : step.optional;
    if (is_null)
        return path.len == 0 || delete_path(value, path);
    if (step.kind == STEP_INDEX)
        return json_is_array(*value) ? delete_under_item(value, position_in(*value, step.index), path) : step.optional;
    AUTO_FREE char *name = str_dup(step.name);
    return json_is_object(*value) ? delete_under_member(value, name, path) : step.optional;
}

bool ignore_plain_path(json_t **object, const char *expression)
{
    enum { MAX_STEPS = 64 };
    Str path = str_trim(str_of(expression)), rest = path;
    Step step;
    if (!str_starts(path, "."))
        return false;
    for (size_t count = 0; rest.len > 0; count++)
        if (count == MAX_STEPS || !take_step(&rest, &step))
            return false;
    json_auto_t *result = value_share(*object);
    if (delete_path(&result, path))
        value_replace_take(object, MOVE(result));
    return true;
}

static Error *ignore_by_program(json_t **object, const char *expression, JqEvaluator *jq)
{
    AUTO_FREE char *program = text_printf("del(%s\n)", expression);
    json_auto_t *result = NULL;
    Error *err = jq(program, *object, &result);
    if (error_is(err, ERR_INVALID))
        error_drop(&err);
    else if (json_is_object(result))
        value_replace_take(object, MOVE(result));
    return error_wrap(err, "jqPathExpressions: %.200s", expression);
}

Error *ignore_fields(const json_t *rules, const json_t *subject, JqEvaluator *jq, json_t **object)
{
    DOC_EACH(rule, rules) {
        if (!ignore_rule_covers(rule, subject))
            continue;
        DOC_EACH(pointer, doc_get(rule, "jsonPointers"))
            if (json_is_string(pointer))
                ignore_pointer(object, json_string_value(pointer));
        DOC_EACH(item, doc_get(rule, "jqPathExpressions")) {
            const char *expression = json_string_value(item);
            if (expression && !ignore_plain_path(object, expression) && jq)
                TRY(ignore_by_program(object, expression, jq));
        }
    }
    return NULL;
}
