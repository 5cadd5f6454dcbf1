/* `flotilla health test`, and the jq worker's hidden command. */
#include <stdio.h>

#include "cli/flags.h"
#include "health/cases.h"
#include "health/health.h"
#include "io/jq.h"

typedef struct {
    const Settings *settings;
    size_t passed, failed;
} Tally;

static void run_case(void *user, const HealthCase *test)
{
    Tally *tally = user;
    json_auto_t *object = NULL;
    AUTO(error_drop) Error *err = health_case_read(test->path, &object);
    AUTO(health_drop) Health health = err ? (Health){0} : health_run_check(tally->settings, object);
    if (!err && !health.failed && text_is(health_name(health.status), test->status) &&
        text_is(health.message, test->message)) {
        tally->passed++;
        return;
    }
    tally->failed++;
    if (err)
        printf("FAIL %s\n", err->message);
    else
        printf("FAIL %s\n  expected %s: %s\n  got      %s: %s\n", test->path, test->status, test->message,
               health_name(health.status), health.message ? health.message : "");
}

static Error *run_health_test(void *options, const StrList *operands)
{
    (void)options;
    const char *dir = operands->items[0];
    AUTO(settings_drop) Settings *settings = settings_default();
    Tally tally = {settings};
    TRY(health_scripts_use(dir));
    TRY(health_cases_each(dir, run_case, &tally));
    printf("%zu Lua scripts: %zu passed, %zu failed\n", health_scripts_count(), tally.passed, tally.failed);
    if (tally.failed + tally.passed == 0)
        return error_new(ERR_NOT_FOUND, "%s: no <group>/<Kind>/" HEALTH_CASES_FILE " with a test in it", dir);
    return tally.failed ? error_new(ERR_FAILED, "%zu health cases failed", tally.failed) : NULL;
}

const Command health_test_command = {
    .name = "health test",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Run the test cases of a directory of health scripts, or of an Argo CD checkout",
    .examples = "flotilla health test my-scripts\nflotilla health test ~/src/argo-cd\n",
    .groups = (const FlagGroup[]){{0}},
    .run = run_health_test,
};

static int run_jq_worker(int argc, char **argv)
{
    (void)argc;
    (void)argv;
    return filter_serve();
}

const Command jq_worker_command = {.name = FILTER_WORKER_COMMAND, .raw = run_jq_worker};
