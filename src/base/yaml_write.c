#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/doc.h"
#include "base/yaml.h"
#include "base/yaml_scalar.h"

static int append_output(void *user, unsigned char *bytes, size_t count)
{
    buf_append(user, (Str){(const char *)bytes, count});
    return 1;
}

/* Valid events go to memory, so only a failed allocation can make this fail. */
static void emit(yaml_emitter_t *emitter, int initialised, yaml_event_t *event)
{
    if (!initialised || !yaml_emitter_emit(emitter, event))
        abort();
}

static void emit_scalar(yaml_emitter_t *emitter, Str text, yaml_scalar_style_t style)
{
    yaml_event_t event;
    emit(emitter,
         yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text.ptr, (int)text.len, 1, 1, style),
         &event);
}

/* Dates and times are strings to Kubernetes, but not to every reader of YAML 1.1. */
static bool looks_like_time(Str text)
{
    return isdigit((unsigned char)text.ptr[0]) && strpbrk(text.ptr, "-:") &&
           strspn(text.ptr, "0123456789-:.+_ TtZ") == text.len;
}

static void emit_string(yaml_emitter_t *emitter, Str text)
{
    bool unrepresentable = false;
    json_auto_t *other_meaning = scalar_resolve(text, &unrepresentable);
    if (other_meaning || unrepresentable || str_is(text, "<<") || str_is(text, "=") || looks_like_time(text))
        emit_scalar(emitter, text, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    else
        emit_scalar(emitter, text,
                    memchr(text.ptr, '\n', text.len) ? YAML_LITERAL_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((const Str *)left)->ptr, ((const Str *)right)->ptr);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value);

static void emit_mapping(yaml_emitter_t *emitter, const json_t *mapping)
{
    Str *keys = mem_new(json_object_size(mapping) + 1, sizeof *keys);
    size_t count = 0;
    for (void *at = json_object_iter((json_t *)mapping); at; at = json_object_iter_next((json_t *)mapping, at))
        keys[count++] = (Str){json_object_iter_key(at), json_object_iter_key_len(at)};
    qsort(keys, count, sizeof *keys, compare_keys);

    yaml_event_t event;
    emit(emitter, yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE), &event);
    for (size_t i = 0; i < count; i++) {
        emit_string(emitter, keys[i]);
        emit_value(emitter, json_object_getn(mapping, keys[i].ptr, keys[i].len));
    }
    emit(emitter, yaml_mapping_end_event_initialize(&event), &event);
    free(keys);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value)
{
    if (json_is_object(value)) {
        emit_mapping(emitter, value);
    } else if (json_is_array(value)) {
        yaml_event_t event;
        emit(emitter, yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE), &event);
        for (size_t i = 0; i < json_array_size(value); i++)
            emit_value(emitter, json_array_get(value, i));
        emit(emitter, yaml_sequence_end_event_initialize(&event), &event);
    } else if (json_is_string(value)) {
        emit_string(emitter, (Str){json_string_value(value), json_string_length(value)});
    } else {
        AUTO(buf_drop) Buf text = {0};
        doc_write(&text, value);
        emit_scalar(emitter, buf_view(&text), YAML_PLAIN_SCALAR_STYLE);
    }
}

void yamldoc_write(Buf *out, const json_t *value)
{
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);

    yaml_event_t event;
    emit(&emitter, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING), &event);
    emit(&emitter, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1), &event);
    emit_value(&emitter, value);
    /* Ending the document flushes it. The stream is left open, as its end may print "...". */
    emit(&emitter, yaml_document_end_event_initialize(&event, 1), &event);
    yaml_emitter_delete(&emitter);
}
