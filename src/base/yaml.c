/* libyaml's events are folded into jansson values on an explicit stack, so that deep input costs no
 * C stack. Every node's size and height are known when it ends, so an alias is checked against the
 * limits before anything is copied. */
#include "base/yaml.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/doc.h"
#include "base/yaml_scalar.h"

#define BOM "\xEF\xBB\xBF"

/* Roughly what jansson allocates for one value and its place in the parent. */
enum { SCALAR_BYTES = 96, CONTAINER_BYTES = 320 };

typedef struct {
    json_t *value;
    size_t bytes;
    size_t height;
    bool is_merge_key;
} Node;

typedef struct {
    Node node;
    char *anchor;
    json_t *key; /* of a mapping that awaits the value */
    bool merging;
} Frame;

typedef struct {
    Frame frames[YAML_MAX_DEPTH];
    size_t depth;
    json_t *anchors; /* name to [value, bytes, height] */
    size_t alias_bytes;
    json_t *document;
    size_t document_line, document_values;
} Reader;

static Error *too_deep(void)
{
    return error_new(ERR_TOO_LARGE, "nesting exceeds the limit of %d levels", YAML_MAX_DEPTH);
}

static size_t count_lines(Str text)
{
    size_t lines = 0;
    for (size_t i = 0; i < text.len; i++)
        lines += text.ptr[i] == '\n';
    return lines;
}

static Error *set_key(Frame *frame, const Node *node)
{
    frame->merging = node->is_merge_key;
    if (json_is_string(node->value)) {
        frame->key = json_incref(node->value);
        return NULL;
    }
    if (json_is_object(node->value))
        return error_new(ERR_INVALID, "a key is a mapping; if this is a {{ template }}, it was not rendered");
    if (json_is_array(node->value) || json_is_null(node->value))
        return error_new(ERR_INVALID, "a key is %s", json_is_null(node->value) ? "null" : "a list");
    AUTO(buf_drop) Buf text = {0};
    doc_write(&text, node->value);
    frame->key = json_string_nocheck(buf_text(&text));
    return NULL;
}

/* As in Kubernetes, a merge overwrites the keys before it, and the first of several mappings wins. */
static Error *merge_into(json_t *mapping, json_t *merged)
{
    bool several = json_is_array(merged);
    for (size_t i = several ? json_array_size(merged) : 1; i-- > 0;)
        if (json_object_update(mapping, several ? json_array_get(merged, i) : merged) != 0)
            return error_new(ERR_INVALID, "the value of << must be a mapping or a list of mappings");
    return NULL;
}

static Error *add_node_take(Reader *reader, Node node, const char *anchor)
{
    json_auto_t *value = node.value;
    if (anchor)
        json_object_set_new_nocheck(reader->anchors, anchor,
                                    json_pack("[OII]", value, (json_int_t)node.bytes, (json_int_t)node.height));
    if (reader->depth == 0) {
        reader->document_values = 0;
        reader->document = MOVE(value);
        return NULL;
    }
    Frame *frame = &reader->frames[reader->depth - 1];
    bool is_key = json_is_object(frame->node.value) && !frame->key;
    if (!is_key && ++reader->document_values > DOC_MAX_VALUES)
        return doc_too_many_values();
    frame->node.bytes += node.bytes;
    if (node.height >= frame->node.height)
        frame->node.height = node.height + 1;
    if (json_is_array(frame->node.value)) {
        json_array_append(frame->node.value, value);
        return NULL;
    }
    if (!frame->key)
        return set_key(frame, &node);
    json_auto_t *key = MOVE(frame->key);
    if (frame->merging)
        return merge_into(frame->node.value, value);
    json_object_setn_nocheck(frame->node.value, json_string_value(key), json_string_length(key), value);
    return NULL;
}

