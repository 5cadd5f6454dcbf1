#include "model/window.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "model/zone.h"
#include "unit/check.h"

/* A Wednesday. */
#define NOW "2030-07-10T12:30:00Z"
#define ALWAYS "'schedule': '* * * * *', 'duration': '1h', "
#define LATER "'schedule': '0 20 * * *', 'duration': '1h', "
#define MINE "'applications': ['web-*']"

static Error *ask(const char *windows, bool manual, bool *open)
{
    AUTO_FREE char *text = text_printf("{'spec': {'syncWindows': [%s]}}", windows);
    json_auto_t *project = test_json(text);
    json_auto_t *app =
        test_json("{'metadata': {'name': 'web-1'}, 'spec': {'destination': {'name': 'prod', 'namespace': 'shop'}}}");
    int64_t now;
    assert_true(time_parse(NOW, &now));
    return window_allows_sync(project, app, manual, now, open);
}

static void windows_combine(void **state)
{
    (void)state;
    static const struct {
        const char *windows;
        bool automated, manual;
    } cases[] = {
        {"", true, true},
        {"{'kind': 'deny', " ALWAYS MINE "}", false, false},
        {"{'kind': 'deny', " LATER MINE "}", true, true},
        {"{'kind': 'deny', " ALWAYS MINE ", 'manualSync': true}", false, true},
        {"{'kind': 'deny', " ALWAYS MINE "}, {'kind': 'deny', " ALWAYS MINE ", 'manualSync': true}", false, false},
        {"{'kind': 'allow', " ALWAYS MINE "}, {'kind': 'deny', " ALWAYS MINE "}", false, false},
        {"{'kind': 'allow', " ALWAYS MINE "}, {'kind': 'allow', " LATER MINE "}", true, true},
        {"{'kind': 'allow', " LATER MINE "}", false, false},
        {"{'kind': 'allow', " LATER MINE ", 'manualSync': true}", false, true},
        {"{'kind': 'deny', " ALWAYS "'applications': ['db'], 'clusters': ['prod']}", false, false},
        {"{'kind': 'deny', " ALWAYS "'applications': ['db'], 'clusters': ['prod'], 'andOperator': true}", true, true},
        {"{'kind': 'deny', " ALWAYS MINE ", 'namespaces': ['shop'], 'andOperator': true}", false, false},
        {"{'kind': 'deny', " ALWAYS "'andOperator': true}", true, true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        bool automated, manual;
        assert_ok(ask(cases[i].windows, false, &automated));
        assert_ok(ask(cases[i].windows, true, &manual));
        if (automated != cases[i].automated || manual != cases[i].manual)
            fail_msg("%s: automated %d, manual %d", cases[i].windows, automated, manual);
    }
}

static void schedules_say_when_a_window_is_active(void **state)
{
    (void)state;
    static const struct {
        const char *schedule, *duration, *zone;
        bool active;
    } cases[] = {
        {"0 12 * * *", "31m", "", true},
        {"0 12 * * *", "30m", "", false},
        {"30 12 * * *", "1m", "", true},
        {"31 12 * * *", "23h", "", false},
        {"*/20 9-17 * * MON-fri", "11m", "", true},
        {"5/20 * * * ?", "4m", "", false},
        {"0 0 * * sat,sun", "72h", "", false},
        {"0 0 * * sat,sun", "96h", "", true},
        {"0 12 1 * 3", "1h", "", true},
        {"0 12 1 * *", "1h", "", false},
        {"0 0 1 Jan *", "8760h", "", true},
        {"0 14 * * *", "1h", "Europe/Berlin", true},
        {"0 12 * * *", "1h", "Europe/Berlin", false},
        {"0 18 * * *", "1m", "Asia/Kolkata", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *window =
            text_printf("{'kind': 'allow', 'schedule': '%s', 'duration': '%s', 'timeZone': '%s', " MINE "}",
                        cases[i].schedule, cases[i].duration, cases[i].zone);
        bool open;
        assert_ok(ask(window, false, &open));
        if (open != cases[i].active)
            fail_msg("%s", window);
    }
}

static void a_window_that_cannot_be_evaluated_denies(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'kind': 'allow', 'schedule': '* * * *', 'duration': '1h', " MINE "}", "found 4"},
        {"{'kind': 'allow', 'schedule': '60 * * * *', 'duration': '1h', " MINE "}", "'60' is not a valid minute"},
        {"{'kind': 'allow', 'schedule': '*/0 * * * *', 'duration': '1h', " MINE "}", "'*/0'"},
        {"{'kind': 'allow', 'schedule': '* * * * *', 'duration': '1 day', " MINE "}", "duration '1 day'"},
        {"{'kind': 'allow', " ALWAYS MINE ", 'timeZone': 'Mars/Base'}", "time zone 'Mars/Base'"},
        {"{'kind': 'allow', " ALWAYS MINE ", 'timeZone': '../zoneinfo/UTC'}", "time zone"},
        {"{'kind': 'deny', " ALWAYS "'applications': ['[web']}", "pattern '[web'"},
        {"{'kind': 'Deny', " ALWAYS MINE "}", "kind 'Deny'"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        bool open = true;
        assert_error(ask(cases[i][0], true, &open), ERR_INVALID, cases[i][1]);
        assert_false(open);
    }
}

/* The range runs past the files' last transitions, into the years that their closing rule covers. */
static void zones_agree_with_the_c_library(void **state)
{
    (void)state;
    static const char *const zones[] = {"Europe/Berlin", "America/New_York",  "Australia/Lord_Howe", "Asia/Tokyo",
                                        "Europe/Dublin", "America/Sao_Paulo", "America/Nuuk"};
    for (size_t i = 0; i < COUNT(zones); i++) {
        setenv("TZ", zones[i], 1);
        tzset();
        for (time_t at = 1600000000; at < 2400000000; at += 790103) {
            struct tm local;
            int64_t offset;
            assert_ok(zone_offset(zones[i], at, &offset));
            if (offset != localtime_r(&at, &local)->tm_gmtoff)
                fail_msg("%s at %s", zones[i], time_format(at).text);
        }
    }
}

#define SINCE_NOON "'schedule': '0 12 * * *', 'duration': '1h', " MINE
#define UNTIL_NOON "'schedule': '0 11 * * *', 'duration': '1h', " MINE
#define OVERRUN ", 'syncOverrun': true}"

static void an_operation_may_overrun_only_if_every_window_in_its_way_says_so(void **state)
{
    (void)state;
    static const struct {
        const char *windows;
        int64_t began_minutes_ago;
        bool open;
    } cases[] = {
        {"{'kind': 'deny', " SINCE_NOON "}", 40, false},
        {"{'kind': 'deny', " SINCE_NOON OVERRUN, 40, true},
        {"{'kind': 'deny', " SINCE_NOON OVERRUN, 20, false},
        {"{'kind': 'deny', " SINCE_NOON OVERRUN ", {'kind': 'deny', " SINCE_NOON "}", 40, false},
        {"{'kind': 'allow', " UNTIL_NOON "}", 40, false},
        {"{'kind': 'allow', " UNTIL_NOON OVERRUN, 40, true},
        {"{'kind': 'allow', " UNTIL_NOON OVERRUN, 100, false},
        {"{'kind': 'allow', " UNTIL_NOON OVERRUN ", {'kind': 'deny', " SINCE_NOON "}", 40, false},
    };
    json_auto_t *app = test_json("{'metadata': {'name': 'web-1'}}");
    int64_t now;
    assert_true(time_parse(NOW, &now));
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_printf("{'spec': {'syncWindows': [%s]}}", cases[i].windows);
        json_auto_t *project = test_json(text);
        bool open, anew;
        assert_ok(window_allows_operation(project, app, false, now - 60 * cases[i].began_minutes_ago, now, &open));
        assert_ok(window_allows_sync(project, app, false, now, &anew));
        if (open != cases[i].open || anew)
            fail_msg("case %zu: the operation %d, a new sync %d", i, open, anew);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_combine),
        cmocka_unit_test(schedules_say_when_a_window_is_active),
        cmocka_unit_test(a_window_that_cannot_be_evaluated_denies),
        cmocka_unit_test(zones_agree_with_the_c_library),
        cmocka_unit_test(an_operation_may_overrun_only_if_every_window_in_its_way_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
