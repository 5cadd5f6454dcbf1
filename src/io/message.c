#include "io/message.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"

typedef ProtobufCFieldDescriptor Field;
typedef ProtobufCMessageDescriptor Type;

enum { MAX_VALUES = 1000 * 1000 };

typedef enum { SHAPE_OBJECT, SHAPE_TIME, SHAPE_RAW_JSON, SHAPE_INT_OR_STRING, SHAPE_WRAPPER } Shape;

static Shape shape_of(const Type *type)
{
    if (text_is(type->short_name, "Time"))
        return SHAPE_TIME;
    if (text_is(type->short_name, "RawJSON"))
        return SHAPE_RAW_JSON;
    if (text_is(type->short_name, "IntOrString"))
        return SHAPE_INT_OR_STRING;
    return text_ends(type->short_name, "Wrapper") ? SHAPE_WRAPPER : SHAPE_OBJECT;
}

static bool is_map(const Field *field)
{
    return field->type == PROTOBUF_C_TYPE_MESSAGE && text_ends(((const Type *)field->descriptor)->short_name, "Entry");
}

static bool is_inline(const Field *field)
{
    return text_starts(field->name, "inline");
}

static size_t cell_size(const Field *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
    case PROTOBUF_C_TYPE_INT32:
        return sizeof(int32_t);
    case PROTOBUF_C_TYPE_INT64:
        return sizeof(int64_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(void *);
    }
}

static void *member(const void *message, size_t offset)
{
    return (char *)message + offset;
}

/* From JSON. The message borrows the value's strings. */

static ProtobufCMessage *message_build(Arena *arena, const Type *type, const json_t *value);

static void cell_fill(Arena *arena, const Field *field, void *cell, const json_t *value)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)cell = json_is_true(value);
        break;
    case PROTOBUF_C_TYPE_INT32:
        *(int32_t *)cell = (int32_t)json_integer_value(value);
        break;
    case PROTOBUF_C_TYPE_INT64:
        *(int64_t *)cell = json_integer_value(value);
        break;
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)cell = json_is_string(value) ? json_string_value(value) : "";
        break;
    case PROTOBUF_C_TYPE_BYTES:
        *(ProtobufCBinaryData *)cell =
            (ProtobufCBinaryData){json_string_length(value), (uint8_t *)json_string_value(value)};
        break;
    default:
        *(ProtobufCMessage **)cell = message_build(arena, field->descriptor, value);
    }
}

static ProtobufCMessage *message_empty(Arena *arena, const Type *type)
{
    ProtobufCMessage *message = arena_new(arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static void map_fill(Arena *arena, const Field *field, ProtobufCMessage **entries, const json_t *map)
{
    const Type *type = field->descriptor;
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)map, key, value) {
        ProtobufCMessage *entry = message_empty(arena, type);
        *(const char **)member(entry, type->fields[0].offset) = key;
        cell_fill(arena, &type->fields[1], member(entry, type->fields[1].offset), value);
        *entries++ = entry;
    }
}

static void field_fill(Arena *arena, ProtobufCMessage *message, const Field *field, const json_t *value)
{
    if (!value || json_is_null(value))
        return;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            *(uint32_t *)member(message, field->quantifier_offset) = field->id;
        cell_fill(arena, field, member(message, field->offset), value);
        return;
    }
    size_t count = is_map(field) ? json_object_size(value) : json_array_size(value);
    if (count == 0)
        return;
    void *cells = arena_new(arena, count, cell_size(field));
    *(size_t *)member(message, field->quantifier_offset) = count;
    *(void **)member(message, field->offset) = cells;
    if (is_map(field))
        map_fill(arena, field, cells, value);
    else
        for (size_t i = 0; i < count; i++)
            cell_fill(arena, field, member(cells, i * cell_size(field)), json_array_get(value, i));
}

static ProtobufCMessage *message_build(Arena *arena, const Type *type, const json_t *value)
{
    ProtobufCMessage *message = message_empty(arena, type);
    const Field *fields = type->fields;
    switch (shape_of(type)) {
    case SHAPE_TIME:
        time_parse(doc_str(value, ""), member(message, fields[0].offset));
        break;
    case SHAPE_RAW_JSON: {
        AUTO(buf_drop) Buf text = {0};
        doc_write_go(&text, value);
        uint8_t *copy = memcpy(arena_new(arena, 1, text.len), text.data, text.len);
        *(ProtobufCBinaryData *)member(message, fields[0].offset) = (ProtobufCBinaryData){text.len, copy};
        break;
    }
    case SHAPE_INT_OR_STRING:
        *(int64_t *)member(message, fields[0].offset) = json_is_string(value);
        field_fill(arena, message, &fields[json_is_string(value) ? 2 : 1], value);
        break;
    case SHAPE_WRAPPER:
        field_fill(arena, message, &fields[0], value);
        break;
    case SHAPE_OBJECT:
        for (const Field *field = fields; field < fields + type->n_fields; field++)
            field_fill(arena, message, field, is_inline(field) ? value : json_object_get(value, field->name));
    }
    return message;
}