static Error *on_scalar(Reader *reader, const yaml_event_t *event)
{
    Str text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    const char *tag = (const char *)event->data.scalar.tag;
    Node node = {.bytes = SCALAR_BYTES + text.len};
    if (tag) {
        Error *err = scalar_resolve_tagged(tag, text, &node.value);
        if (err)
            return err;
        node.is_merge_key = strcmp(tag, "tag:yaml.org,2002:merge") == 0;
    } else if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE) {
        bool unrepresentable = false;
        node.value = scalar_resolve(text, &unrepresentable);
        if (unrepresentable)
            return error_new(ERR_INVALID, "%s is not a number that JSON can hold; quote it", text.ptr);
        node.is_merge_key = str_is(text, "<<");
    }
    if (!node.value)
        node.value = json_stringn_nocheck(text.ptr, text.len);
    return add_node_take(reader, node, (const char *)event->data.scalar.anchor);
}

static Error *on_alias(Reader *reader, const char *name)
{
    const json_t *anchor = json_object_get(reader->anchors, name);
    if (!anchor)
        return error_new(ERR_INVALID, "an alias names no anchor that ends before it; quote a value that starts with *");
    Node node = {.bytes = (size_t)json_integer_value(json_array_get(anchor, 1)),
                 .height = (size_t)json_integer_value(json_array_get(anchor, 2))};
    if (reader->depth + node.height > YAML_MAX_DEPTH)
        return too_deep();
    reader->alias_bytes += node.bytes;
    if (reader->alias_bytes > YAML_MAX_ALIAS_BYTES)
        return error_new(ERR_TOO_LARGE, "the expansion of aliases exceeds the limit of %d MiB",
                         YAML_MAX_ALIAS_BYTES >> 20);
    node.value = json_deep_copy(json_array_get(anchor, 0));
    return add_node_take(reader, node, NULL);
}

static Error *on_open(Reader *reader, bool is_mapping, const yaml_char_t *anchor)
{
    if (reader->depth == YAML_MAX_DEPTH)
        return too_deep();
    reader->frames[reader->depth++] = (Frame){
        .node = {.value = is_mapping ? json_object() : json_array(), .bytes = CONTAINER_BYTES, .height = 1},
        .anchor = anchor ? text_dup((const char *)anchor) : NULL,
    };
    return NULL;
}

static Error *on_close(Reader *reader)
{
    Frame *frame = &reader->frames[--reader->depth];
    Error *err = add_node_take(reader, frame->node, frame->anchor);
    free(frame->anchor);
    return err;
}

static Error *on_event(Reader *reader, const yaml_event_t *event)
{
    if (reader->depth == 0 && !reader->document)
        reader->document_line = event->start_mark.line + 1;
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return on_scalar(reader, event);
    case YAML_ALIAS_EVENT:
        return on_alias(reader, (const char *)event->data.alias.anchor);
    case YAML_MAPPING_START_EVENT:
        return on_open(reader, true, event->data.mapping_start.anchor);
    case YAML_SEQUENCE_START_EVENT:
        return on_open(reader, false, event->data.sequence_start.anchor);
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        return on_close(reader);
    default:
        return NULL;
    }
}

/* Names the usual causes that are hard to see, if the faulty line or the one before it has one. */
static const char *hint_for(Str text, size_t faulty)
{
    Str line;
    for (size_t number = 1; number <= faulty && str_next(&text, '\n', &line); number++) {
        if (number == faulty && str_starts(line, "```"))
            return "; remove the Markdown fence";
        if (number == faulty && (str_starts(line, "\t") || str_contains(line, " \t")))
            return "; indent with spaces, not tabs";
        if (number + 1 >= faulty && str_contains(line, "\xC2\xA0"))
            return "; look for a no-break space (U+00A0) on this line or the one before";
    }
    return "";
}

