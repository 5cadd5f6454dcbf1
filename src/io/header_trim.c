/* Frames are those of RFC 9113, and header blocks those of RFC 7541. A block is walked without its dynamic table: a
 * value that is cut is too large for that table before and after, so both ends' tables stay equal. */
#include "io/header_trim.h"

enum {
    FRAME_HEAD = 9,
    MAX_FRAME = 16384, /* the default, which we do not raise */
    TYPE_HEADERS = 1,
    TYPE_CONTINUATION = 9,
    FLAG_END_STREAM = 0x01,
    FLAG_END_HEADERS = 0x04,
    LONGEST_CODE = 30,
};

/* The length of each byte's Huffman code, from RFC 7541's appendix B. The code is canonical, so that defines it. */
static const uint8_t code_lengths[256] = {
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28,
    28, 28, 28, 6,  10, 10, 12, 13, 6,  8,  11, 10, 10, 8,  11, 8,  6,  6,  6,  5,  5,  5,  6,  6,  6,  6,  6,  6,  6,
    7,  8,  15, 6,  12, 10, 13, 6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
    7,  8,  7,  8,  13, 19, 13, 14, 6,  15, 5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,  6,  7,  6,  5,
    5,  6,  7,  7,  7,  7,  7,  15, 11, 14, 13, 28, 20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23, 24,
    24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24, 22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22,
    23, 23, 21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26,
    27, 27, 26, 24, 25, 19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23,
    22, 22, 25, 25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
};

static Buf huffman_decode(Str coded)
{
    uint8_t by_code[256];
    size_t count[LONGEST_CODE + 1] = {0}, placed = 0;
    for (unsigned length = 1; length <= LONGEST_CODE; length++)
        for (size_t byte = 0; byte < 256; byte++)
            if (code_lengths[byte] == length) {
                by_code[placed++] = (uint8_t)byte;
                count[length]++;
            }
    Buf text = {0};
    size_t length = 0, rank = 0, shorter = 0; /* rank: among the codes of this length and the prefixes of longer ones */
    for (size_t bit = 0; bit < coded.len * 8 && length < LONGEST_CODE; bit++) {
        rank = rank * 2 + (((uint8_t)coded.ptr[bit / 8] >> (7 - bit % 8)) & 1);
        if (rank < count[++length]) {
            buf_add_char(&text, (char)by_code[shorter + rank]);
            length = rank = shorter = 0;
        } else {
            rank -= count[length];
            shorter += count[length];
        }
    }
    return text;
}

static Str take(Str *rest, size_t count)
{
    Str taken = {rest->ptr, count};
    *rest = (Str){rest->ptr + count, rest->len - count};
    return taken;
}

static bool read_integer(Str *rest, unsigned prefix_bits, size_t *out)
{
    size_t full = (1U << prefix_bits) - 1;
    if (rest->len == 0)
        return false;
    *out = (uint8_t)*take(rest, 1).ptr & full;
    bool more = *out == full;
    for (unsigned shift = 0; more && rest->len > 0 && shift <= 28; shift += 7) {
        uint8_t byte = (uint8_t)*take(rest, 1).ptr;
        *out += (size_t)(byte & 0x7f) << shift;
        more = byte & 0x80;
    }
    return !more;
}

/* As a string that is not Huffman-coded. text is at least 127 bytes long. */
static void write_string(Buf *out, Str text)
{
    buf_add_char(out, 0x7f);
    size_t rest = text.len - 0x7f;
    for (; rest >= 0x80; rest >>= 7)
        buf_add_char(out, (char)(0x80 | (rest & 0x7f)));
    buf_add_char(out, (char)rest);
    buf_append(out, text);
}

