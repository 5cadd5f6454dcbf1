#include "kube/skim.h"

#include <jansson.h>

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* From an opening quote to just past the closing one, or NULL. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && ++at == end)
            break;
    }
    return NULL;
}

static const char *skip_container(const char *at, const char *end)
{
    for (size_t depth = 0; at && at < end;) {
        if (*at == '"') {
            at = skip_string(at, end);
            continue;
        }
        char c = *at++;
        if (c == '{' || c == '[')
            depth++;
        else if ((c == '}' || c == ']') && --depth == 0)
            return at;
    }
    return NULL;
}

static const char *skip_value(const char *at, const char *end)
{
    if (at == end)
        return NULL;
    if (*at == '"')
        return skip_string(at, end);
    if (*at == '{' || *at == '[')
        return skip_container(at, end);
    const char *start = at;
    while (at < end && !strchr(",}] \n\t\r", *at))
        at++;
    return at > start ? at : NULL;
}

Skim skim_open(Str value)
{
    if (value.len == 0)
        return (Skim){0};
    const char *end = value.ptr + value.len, *at = skip_space(value.ptr, end);
    if (at == end || (*at != '{' && *at != '['))
        return (Skim){0};
    return (Skim){at + 1, end, *at == '{'};
}

/* Moves to the start of the next member's value. */
static bool next_key(Skim *skim, Str *key)
{
    const char *at = skim->at, *end = skim->end;
    skim->at = NULL;
    if (!at)
        return false;
    at = skip_space(at, end);
    if (at < end && *at == ',')
        at = skip_space(at + 1, end);
    *key = STR("");
    if (skim->in_object) {
        const char *past = at < end && *at == '"' ? skip_string(at, end) : NULL;
        if (!past)
            return false;
        *key = (Str){at + 1, (size_t)(past - at - 2)};
        at = skip_space(past, end);
        if (at == end || *at != ':')
            return false;
        at = skip_space(at + 1, end);
    }
    skim->at = at;
    return true;
}

bool skim_next(Skim *skim, Str *key, Str *value)
{
    Str name;
    if (!next_key(skim, &name))
        return false;
    const char *start = skim->at;
    skim->at = skip_value(start, skim->end);
    if (!skim->at)
        return false;
    if (key)
        *key = name;
    *value = (Str){start, (size_t)(skim->at - start)};
    return true;
}

Str skim_get(Str object, const char *name)
{
    Skim skim = skim_open(object);
    Str wanted = str_of(name);
    for (Str key, value; skim.in_object && skim_next(&skim, &key, &value);)
        if (str_eq(key, wanted))
            return value;
    return STR("");
}

Str skim_plain(Str value)
{
    return value.len >= 2 && value.ptr[0] == '"' ? (Str){value.ptr + 1, value.len - 2} : STR("");
}

void skim_decode(Str value, Buf *out)
{
    Str plain = skim_plain(value);
    if (!memchr(plain.ptr, '\\', plain.len)) {
        buf_append(out, plain);
        return;
    }
    json_auto_t *string = json_loadb(value.ptr, value.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (string)
        buf_append(out, (Str){json_string_value(string), json_string_length(string)});
}

void skim_strip_managed_fields(Str object, Buf *out)
{
    Skim skim = skim_open(skim_get(object, "metadata"));
    const char *cut = skim.at;
    bool first = true;
    for (Str key, value; skim.in_object && skim_next(&skim, &key, &value); cut = skim.at, first = false) {
        if (!str_is(key, "managedFields"))
            continue;
        /* The comma before the member goes with it, or for the first member the one after. */
        const char *resume = skip_space(skim.at, skim.end);
        if (first && resume < skim.end && *resume == ',')
            resume++;
        buf_append(out, (Str){object.ptr, (size_t)(cut - object.ptr)});
        buf_append(out, (Str){resume, (size_t)(object.ptr + object.len - resume)});
        return;
    }
    buf_append(out, object);
}
