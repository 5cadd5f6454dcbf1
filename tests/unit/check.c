#include "unit/check.h"

#include <stdlib.h>

#include "io/loop.h"

void check_ok(Error *err, const char *file, int line)
{
    if (!err)
        return;
    print_error("unexpected error: %s\n", err->message);
    error_drop(&err);
    _fail(file, line);
}

void check_error(Error *err, ErrorKind kind, const char *fragment, const char *file, int line)
{
    bool right = error_is(err, kind) && strstr(err->message, fragment);
    if (!right)
        print_error("wanted an error of kind %d with \"%s\", got kind %d: %s\n", kind, fragment,
                    err ? (int)err->kind : -1, err ? err->message : "none");
    error_drop(&err);
    if (!right)
        _fail(file, line);
}

json_t *test_json(const char *text)
{
    AUTO_FREE char *quoted = text_dup(text);
    for (char *c = quoted; (c = strchr(c, '\''));)
        *c = '"';
    json_t *value = NULL;
    assert_ok(error_wrap(doc_parse(str_of(quoted), &value), "%s", text));
    return value;
}

void check_json(const json_t *actual, const char *expected, const char *file, int line)
{
    json_auto_t *wanted = test_json(expected);
    AUTO_FREE char *got = doc_dump(actual);
    AUTO_FREE char *want = doc_dump(wanted);
    _assert_string_equal(got, want, file, line);
}

static Error *call_body(void *user)
{
    (*(void (**)(void))user)();
    return NULL;
}

void check_in_task(void (*body)(void))
{
    /* cmocka leaves a failed test by longjmp, which would abandon the loop in mid-turn. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    assert_ok(loop_main(call_body, &body));
    unsetenv("CMOCKA_TEST_ABORT");
}