void message_encode(const Type *type, const json_t *value, Buf *out)
{
    AUTO(arena_drop) Arena arena = {0};
    ProtobufCMessage *message = message_build(&arena, type, value);
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, (uint8_t *)buf_reserve(out, size));
    buf_resize(out, out->len + size);
}

/* To JSON. protobuf-c allocates through us, for two reasons: two bytes on the wire can stand for a whole struct, so
 * its memory needs a bound; and only a block's size tells that a NUL has cut a string short. */

typedef struct {
    size_t bytes_left, values_left;
    bool refuses_unknown;
    Error *err;
} Decoder;

typedef union {
    size_t size;
    max_align_t alignment;
} BlockHeader;

static void decoder_fail(Decoder *decoder, Error *err)
{
    if (decoder->err)
        error_drop(&err);
    else
        decoder->err = err;
}

static void *block_new(void *user, size_t size)
{
    Decoder *decoder = user;
    if (size + sizeof(BlockHeader) > decoder->bytes_left) {
        decoder_fail(decoder, error_new(ERR_TOO_LARGE, "too many values"));
        return NULL;
    }
    decoder->bytes_left -= size + sizeof(BlockHeader);
    BlockHeader *header = mem_resize(NULL, 1, sizeof(BlockHeader) + size);
    header->size = size;
    return header + 1;
}

static void block_free(void *user, void *block)
{
    (void)user;
    free((BlockHeader *)block - 1);
}

static json_t *message_read(Decoder *decoder, const Type *type, const ProtobufCMessage *message);

static json_t *string_read(Decoder *decoder, const Field *field, const char *text)
{
    Str s = str_of(text);
    if (text && text != field->default_value && ((const BlockHeader *)text - 1)->size != s.len + 1)
        decoder_fail(decoder, error_new(ERR_INVALID, "field %s holds a NUL character", field->name));
    return doc_string(s);
}

static json_t *cell_read(Decoder *decoder, const Field *field, const void *cell)
{
    if (decoder->values_left == 0) {
        decoder_fail(decoder, error_new(ERR_TOO_LARGE, "too many values"));
        return json_null();
    }
    decoder->values_left--;
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)cell);
    case PROTOBUF_C_TYPE_INT32:
        return json_integer(*(const int32_t *)cell);
    case PROTOBUF_C_TYPE_INT64:
        return json_integer(*(const int64_t *)cell);
    case PROTOBUF_C_TYPE_STRING:
        return string_read(decoder, field, *(char *const *)cell);
    case PROTOBUF_C_TYPE_BYTES: {
        const ProtobufCBinaryData *bytes = cell;
        return json_stringn_nocheck(bytes->len ? (const char *)bytes->data : "", bytes->len);
    }
    default: {
        const ProtobufCMessage *message = *(ProtobufCMessage *const *)cell;
        return message ? message_read(decoder, field->descriptor, message) : json_null();
    }
    }
}

static json_t *field_read(Decoder *decoder, const ProtobufCMessage *message, const Field *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return cell_read(decoder, field, member(message, field->offset));
    size_t count = *(size_t *)member(message, field->quantifier_offset);
    void *cells = *(void **)member(message, field->offset);
    bool map = is_map(field);
    json_t *all = map ? json_object() : json_array();
    for (size_t i = 0; i < count && !decoder->err; i++) {
        if (map) {
            const ProtobufCMessage *entry = ((ProtobufCMessage **)cells)[i];
            const Field *fields = entry->descriptor->fields;
            json_auto_t *key = field_read(decoder, entry, &fields[0]);
            json_object_set_new(all, doc_str(key, ""), field_read(decoder, entry, &fields[1]));
        } else {
            json_array_append_new(all, cell_read(decoder, field, member(cells, i * cell_size(field))));
        }
    }
    return all;
}