static bool copy_string(Str *rest, Buf *out)
{
    const char *start = rest->ptr;
    size_t length = 0;
    if (!read_integer(rest, 7, &length) || length > rest->len)
        return false;
    Str text = take(rest, length);
    bool coded = *start & 0x80;
    AUTO(buf_drop) Buf decoded = coded && length > HEADER_TRIM_KEPT ? huffman_decode(text) : (Buf){0};
    text = coded ? buf_view(&decoded) : text;
    if (text.len <= HEADER_TRIM_KEPT) {
        buf_append(out, (Str){start, (size_t)(rest->ptr - start)});
        return true;
    }
    const int half = HEADER_TRIM_KEPT / 2;
    AUTO_FREE char *ends = text_printf("%.*s ... %.*s", half, text.ptr, half, text.ptr + text.len - half);
    if (strlen(ends) < HEADER_TRIM_KEPT) /* a NUL, which no header may hold */
        return false;
    write_string(out, str_of(ends));
    return true;
}

static bool copy_field(Str *rest, Buf *out)
{
    const char *start = rest->ptr;
    uint8_t first = (uint8_t)*start;
    bool is_indexed = first & 0x80, is_table_size = (first & 0xe0) == 0x20;
    unsigned prefix_bits = is_indexed ? 7 : is_table_size ? 5 : first & 0x40 ? 6 : 4;
    size_t index = 0;
    if (!read_integer(rest, prefix_bits, &index))
        return false;
    buf_append(out, (Str){start, (size_t)(rest->ptr - start)});
    return is_indexed || is_table_size || ((index > 0 || copy_string(rest, out)) && copy_string(rest, out));
}

static Error *write_block(Str collected, Buf *out)
{
    Str head = take(&collected, FRAME_HEAD);
    AUTO(buf_drop) Buf block = {0};
    while (collected.len > 0)
        if (!copy_field(&collected, &block))
            return error_new(ERR_INVALID, "the server sent malformed headers");
    Str rest = {buf_text(&block), block.len};
    for (bool first = true; first || rest.len > 0; first = false) {
        Str fragment = take(&rest, MIN(rest.len, (size_t)MAX_FRAME));
        char start[] = {0, (char)(fragment.len >> 8), (char)fragment.len, first ? TYPE_HEADERS : TYPE_CONTINUATION,
                        (char)((first ? head.ptr[4] : 0) | (rest.len == 0 ? FLAG_END_HEADERS : 0))};
        buf_append(out, (Str){start, sizeof start});
        buf_append(out, (Str){head.ptr + sizeof start, FRAME_HEAD - sizeof start});
        buf_append(out, fragment);
    }
    return NULL;
}

static Error *feed_frame(HeaderTrim *trim, Str frame, Buf *out)
{
    uint8_t type = (uint8_t)frame.ptr[3], flags = (uint8_t)frame.ptr[4];
    if (trim->block.len == 0) {
        /* A block that fits one frame is short enough. Padding and priorities are left to nghttp2. */
        buf_append(type == TYPE_HEADERS && (flags & ~FLAG_END_STREAM) == 0 ? &trim->block : out, frame);
        return NULL;
    }
    if (type != TYPE_CONTINUATION || trim->block.len > HEADER_TRIM_MAX_BLOCK)
        return error_new(ERR_INVALID, "the server sent headers that do not end");
    take(&frame, FRAME_HEAD);
    buf_append(&trim->block, frame);
    if (!(flags & FLAG_END_HEADERS))
        return NULL;
    Error *err = write_block(buf_view(&trim->block), out);
    buf_drop(&trim->block);
    return err;
}

Error *header_trim_feed(HeaderTrim *trim, Str bytes, Buf *out)
{
    buf_append(&trim->partial, bytes);
    Str rest = buf_view(&trim->partial);
    while (rest.len >= FRAME_HEAD) {
        const uint8_t *head = (const uint8_t *)rest.ptr;
        size_t length = (size_t)head[0] << 16 | (size_t)head[1] << 8 | head[2];
        if (length > MAX_FRAME)
            return error_new(ERR_INVALID, "the server does not speak HTTP/2, or not without TLS");
        if (rest.len < FRAME_HEAD + length)
            break;
        TRY(feed_frame(trim, take(&rest, FRAME_HEAD + length), out));
    }
    buf_consume(&trim->partial, trim->partial.len - rest.len);
    return NULL;
}

void header_trim_drop(HeaderTrim *trim)
{
    buf_drop(&trim->partial);
    buf_drop(&trim->block);
}