static Error *syntax_error(const yaml_parser_t *parser, Str text)
{
    const char *problem = parser->problem ? parser->problem : "malformed YAML";
    if (parser->error == YAML_READER_ERROR) {
        Str before = {text.ptr, parser->problem_offset < text.len ? parser->problem_offset : text.len};
        return error_new(ERR_INVALID, "line %zu: %s; save the file as UTF-8 text", count_lines(before) + 1, problem);
    }
    size_t line = parser->problem_mark.line + 1;
    const char *hint = hint_for(text, line);
    if (parser->context && parser->context_mark.line + 1 != line)
        return error_new(ERR_INVALID, "line %zu: %s (%s that starts at line %zu)%s", line, problem, parser->context,
                         parser->context_mark.line + 1, hint);
    return error_new(ERR_INVALID, "line %zu: %s%s", line, problem, hint);
}

static Error *read_events(Reader *reader, yaml_parser_t *parser, Str text, YamlVisit *visit, void *user)
{
    for (;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return syntax_error(parser, text);
        yaml_event_type_t type = event.type;
        size_t line = event.start_mark.line + 1;
        Error *err = on_event(reader, &event);
        yaml_event_delete(&event);
        if (err)
            return error_wrap(err, "line %zu", line);
        if (type == YAML_STREAM_END_EVENT)
            return NULL;
        if (type == YAML_DOCUMENT_END_EVENT) {
            json_auto_t *document = MOVE(reader->document);
            json_object_clear(reader->anchors);
            err = json_is_null(document) ? NULL : visit(user, document, reader->document_line);
            if (err)
                return err;
        }
    }
}

static Error *each_yaml(Str text, YamlVisit *visit, void *user)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        abort();
    yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.ptr, text.len);
    Reader *reader = mem_new(1, sizeof *reader);
    reader->anchors = json_object();
    Error *err = read_events(reader, &parser, text, visit, user);
    for (size_t i = 0; i < reader->depth; i++) {
        json_decref(reader->frames[i].node.value);
        json_decref(reader->frames[i].key);
        free(reader->frames[i].anchor);
    }
    json_decref(reader->document);
    json_decref(reader->anchors);
    free(reader);
    yaml_parser_delete(&parser);
    return err;
}

/* Gives a container from the JSON parser the numbers that the YAML reader would. False if too deep. */
static bool settle_json(json_t *container, size_t depth)
{
    if (depth > YAML_MAX_DEPTH)
        return false;
    for (size_t i = 0; i < json_array_size(container); i++) {
        json_t *item = json_array_get(container, i);
        if (json_is_real(item))
            json_array_set_new(container, i, scalar_number(json_real_value(item)));
        else if ((json_is_object(item) || json_is_array(item)) && !settle_json(item, depth + 1))
            return false;
    }
    for (void *at = json_object_iter(container); at; at = json_object_iter_next(container, at)) {
        json_t *item = json_object_iter_value(at);
        if (json_is_real(item))
            json_object_iter_set_new(container, at, scalar_number(json_real_value(item)));
        else if ((json_is_object(item) || json_is_array(item)) && !settle_json(item, depth + 1))
            return false;
    }
    return true;
}

/* Takes the next JSON object off the text. NULL, with the text left at the fault, if there is none within the limits.
 */
