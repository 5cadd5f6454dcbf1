/* `flotilla health test`, and the jq worker's hidden command. */
#include <stdio.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "cli/flags.h"
#include "health/health.h"
#include "io/jq.h"

#define CASES_FILE "health_test.yaml"
#define BUILT_IN_DIR "gitops-engine/pkg/health"

typedef struct {
    const Settings *settings;
    Health (*assess)(const Settings *settings, const json_t *live);
    size_t passed, failed;
} Tally;

static Error *keep_first(void *user, json_t *document, size_t line)
{
    (void)line;
    json_t **first = user;
    if (!*first)
        *first = json_incref(document);
    return NULL;
}

static Error *read_document(const char *path, json_t **out)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(fs_read(path, 16 * MIB, &text));
    TRY(error_wrap(yamldoc_each(buf_view(&text), keep_first, out), "%s", path));
    return json_is_object(*out) ? NULL : error_new(ERR_INVALID, "%s: does not hold a map", path);
}

/* message NULL: any. */
static void run_case(Tally *tally, const char *dir, const char *input, const char *status, const char *message)
{
    AUTO_FREE char *path = path_join(dir, input);
    json_auto_t *object = NULL;
    AUTO(error_drop) Error *err = read_document(path, &object);
    AUTO(health_drop) Health health = err ? (Health){0} : tally->assess(tally->settings, object);
    if (!err && !health.failed && text_is(health_name(health.status), status) &&
        (!message || text_is(health.message, message))) {
        tally->passed++;
        return;
    }
    tally->failed++;
    if (err)
        printf("FAIL %s\n", err->message);
    else
        printf("FAIL %s\n  expected %s: %s\n  got      %s: %s\n", path, status, message ? message : "(any message)",
               health_name(health.status), health.message ? health.message : "");
}

/* Go matches field names in any case, and some of Argo CD's files rely on it. */
static const json_t *field(const json_t *map, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)map, key, value)
        if (strcasecmp(key, name) == 0)
            return value;
    return NULL;
}

static Error *run_cases_file(Tally *tally, const char *dir)
{
    AUTO_FREE char *path = path_join(dir, CASES_FILE);
    json_auto_t *file = NULL;
    TRY(read_document(path, &file));
    if (!json_is_array(doc_get(file, "tests")))
        return error_new(ERR_INVALID, "%s: tests must be a list", path);
    DOC_EACH(test, doc_get(file, "tests")) {
        const char *input = doc_str(field(test, "inputPath"), "");
        const json_t *expected = field(test, "healthStatus");
        if (!*input)
            return error_new(ERR_INVALID, "%s: test %zu has no inputPath", path, test_index + 1);
        run_case(tally, dir, input, doc_str(field(expected, "status"), ""), doc_str(field(expected, "message"), ""));
    }
    return NULL;
}

static Error *run_script_cases(Tally *tally, const char *dir, int levels)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    if (strlist_has(&names, CASES_FILE))
        TRY(run_cases_file(tally, dir));
    for (size_t i = 0; levels > 0 && i < names.len; i++) {
        AUTO_FREE char *inner = path_join(dir, names.items[i]);
        if (names.items[i][0] != '.' && fs_is_dir(inner))
            TRY(run_script_cases(tally, inner, levels - 1));
    }
    return NULL;
}

/* The expected values of the built-in checks exist only as one-line assertions in Go. */
static Error *run_built_in_cases(Tally *tally, const char *dir)
{
    AUTO_FREE char *path = path_join(dir, "health_test.go");
    AUTO(buf_drop) Buf source = {0};
    TRY(fs_read(path, MIB, &source));
    Str lines = buf_view(&source);
    for (Str line; str_next(&lines, '\n', &line);) {
        Str call, input, rest, status;
        if (!str_cut(str_trim(line), '"', &call, &rest) || !str_cut(rest, '"', &input, &rest))
            continue;
        if (str_starts(call, "assert.Nil(t, getHealthStatus("))
            status = STR("");
        else if (str_starts(call, "assertAppHealth(") && str_starts(rest, ", HealthStatus"))
            str_cut((Str){rest.ptr + strlen(", HealthStatus"), rest.len - strlen(", HealthStatus")}, ')', &status,
                    &rest);
        else
            continue;
        AUTO_FREE char *input_path = str_dup(input);
        AUTO_FREE char *expected = str_dup(status);
        run_case(tally, dir, input_path, expected, NULL);
    }
    return NULL;
}

static Error *run_health_test(void *options, const StrList *operands)
{
    (void)options;
    const char *dir = operands->items[0];
    AUTO(settings_drop) Settings *settings = settings_default();
    Tally built_in = {settings, health_assess}, scripts = {settings, health_run_check};
    AUTO_FREE char *built_in_dir = path_join(dir, BUILT_IN_DIR);
    AUTO_FREE char *nested = path_join(dir, "resource_customizations");
    if (fs_is_dir(built_in_dir)) {
        TRY(run_built_in_cases(&built_in, built_in_dir));
        printf("built-in checks: %zu passed, %zu failed\n", built_in.passed, built_in.failed);
    }
    TRY(health_scripts_use(dir));
    TRY(run_script_cases(&scripts, fs_is_dir(nested) ? nested : dir, 2));
    printf("%zu Lua scripts: %zu passed, %zu failed\n", health_scripts_count(), scripts.passed, scripts.failed);
    size_t failed = built_in.failed + scripts.failed;
    if (failed + built_in.passed + scripts.passed == 0)
        return error_new(ERR_NOT_FOUND, "%s: no <group>/<Kind>/" CASES_FILE " with a test in it", dir);
    return failed ? error_new(ERR_FAILED, "%zu health cases failed", failed) : NULL;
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