static bool varint_read(Str *rest, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; rest->len > 0 && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*rest->ptr;
        *rest = (Str){rest->ptr + 1, rest->len - 1};
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

/* Takes one value off rest. Argo CD's types send every field, set or not, so a message of zeros is unset too. */
static bool is_unset(unsigned wire_type, Str *rest, int levels)
{
    uint64_t number = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    bool is_fixed = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT || wire_type == PROTOBUF_C_WIRE_TYPE_32BIT;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return varint_read(rest, &number) && number == 0;
    if (!is_fixed && (wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !varint_read(rest, &number)))
        return false;
    if (number > rest->len || levels == 0)
        return false;
    Str inner = {rest->ptr, number};
    *rest = (Str){rest->ptr + number, rest->len - number};
    if (is_fixed)
        return memcmp(inner.ptr, &(uint64_t){0}, inner.len) == 0;
    for (uint64_t tag; inner.len > 0;)
        if (!varint_read(&inner, &tag) || !is_unset(tag & 7, &inner, levels - 1))
            return false;
    return true;
}

static void refuse_unknown(Decoder *decoder, const Type *type, const ProtobufCMessage *message)
{
    enum { FIRST_HINT = 1001, LAST_HINT = 1099, MAX_LEVELS = 8 };
    for (size_t i = 0; i < message->n_unknown_fields && !text_ends(type->short_name, "Excerpt"); i++) {
        const ProtobufCMessageUnknownField *field = &message->unknown_fields[i];
        Str value = {(const char *)field->data, field->len};
        if ((field->tag < FIRST_HINT || field->tag > LAST_HINT) && !is_unset(field->wire_type, &value, MAX_LEVELS)) {
            decoder_fail(decoder, error_new(ERR_INVALID,
                                            "field %u of %s is set, and this version of Flotilla does not know it: "
                                            "upgrade Flotilla, or do without what that field is for",
                                            field->tag, type->short_name));
            return;
        }
    }
}

static json_t *object_read(Decoder *decoder, const Type *type, const ProtobufCMessage *message)
{
    json_t *object = json_object();
    for (const Field *field = type->fields; field < type->fields + type->n_fields; field++) {
        if (text_starts(field->name, "ignored"))
            continue;
        bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
        if (in_oneof && *(uint32_t *)member(message, field->quantifier_offset) != field->id)
            continue;
        bool has_presence =
            in_oneof || (field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED);
        json_auto_t *value = field_read(decoder, message, field);
        if (is_inline(field))
            json_object_update(object, value);
        else if (has_presence ? !json_is_null(value) : !doc_is_empty(value))
            json_object_set_nocheck(object, field->name, value);
    }
    return object;
}

static json_t *raw_json_read(Decoder *decoder, const ProtobufCBinaryData *raw)
{
    json_t *value = NULL;
    Error *err = raw->len ? doc_parse((Str){(const char *)raw->data, raw->len}, &value) : NULL;
    if (err)
        decoder_fail(decoder, error_wrap(err, "embedded JSON"));
    return value ? value : json_null();
}

static json_t *message_read(Decoder *decoder, const Type *type, const ProtobufCMessage *message)
{
    const Field *fields = type->fields;
    if (decoder->refuses_unknown)
        refuse_unknown(decoder, type, message);
    switch (shape_of(type)) {
    case SHAPE_TIME: {
        const int64_t end_of_year_9999 = 253402300799;
        int64_t seconds = *(int64_t *)member(message, fields[0].offset);
        return seconds > 0 && seconds <= end_of_year_9999 ? json_string(time_format(seconds).text) : json_null();
    }
    case SHAPE_RAW_JSON:
        return raw_json_read(decoder, member(message, fields[0].offset));
    case SHAPE_INT_OR_STRING:
        return field_read(decoder, message, &fields[*(int64_t *)member(message, fields[0].offset) ? 2 : 1]);
    case SHAPE_WRAPPER:
        return field_read(decoder, message, &fields[0]);
    default:
        return object_read(decoder, type, message);
    }
}

static Error *decode(const Type *type, Str bytes, bool refuses_unknown, json_t **out)
{
    Decoder decoder = {2 * bytes.len + 64 * MIB, MAX_VALUES, refuses_unknown};
    ProtobufCAllocator allocator = {block_new, block_free, &decoder};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, bytes.len, (const uint8_t *)bytes.ptr);
    json_auto_t *value = NULL;
    if (message) {
        value = message_read(&decoder, type, message);
        protobuf_c_message_free_unpacked(message, &allocator);
    } else {
        decoder_fail(&decoder, error_new(ERR_INVALID, "malformed protocol buffer"));
    }
    if (decoder.err)
        return error_wrap(decoder.err, "decoding %s", type->short_name);
    *out = MOVE(value);
    return NULL;
}

Error *message_decode(const Type *type, Str bytes, json_t **out)
{
    return decode(type, bytes, false, out);
}

Error *message_decode_request(const Type *type, Str bytes, json_t **out)
{
    return decode(type, bytes, true, out);
}
