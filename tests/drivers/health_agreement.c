/* health_agreement CHECKOUT: judges the objects of Argo CD's own health cases with no script, and counts how often that
 * agrees with Argo CD. Exits with 1 if a case of a check that is built into both has another status. */
#include <stdio.h>

#include "base/fs.h"
#include "health/cases.h"
#include "health/health.h"

typedef struct {
    const Settings *settings;
    size_t built_in, built_in_agreed, unreadable;
    size_t scripted[2][3]; /* by whether Argo CD says Healthy, and by whether we say nothing, Healthy or worse */
} Tally;

static HealthStatus judge(Tally *tally, const char *path, Health (*assess)(const Settings *, const json_t *))
{
    json_auto_t *object = NULL;
    AUTO(error_drop) Error *err = health_case_read(path, &object);
    if (err) {
        printf("unreadable: %s\n", err->message);
        tally->unreadable++;
    }
    AUTO(health_drop) Health health = assess(tally->settings, object);
    return health.status;
}

static void count_scripted(void *user, const HealthCase *test)
{
    Tally *tally = user;
    HealthStatus ours = judge(tally, test->path, health_assess);
    bool healthy = health_parse(test->status) <= HEALTH_HEALTHY;
    tally->scripted[healthy][MIN((int)ours, 2)]++;
    if (healthy && ours > HEALTH_HEALTHY)
        printf("%s, though Healthy by its script: %s\n", health_name(ours), test->path);
}

/* The expected values of the built-in checks exist only as one-line assertions in Go. */
static Error *count_built_in(Tally *tally, const char *checkout)
{
    static const char before_status[] = ", HealthStatus";
    AUTO_FREE char *dir = path_join(checkout, "gitops-engine/pkg/health");
    AUTO_FREE char *path = path_join(dir, "health_test.go");
    AUTO(buf_drop) Buf source = {0};
    TRY(fs_read(path, MIB, &source));
    Str lines = buf_view(&source);
    for (Str line; str_next(&lines, '\n', &line);) {
        Str call, input, rest, expected = STR("");
        if (!str_cut(str_trim(line), '"', &call, &rest) || !str_cut(rest, '"', &input, &rest))
            continue;
        if (str_starts(call, "assertAppHealth(") && str_starts(rest, before_status))
            str_cut((Str){rest.ptr + strlen(before_status), rest.len - strlen(before_status)}, ')', &expected, &rest);
        else if (!str_starts(call, "assert.Nil(t, getHealthStatus("))
            continue;
        AUTO_FREE char *object = text_printf("%s/" STR_FMT, dir, STR_ARG(input));
        const char *ours = health_name(judge(tally, object, health_assess));
        tally->built_in++;
        if (str_is(expected, ours))
            tally->built_in_agreed++;
        else
            printf("%s, though " STR_FMT " in Argo CD: %s\n", ours, STR_ARG(expected), object);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: health_agreement CHECKOUT\n", stderr);
        return 2;
    }
    AUTO(settings_drop) Settings *settings = settings_default();
    Tally tally = {settings};
    AUTO(error_drop) Error *err = count_built_in(&tally, argv[1]);
    if (err || (err = health_cases_each(argv[1], count_scripted, &tally))) {
        fprintf(stderr, "%s\n", err->message);
        return 1;
    }
    printf("built-in checks: %zu of %zu agree\n", tally.built_in_agreed, tally.built_in);
    for (int healthy = 1; healthy >= 0; healthy--)
        printf("%s by their script: %zu with no health, %zu Healthy, %zu not Healthy\n",
               healthy ? "Healthy" : "not Healthy", tally.scripted[healthy][0], tally.scripted[healthy][1],
               tally.scripted[healthy][2]);
    return tally.unreadable > 0 || tally.built_in == 0 || tally.built_in_agreed < tally.built_in;
}
