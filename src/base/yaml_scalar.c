#include "base/yaml_scalar.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

#define CORE_TAG "tag:yaml.org,2002:"

enum { LONGEST_WORD = 5 };

static const struct {
    const char *spellings;
    json_type type; /* JSON_REAL stands for what JSON cannot hold */
} words[] = {
    {" y Y yes Yes YES true True TRUE on On ON ", JSON_TRUE},
    {" n N no No NO false False FALSE off Off OFF ", JSON_FALSE},
    {" ~ null Null NULL ", JSON_NULL},
    {" .nan .NaN .NAN .inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF ", JSON_REAL},
};

static json_type word_type(Str text)
{
    if (text.len > LONGEST_WORD || memchr(text.ptr, ' ', text.len) || memchr(text.ptr, '\0', text.len))
        return JSON_STRING;
    char spaced[LONGEST_WORD + 3] = " ";
    memcpy(spaced + 1, text.ptr, text.len);
    spaced[text.len + 1] = ' ';
    for (size_t i = 0; i < COUNT(words); i++)
        if (strstr(words[i].spellings, spaced))
            return words[i].type;
    return JSON_STRING;
}

json_t *scalar_number(double number)
{
    if (number >= -0x1p63 && number < 0x1p63 && number == (double)(json_int_t)number)
        return json_integer((json_int_t)number);
    return json_real(number);
}

static json_t *parse_integer(const char *text)
{
    bool negative = *text == '-';
    text += negative || *text == '+';
    int base = text[0] == '0' ? 8 : 10;
    const char *digits = base == 8 ? "01234567" : "0123456789";
    if (text[0] == '0' && text[1] != '\0' && strchr("xXoObB", text[1])) {
        int letter = tolower((unsigned char)text[1]);
        if (letter != 'o') {
            base = letter == 'x' ? 16 : 2;
            digits = letter == 'x' ? "0123456789abcdefABCDEF" : "01";
        }
        text += 2;
    }
    if (*text == '\0' || text[strspn(text, digits)] != '\0')
        return NULL;
    errno = 0;
    unsigned long long magnitude = strtoull(text, NULL, base);
    if (errno != 0)
        return NULL;
    if (magnitude <= INT64_MAX)
        return json_integer(negative ? -(json_int_t)magnitude : (json_int_t)magnitude);
    return scalar_number(negative ? -(double)magnitude : (double)magnitude);
}

static json_t *parse_float(const char *text)
{
    if (text[strspn(text, "0123456789+-.eE")] != '\0')
        return NULL;
    char *end = NULL;
    double number = strtod(text, &end);
    return end != text && *end == '\0' && isfinite(number) ? scalar_number(number) : NULL;
}

static json_t *parse_number(Str text)
{
    AUTO(buf_drop) Buf stripped = {0};
    const char *digits = text.ptr;
    if (memchr(text.ptr, '_', text.len)) {
        for (size_t i = 0; i < text.len; i++)
            if (text.ptr[i] != '_')
                buf_add_char(&stripped, text.ptr[i]);
        digits = buf_text(&stripped);
    }
    json_t *integer = parse_integer(digits);
    return integer ? integer : parse_float(digits);
}

json_t *scalar_resolve(Str text, bool *unrepresentable)
{
    *unrepresentable = false;
    if (text.len == 0)
        return json_null();
    if (!strchr("yYnNtTfFoO~.+-0123456789", text.ptr[0]))
        return NULL;
    switch (word_type(text)) {
    case JSON_TRUE:
        return json_true();
    case JSON_FALSE:
        return json_false();
    case JSON_NULL:
        return json_null();
    case JSON_REAL:
        *unrepresentable = true;
        return NULL;
    default:
        return strchr(".+-0123456789", text.ptr[0]) && strlen(text.ptr) == text.len ? parse_number(text) : NULL;
    }
}

static Error *resolve_binary(Str text, json_t **out)
{
    AUTO(buf_drop) Buf packed = {0};
    AUTO(buf_drop) Buf bytes = {0};
    for (size_t i = 0; i < text.len; i++)
        if (!isspace((unsigned char)text.ptr[i]))
            buf_add_char(&packed, text.ptr[i]);
    if (!base64_decode(&bytes, buf_view(&packed)))
        return error_new(ERR_INVALID, "a !!binary value is not base64");
    *out = json_stringn(buf_text(&bytes), bytes.len);
    return *out ? NULL
                : error_new(ERR_INVALID, "a !!binary value is not UTF-8 text; remove the tag to keep it as base64");
}

Error *scalar_resolve_tagged(const char *tag, Str text, json_t **out)
{
    const char *name = strncmp(tag, CORE_TAG, strlen(CORE_TAG)) == 0 ? tag + strlen(CORE_TAG) : "";
    if (strcmp(name, "binary") == 0)
        return resolve_binary(text, out);
    bool unrepresentable = false;
    json_auto_t *value = scalar_resolve(text, &unrepresentable);
    bool fits = true;
    if (strcmp(name, "int") == 0) {
        fits = json_is_integer(value);
    } else if (strcmp(name, "float") == 0) {
        fits = json_is_number(value);
    } else if (strcmp(name, "bool") == 0) {
        fits = json_is_boolean(value);
    } else if (strcmp(name, "null") == 0) {
        fits = json_is_null(value);
    } else {
        json_decref(value);
        value = json_stringn_nocheck(text.ptr, text.len);
    }
    if (!fits)
        return error_new(ERR_INVALID, "the value is not a valid !!%s", name);
    *out = MOVE(value);
    return NULL;
}
