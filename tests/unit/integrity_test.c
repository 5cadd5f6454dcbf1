#include "model/integrity.h"

#include "unit/check.h"

#define KEY "4AEE18F83AFDEB23"
#define POLICY(repos, mode) "{'repos': [" repos "], 'gpg': {'mode': '" mode "', 'keys': ['" KEY "']}}"
#define ANY "{'url': '*'}"
#define INTEGRITY(policies) "'sourceIntegrity': {'git': {'policies': [" policies "]}}"
#define GIT "{'repoURL': 'https://host/a'}"
#define PASSED "{'checks': [{'name': 'GIT/GPG'}]}"
#define GOOD "gpg: Signature made now\ngpg: using RSA key " KEY "\ngpg: Good signature from \"A\" [full]"

static void a_project_decides_which_sources_must_be_signed(void **state)
{
    (void)state;
    static const struct {
        const char *spec, *source, *result, *gpg_text;
        const char *refusal;
        bool required;
    } cases[] = {
        {"", GIT, "null", "", NULL, false},
        {INTEGRITY(POLICY(ANY, "head")), GIT, PASSED, "", NULL, true},
        {INTEGRITY(POLICY(ANY, "head")), GIT, "{'checks': [{'name': 'N', 'problems': ['p']}]}", GOOD, "N: p", true},
        {INTEGRITY(POLICY(ANY, "none")), GIT, "null", "", NULL, false},
        {INTEGRITY(POLICY(ANY ", {'url': '!*/a'}", "head")), GIT, "null", "", NULL, false},
        {INTEGRITY(POLICY(ANY, "head")), "{'repoURL': 'https://host/a', 'chart': 'c'}", "null", "", NULL, false},
        /* A repo-server that does not know the field. */
        {INTEGRITY(POLICY(ANY, "head")), GIT, "null", GOOD, NULL, true},
        {INTEGRITY(POLICY(ANY, "head")), GIT, "{}", "", "is not signed", true},
        {INTEGRITY(POLICY(ANY, "strict")), GIT, "null", GOOD, "did not verify the history", true},
        /* Mistakes. */
        {INTEGRITY(POLICY(ANY, "Head")), GIT, PASSED, GOOD, "unknown GPG mode", true},
        {INTEGRITY(POLICY("{'url': '['}", "head")), GIT, PASSED, GOOD, "policies[0]: repos[0].url", true},
        {INTEGRITY(POLICY(ANY, "none") "," POLICY(ANY, "head")), GIT, PASSED, GOOD, "multiple (2)", true},
        /* The older field. */
        {"'signatureKeys': [{'keyID': '" KEY "'}]", GIT, "null", GOOD, NULL, true},
        {"'signatureKeys': [{'keyID': '" KEY "'}], " INTEGRITY(""), GIT, "null", "", "is not signed", true},
        {"'signatureKeys': [{'keyID': '" KEY "'}], " INTEGRITY(POLICY(ANY, "none")), GIT, "null", "", NULL, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_printf("[{'spec': {%s}}, %s, %s]", cases[i].spec, cases[i].source, cases[i].result);
        json_auto_t *inputs = test_json(text);
        const json_t *project = json_array_get(inputs, 0), *source = json_array_get(inputs, 1);
        json_auto_t *sources = json_pack("[O]", source);
        AUTO(error_drop)
        Error *err = project_check_signed(project, sources, 0, "abc", json_array_get(inputs, 2), cases[i].gpg_text);
        bool as_expected = cases[i].refusal ? err && strstr(err->message, cases[i].refusal) : !err;
        if (!as_expected || project_requires_signed(project, source) != cases[i].required)
            fail_msg("%s: %s", text, err ? err->message : "accepted");
    }
}

static void a_problem_names_its_source_among_several(void **state)
{
    (void)state;
    json_auto_t *project = test_json("{'spec': {" INTEGRITY(POLICY(ANY, "head")) "}}");
    json_auto_t *sources = test_json("[{'repoURL': 'https://a/b', 'name': 'web'}, {'repoURL': 'https://a/b'}]");
    json_auto_t *result = test_json("{'checks': [{'name': 'GIT/GPG', 'problems': ['unsigned']}]}");
    static const char *const messages[] = {"GIT/GPG: source web: unsigned", "GIT/GPG: source 2 of 2: unsigned"};
    for (size_t i = 0; i < COUNT(messages); i++) {
        AUTO(error_drop) Error *err = project_check_signed(project, sources, i, "abc", result, "");
        assert_string_equal(err ? err->message : "", messages[i]);
    }
}

static void a_result_names_each_key_once_and_ten_problems_at_most(void **state)
{
    (void)state;
    static const char commit[] = "0123456789012345678901234567890123456789";
    json_auto_t *keys = test_json("['0000000000000000000000004aee18f83afdeb23', 'no key']");
    IntegrityPolicy policy = {INTEGRITY_STRICT, keys};
    RevisionSignature signatures[20] = {
        {commit, "a", KEY, SIGNATURE_GOOD},
        {commit, "b", "1111111111111111", SIGNATURE_GOOD},
        {commit, "c", "1111111111111111", SIGNATURE_GOOD},
        {commit, "d", KEY, SIGNATURE_KEY_REVOKED},
    };
    for (size_t i = 4; i < COUNT(signatures); i++)
        signatures[i] = (RevisionSignature){commit, "e", "", SIGNATURE_ABSENT};
    json_auto_t *clean = integrity_result(&policy, signatures, 1);
    assert_ok(integrity_result_error(clean, ""));
    json_auto_t *result = integrity_result(&policy, signatures, COUNT(signatures));
    const json_t *problems = doc_get(json_array_get(doc_get(result, "checks"), 0), "problems");
    assert_int_equal(json_array_size(problems), 10);
    static const char *const expected[] = {"'b': signed with unallowed key", "'d': signed with revoked key",
                                           "'e': unsigned"};
    for (size_t i = 0; i < COUNT(expected); i++)
        assert_non_null(strstr(doc_str(json_array_get(problems, i), ""), expected[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_project_decides_which_sources_must_be_signed),
        cmocka_unit_test(a_problem_names_its_source_among_several),
        cmocka_unit_test(a_result_names_each_key_once_and_ten_problems_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