static json_t *next_json(Str *text, size_t *line, size_t *first_line)
{
    for (; text->len > 0 && isspace((unsigned char)*text->ptr); text->ptr++, text->len--)
        *line += *text->ptr == '\n';
    if (!str_starts(*text, "{") || doc_has_too_many_values(*text))
        return NULL;
    json_error_t end;
    json_auto_t *document = json_loadb(text->ptr, text->len, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    if (!document || !settle_json(document, 1))
        return NULL;
    size_t length = (size_t)end.position;
    *first_line = *line;
    *line += count_lines((Str){text->ptr, length});
    *text = (Str){text->ptr + length, text->len - length};
    return MOVE(document);
}

/* It keeps nothing, so that a long series needs the memory of one object only. */
static bool is_json_series(Str text)
{
    size_t line = 1, first_line;
    for (json_t *document; (document = next_json(&text, &line, &first_line));)
        json_decref(document);
    return text.len == 0;
}

static Error *each_json(Str text, YamlVisit *visit, void *user)
{
    for (size_t line = 1, first_line = 1;;) {
        json_auto_t *document = next_json(&text, &line, &first_line);
        if (!document)
            return NULL;
        TRY(visit(user, document, first_line));
    }
}

/* Files that were joined together have a byte order mark at the start of each part. */
static Str without_inner_marks(Str text, Buf *storage)
{
    const char *mark = NULL;
    while ((mark = memmem(text.ptr, text.len, "\n" BOM, 4))) {
        size_t kept = (size_t)(mark - text.ptr) + 1;
        buf_append(storage, (Str){text.ptr, kept});
        text = (Str){mark + 4, text.len - kept - 3};
    }
    if (storage->len == 0)
        return text;
    buf_append(storage, text);
    return buf_view(storage);
}

Error *yamldoc_each(Str text, YamlVisit *visit, void *user)
{
    AUTO(buf_drop) Buf decoded = {0};
    AUTO(buf_drop) Buf joined = {0};
    Error *err = text_to_utf8(text, &decoded, &text);
    if (err || text.len == 0)
        return err;
    text = without_inner_marks(text, &joined);
    return is_json_series(text) ? each_json(text, visit, user) : each_yaml(text, visit, user);
}

static Error *keep_each(void *user, json_t *document, size_t line)
{
    (void)line;
    json_array_append(user, document);
    return NULL;
}

Error *yamldoc_parse_all(Str text, json_t **out)
{
    json_auto_t *documents = json_array();
    Error *err = yamldoc_each(text, keep_each, documents);
    if (!err)
        *out = MOVE(documents);
    return err;
}

static Error *keep_only(void *user, json_t *document, size_t line)
{
    json_t **only = user;
    if (*only)
        return error_new(ERR_INVALID, "line %zu: a second document starts here, but only one is allowed", line);
    *only = json_incref(document);
    return NULL;
}

Error *yamldoc_parse(Str text, json_t **out)
{
    json_auto_t *only = NULL;
    Error *err = yamldoc_each(text, keep_only, (void *)&only);
    if (!err)
        *out = only ? MOVE(only) : json_null();
    return err;
}

static void append_code_point(Buf *out, uint32_t point)
{
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_add_char(out, (char)(leads[extra] | point >> (6 * extra)));
    while (extra-- > 0)
        buf_add_char(out, (char)(0x80 | (point >> (6 * extra) & 0x3F)));
}

static uint32_t utf16_unit(Str text, size_t at)
{
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    size_t high = bytes[0] == 0xFF; /* the byte order mark tells which byte comes first */
    return at + 1 < text.len ? (uint32_t)bytes[at + high] << 8 | bytes[at + 1 - high] : 0;
}

static Error *decode_utf16(Str text, Buf *out)
{
    for (size_t at = 2; at < text.len; at += 2) {
        uint32_t point = utf16_unit(text, at);
        if ((point & 0xFC00) == 0xD800 && (utf16_unit(text, at + 2) & 0xFC00) == 0xDC00) {
            at += 2;
            point = 0x10000 + ((point & 0x3FF) << 10 | (utf16_unit(text, at) & 0x3FF));
        } else if (point == 0 || (point & 0xF800) == 0xD800) {
            return error_new(ERR_INVALID, "line %zu: invalid UTF-16; save the file as UTF-8 text",
                             count_lines(buf_view(out)) + 1);
        }
        append_code_point(out, point);
    }
    return NULL;
}

Error *text_to_utf8(Str text, Buf *storage, Str *out)
{
    if (str_starts(text, "\xFF\xFE") || str_starts(text, "\xFE\xFF")) {
        Error *err = decode_utf16(text, storage);
        if (err)
            return err;
        text = buf_view(storage);
    }
    while (str_starts(text, BOM))
        text = (Str){text.ptr + 3, text.len - 3};
    *out = text;
    return NULL;
}
