/* Stands in for libFuzzer: gives a target each of its kept inputs, and every beginning of them. */
#include <errno.h>
#include <stdlib.h>

#include "base/fs.h"
#include "unit/check.h"

enum { MAX_CUTS = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void replay(Str input)
{
    /* A copy of exactly that size, so that ASan sees a read past its end. */
    AUTO_FREE char *copy = mem_new(MAX(input.len, 1), 1);
    memcpy(copy, input.ptr, input.len);
    assert_int_equal(LLVMFuzzerTestOneInput((const uint8_t *)copy, input.len), 0);
}

static void kept_inputs_pass(void **state)
{
    (void)state;
    AUTO_FREE char *dir = path_join("tests/fuzz/inputs", program_invocation_short_name);
    AUTO(strlist_drop) StrList names = {0};
    assert_ok(fs_list(dir, &names));
    assert_true(names.len > 0);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *path = path_join(dir, names.items[i]);
        AUTO(buf_drop) Buf input = {0};
        assert_ok(fs_read(path, MIB, &input));
        replay(buf_view(&input));
        for (size_t length = 0; length < input.len; length += 1 + input.len / MAX_CUTS)
            replay((Str){input.data, length});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kept_inputs_pass)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
