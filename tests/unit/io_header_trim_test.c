#include "io/header_trim.h"

#include <nghttp2/nghttp2.h>

#include "base/hash.h"
#include "io/grpc_link.h"
#include "unit/check.h"

enum { FRAME_HEAD = 9, MAX_FRAME = 16384, END_STREAM = 1, END_HEADERS = 4 };

static void add_frames(Buf *out, nghttp2_hd_deflater *deflater, const char *value)
{
    nghttp2_nv headers[] = {grpc_header("grpc-status", "2"), grpc_header("grpc-message", value),
                            grpc_header("z", "end")};
    AUTO(buf_drop) Buf block = {0};
    size_t room = nghttp2_hd_deflate_bound(deflater, headers, COUNT(headers));
    ssize_t size = nghttp2_hd_deflate_hd(deflater, (uint8_t *)buf_reserve(&block, room), room, headers, COUNT(headers));
    assert_true(size > 0);
    for (size_t at = 0; at < (size_t)size; at += MAX_FRAME) {
        size_t length = MIN((size_t)size - at, (size_t)MAX_FRAME);
        int flags = (at ? 0 : END_STREAM) | (at + length == (size_t)size ? END_HEADERS : 0);
        char head[FRAME_HEAD] = {0, (char)(length >> 8), (char)length, at ? 9 : 1, (char)flags, 0, 0, 0, 7};
        buf_append(out, (Str){head, sizeof head});
        buf_append(out, (Str){block.data + at, length});
    }
}

/* The values of the one block that the frames hold. */
static StrList read_frames(nghttp2_hd_inflater *inflater, Str frames)
{
    AUTO(buf_drop) Buf block = {0};
    assert_true(frames.ptr[4] & END_STREAM);
    for (size_t at = 0; at < frames.len;) {
        const uint8_t *head = (const uint8_t *)frames.ptr + at;
        size_t length = (size_t)head[1] << 8 | head[2];
        buf_append(&block, (Str){frames.ptr + at + FRAME_HEAD, length});
        at += FRAME_HEAD + length;
        assert_int_equal(head[8], 7);
        assert_int_equal(head[4] & END_HEADERS, at == frames.len ? END_HEADERS : 0);
    }
    StrList values = {0};
    for (size_t at = 0, flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv header;
        int found = 0;
        ssize_t used = nghttp2_hd_inflate_hd2(inflater, &header, &found, (uint8_t *)block.data + at, block.len - at, 1);
        assert_true(used >= 0);
        at += (size_t)used;
        flags = (size_t)found;
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            strlist_add_take(&values, str_dup((Str){(char *)header.value, header.valuelen}));
    }
    nghttp2_hd_inflate_end_headers(inflater);
    return values;
}

static void long_values_keep_both_ends_and_the_tables_stay_in_step(void **state)
{
    (void)state;
    nghttp2_hd_deflater *deflater = NULL;
    nghttp2_hd_inflater *inflater = NULL;
    assert_int_equal(nghttp2_hd_deflate_new(&deflater, 4096) + nghttp2_hd_inflate_new(&inflater), 0);
    AUTO(header_trim_drop) HeaderTrim trim = {0};
    Rng rng = {7};
    static const size_t sizes[] = {5, 16380, 90000, 5, 300000, 90000, 5};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        /* Mostly digits are Huffman-coded, and any bytes are not. */
        size_t size = sizes[i / 2];
        AUTO_FREE char *value = mem_new(size + 1, 1);
        for (size_t at = 0; at < size; at++)
            value[at] = (char)(i % 2 && rng_below(&rng, 10) ? '0' : 1 + rng_below(&rng, 255));
        AUTO(buf_drop) Buf sent = {0};
        AUTO(buf_drop) Buf passed = {0};
        add_frames(&sent, deflater, value);
        for (size_t at = 0, count; at < sent.len; at += count) {
            count = 1 + rng_below(&rng, MIN(sent.len - at, (size_t)9000));
            assert_ok(header_trim_feed(&trim, (Str){sent.data + at, count}, &passed));
        }
        const int half = HEADER_TRIM_KEPT / 2;
        AUTO_FREE char *expected =
            size <= HEADER_TRIM_KEPT ? text_dup(value) : text_printf("%.*s ... %s", half, value, value + size - half);
        AUTO(strlist_drop) StrList values = read_frames(inflater, buf_view(&passed));
        assert_int_equal(values.len, 3);
        assert_true(text_is(values.items[0], "2") && text_is(values.items[1], expected) &&
                    text_is(values.items[2], "end"));
    }
    nghttp2_hd_deflate_del(deflater);
    nghttp2_hd_inflate_del(inflater);
}

static void what_is_not_http2_is_refused(void **state)
{
    (void)state;
    static const struct {
        Str bytes;
        const char *message;
    } cases[] = {
        {STR("HTTP/1.1 400 Bad Request"), "does not speak HTTP/2"},
        {STR("\0\0\0\1\0\0\0\0\1\0\0\0\0\0\0\0\0\1"), "do not end"},
        {STR("\0\0\2\1\0\0\0\0\1\x01\x7f\0\0\1\x09\4\0\0\0\1\x7f"), "malformed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(header_trim_drop) HeaderTrim trim = {0};
        AUTO(buf_drop) Buf passed = {0};
        assert_error(header_trim_feed(&trim, cases[i].bytes, &passed), ERR_INVALID, cases[i].message);
    }
}

static void error_kinds_have_the_numbers_of_the_first_release(void **state)
{
    (void)state;
    static const ErrorKind released[] = {ERR_INVALID, ERR_NOT_FOUND, ERR_CONFLICT,  ERR_DENIED, ERR_UNAVAILABLE,
                                         ERR_TIMEOUT, ERR_TOO_LARGE, ERR_CANCELLED, ERR_FAILED};
    for (int number = 0; number < (int)COUNT(released); number++) {
        ErrorKind kind = ERR_CANCELLED;
        bool crosses = grpc_kind_of_number(number, &kind);
        assert_int_equal(kind, released[number]);
        assert_int_equal(grpc_kind_number(kind), crosses ? number : -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_values_keep_both_ends_and_the_tables_stay_in_step),
        cmocka_unit_test(what_is_not_http2_is_refused),
        cmocka_unit_test(error_kinds_have_the_numbers_of_the_first_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
