/* cmocka, with assertions on errors and JSON, and tests that run in a task. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/doc.h"

/* Both consume the error. assert_error wants that kind, and the fragment somewhere in the message. */
#define assert_ok(call) check_ok((call), __FILE__, __LINE__)
#define assert_error(call, kind, fragment) check_error((call), kind, fragment, __FILE__, __LINE__)
/* expected is JSON text in which ' stands for ". */
#define assert_json(actual, expected) check_json((actual), expected, __FILE__, __LINE__)

/* Parses JSON text in which ' stands for ". */
json_t *test_json(const char *text);

/* Defines a cmocka test whose body may wait. */
#define TASK_TEST(name)             \
    static void name##_body(void);  \
    static void name(void **state)  \
    {                               \
        (void)state;                \
        check_in_task(name##_body); \
    }                               \
    static void name##_body(void)

void check_ok(Error *err, const char *file, int line);
void check_error(Error *err, ErrorKind kind, const char *fragment, const char *file, int line);
void check_json(const json_t *actual, const char *expected, const char *file, int line);
void check_in_task(void (*body)(void));
