#include "diff/secret.h"

#include <ctype.h>

#include "base/doc.h"
#include "base/hash.h"
#include "diff/value.h"
#include "model/tracking.h"

enum { MAX_TYPOS = 2, MAX_WORD_LENGTH = 16, MAX_KEY_LENGTH = 253 };

static bool resembles(const char *text, const char *word)
{
    if (strnlen(text, MAX_WORD_LENGTH) == MAX_WORD_LENGTH)
        return false;
    AUTO_FREE char *lower = text_dup(text);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return text_distance(lower, word) <= MAX_TYPOS;
}

static bool has_values(const json_t *object)
{
    VALUE_EACH_MEMBER(key, member, object)
        if (text_is(key, "data") || resembles(key, "stringdata") || (json_is_object(member) && resembles(key, "data")))
            return true;
    return false;
}

bool secret_is_meant(const json_t *object)
{
    const char *kind = doc_str(object, "kind");
    /* Only a group with a dot can have a custom kind of that name. */
    if (resembles(kind, "secret"))
        return !str_contains(object_api_group(object), ".") || has_values(object);
    bool typed_as_secret = doc_is(object, "type", "Opaque") || text_starts(doc_str(object, "type"), "kubernetes.io/");
    /* The core group has no third kind with data. */
    bool core = doc_is(object, "apiVersion", "v1") && !resembles(kind, "configmap");
    return json_object_get(object, "stringData") || ((typed_as_secret || core) && has_values(object));
}

bool secret_is_embedded(const json_t *value)
{
    return *doc_str(value, "kind") && secret_is_meant(value) && has_values(value);
}

static bool embeds_secret(const json_t *value)
{
    VALUE_EACH_MEMBER(key, member, value)
        if (embeds_secret(member))
            return true;
    DOC_EACH(item, value)
        if (embeds_secret(item))
            return true;
    return secret_is_embedded(value);
}

bool secret_is_within(const json_t *object)
{
    return secret_is_meant(object) || embeds_secret(object);
}

bool secret_key_is_valid(const char *key)
{
    size_t length = 0;
    while (isalnum((unsigned char)key[length]) || (key[length] && strchr("-._", key[length])))
        length++;
    return length > 0 && length <= MAX_KEY_LENGTH && !key[length];
}

static char *find_fault_in(const json_t *secret, const char *field, bool encoded)
{
    const json_t *values = doc_get(secret, field);
    if (values && !json_is_object(values))
        return text_printf("%s must be a map of keys to strings", field);
    VALUE_EACH_MEMBER(key, value, values) {
        AUTO(buf_drop) Buf bytes = {0};
        if (!secret_key_is_valid(key))
            return text_printf("%s has a key that is not made of letters, digits, '-', '_' and '.'", field);
        if (json_is_object(value) || json_is_array(value))
            return text_printf("%s: the value of \"%s\" must be a string, not a %s", field, key,
                               json_is_array(value) ? "list" : "map");
        if (!json_is_string(value) && !json_is_null(value))
            return text_printf("%s: the value of \"%s\" must be a string; put it in quotes", field, key);
        if (encoded && !base64_decode(&bytes, str_of(json_string_value(value))))
            return text_printf("%s: the value of \"%s\" is not base64; plain text goes in stringData", field, key);
    }
    return NULL;
}

char *secret_find_fault(const json_t *secret)
{
    char *fault = find_fault_in(secret, "stringData", false);
    return fault ? fault : find_fault_in(secret, "data", true);
}
