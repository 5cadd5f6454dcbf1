/* The event skimmer and the stream splitter agree with jansson on whatever jansson accepts, and survive the rest. */
#include <stdlib.h>

#include "base/doc.h"
#include "kube/skim.h"
#include "kube/splitter.h"

enum { MAX_DEPTH = 16 };

static void require(bool holds)
{
    if (!holds)
        abort();
}

/* The API server neither repeats a key nor escapes one that the skimmer looks for. */
static json_t *parse(Str text)
{
    return json_loadb(text.ptr, text.len, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
}

static void compare(Str text, const json_t *expected, int depth)
{
    json_auto_t *parsed = expected ? parse(text) : NULL;
    require(!expected || json_equal(parsed, expected));
    AUTO(buf_drop) Buf decoded = {0};
    skim_decode(text, &decoded);
    if (json_is_string(expected))
        require(str_eq(buf_view(&decoded), (Str){json_string_value(expected), json_string_length(expected)}));

    size_t count = 0;
    void *member = json_object_iter((json_t *)expected);
    Str key, value;
    for (Skim skim = skim_open(text); depth < MAX_DEPTH && skim_next(&skim, &key, &value); count++) {
        compare(value, member ? json_object_iter_value(member) : json_array_get(expected, count), depth + 1);
        if (member && !memchr(key.ptr, '\\', key.len))
            require(str_is(key, json_object_iter_key(member)));
        member = json_object_iter_next((json_t *)expected, member);
    }
    if (expected && depth < MAX_DEPTH)
        require(count == json_object_size(expected) + json_array_size(expected));
}

static void check_stripping(Str text, const json_t *object)
{
    AUTO(buf_drop) Buf stripped = {0};
    skim_strip_managed_fields(text, &stripped);
    if (!json_is_object(object) || memmem(text.ptr, text.len, "\\u", 2))
        return;
    json_auto_t *expected = json_deep_copy(object), *actual = parse(buf_view(&stripped));
    json_object_del(json_object_get(expected, "metadata"), "managedFields");
    require(json_equal(actual, expected));
}

static Error *collect(void *into, Str object)
{
    json_t *parsed = parse(object);
    json_array_append_new(into, parsed ? parsed : json_null());
    return NULL;
}

/* The objects that the splitter finds, or NULL if it finds fault. */
static json_t *split(Str text, bool list, size_t step)
{
    json_auto_t *found = json_array();
    AUTO(splitter_drop) Splitter splitter = {.list = list, .visit = collect, .user = found};
    for (size_t at = 0; at < text.len; at += step)
        if (error_discard(splitter_feed(&splitter, (Str){text.ptr + at, MIN(step, text.len - at)})))
            return NULL;
    return splitter_is_whole(&splitter) ? MOVE(found) : NULL;
}

static bool is_list(Str text, const json_t *value)
{
    DOC_EACH(item, doc_get(value, "items"))
        if (!json_is_object(item))
            return false;
    return json_is_array(doc_get(value, "items")) && !memmem(text.ptr, text.len, "\\u", 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Str text = {(const char *)data, size};
    /* jansson takes a NUL for the end of its input. */
    json_auto_t *value = memchr(data, '\0', size) ? NULL : parse(text);
    compare(value ? str_trim(text) : text, value, 0);
    check_stripping(text, value);
    json_auto_t *events = split(text, false, 1 + size % 7), *items = split(text, true, 1 + size % 7);
    if (json_is_object(value))
        require(json_array_size(events) == 1 && json_equal(json_array_get(events, 0), value));
    if (is_list(text, value))
        require(json_equal(items, doc_get(value, "items")));
    return 0;
}
