#include "rpc/repo_versions.h"

#include "unit/check.h"

#define PREFIXED "{'source':{'tagPrefix':'a/'}}"
#define NAMED "'source':{'kustomize':{'version':'v5'}}"
#define KUSTOMIZE "{" NAMED ",'kustomizeOptions':{'versions':[{'name':'v5','path':'/k'}]}}"

static void what_an_older_repo_server_would_drop_is_rewritten_or_refused(void **state)
{
    (void)state;
    static const struct {
        const char *message, *version, *sent, *refusal;
    } cases[] = {
        {PREFIXED, "v3.5.0-rc1+abc", PREFIXED},
        {PREFIXED, "v4.0.0", PREFIXED},
        {PREFIXED, "v3.4.3+flotilla.0.1.0", .refusal = "source.tagPrefix needs"},
        {PREFIXED, "", .refusal = "source.tagPrefix needs"},
        {"{'repo':{'azureServicePrincipalClientId':'a'}}", "v3.4.7", .refusal = "azureServicePrincipal"},
        {KUSTOMIZE, "v3.2.0", KUSTOMIZE},
        {KUSTOMIZE, "v3.1.9", "{" NAMED ",'kustomizeOptions':{'binaryPath':'/k','buildOptions':''}}"},
        {"{" NAMED ",'kustomizeOptions':{}}", "v3.1.9", .refusal = "v5 is not registered"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *message = test_json(cases[i].message);
        assert_true(repo_version_matters(message));
        Error *err = repo_version_adapt(message, cases[i].version);
        if (cases[i].refusal) {
            assert_error(err, ERR_INVALID, cases[i].refusal);
        } else {
            assert_ok(err);
            assert_json(message, cases[i].sent);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_an_older_repo_server_would_drop_is_rewritten_or_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
