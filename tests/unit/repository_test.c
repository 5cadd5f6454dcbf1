#include "model/repository.h"

#include "model/signature.h"
#include "repo/url.h"
#include "unit/check.h"

static void add_secret(json_t *secrets, const char *type, const char *fields)
{
    json_auto_t *plain = test_json(fields);
    json_t *data = json_object(), *value;
    const char *key;
    json_object_foreach(plain, key, value) {
        AUTO(buf_drop) Buf encoded = {0};
        base64_encode(&encoded, str_of(json_string_value(value)));
        json_object_set_new(data, key, json_string(buf_text(&encoded)));
    }
    json_array_append_new(secrets, json_pack("{s:{s:s,s:{s:s}},s:o}", "metadata", "name", "s", "labels",
                                             "argocd.argoproj.io/secret-type", type, "data", data));
}

static json_t *sample_secrets(void)
{
    json_t *secrets = json_array();
    add_secret(secrets, "repository", "{'url':'https://h/a.git','password':'any','depth':'1','enableLfs':'T'}");
    add_secret(secrets, "repository", "{'url':'https://h/a','password':'mine','project':'p'}");
    add_secret(secrets, "repository", "{'url':'https://h/b','password':'theirs','project':'q'}");
    add_secret(secrets, "repository", "{'url':'https://h/bad','insecure':'true\\n','type':'helm','name':'bad'}");
    add_secret(secrets, "repository", "{'url':'https://t/x/charts','type':'helm','name':'c','enableOCI':'true'}");
    add_secret(secrets, "repository", "{'url':'https://h/nameless','type':'helm'}");
    add_secret(secrets, "repository", "{'url':'https://t/own','username':'me'}");
    add_secret(secrets, "repository-write", "{'url':'https://h/w','password':'push'}");
    add_secret(secrets, "repo-creds", "{'url':'https://t/x','password':'near','insecure':'true'}");
    add_secret(secrets, "repo-creds", "{'url':'https://t','password':'far','type':'Helm'}");
    add_secret(secrets, "repo-creds", "{'url':'','password':'everywhere'}");
    return secrets;
}

static void lookup_respects_projects_and_templates(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"HTTPS://H/a", "default", "{'repo':'https://h/a.git','password':'any','depth':1,'enableLfs':true}"},
        {"https://h/a.git", "p", "{'repo':'https://h/a','password':'mine','project':'p'}"},
        {"https://h/b", "p", "{'repo':'https://h/b'}"},
        {"https://h/b", "", "{'repo':'https://h/b'}"},
        {"https://h/a/", "p", "{'repo':'https://h/a/'}"},
        {"https://h/w", "p", "{'repo':'https://h/w'}"},
        {"https://t/x/y", "p", "{'repo':'https://t/x/y','password':'near','inheritedCreds':true}"},
        {"https://t/own", "p", "{'repo':'https://t/own','username':'me'}"},
        {"https://t/z", "p", "{'repo':'https://t/z','password':'far','type':'Helm','inheritedCreds':true}"},
    };
    json_auto_t *secrets = sample_secrets();
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *found = NULL;
        assert_ok(repository_lookup(secrets, cases[i][0], cases[i][1], &found));
        assert_json(found, cases[i][2]);
    }
    json_t *unset = NULL;
    assert_error(repository_lookup(secrets, "https://h/bad", "p", &unset), ERR_INVALID, "Secret s: insecure must be");
}

static void lists_hold_one_type(void **state)
{
    (void)state;
    json_auto_t *secrets = sample_secrets();
    json_auto_t *helm = repository_list(secrets, "helm");
    json_auto_t *templates = repository_list_templates(secrets, "helm");
    AUTO(strlist_drop) StrList scoped = repository_project_urls(secrets, "q");
    assert_json(helm,
                "[{'repo':'https://t/x/charts','type':'helm','name':'c','password':'near','inheritedCreds':true}]");
    assert_json(templates, "[{'url':'https://t','password':'far','type':'Helm'}]");
    assert_int_equal(scoped.len, 1);
    assert_string_equal(scoped.items[0], "https://h/b");
}

static void identity_follows_credentials_alone(void **state)
{
    (void)state;
    static const struct {
        const char *other;
        bool same;
    } cases[] = {
        {"{'repo':'https://h/a','password':'x','name':'n','project':'p','insecure':false,'username':''}", true},
        {"{'repo':'https://h/a','password':'y'}", false},
        {"{'repo':'https://h/a','bearerToken':'x'}", false},
        {"{'repo':'https://h/A','password':'x'}", false},
        {"{'repo':'https://h/a','password':'x','insecure':true}", false},
        {"{'repo':'https://h/a','password':'x','proxy':'http://p'}", false},
    };
    json_auto_t *base = test_json("{'repo':'https://h/a','password':'x'}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *other = test_json(cases[i].other);
        if (text_is(repository_identity(base).hex, repository_identity(other).hex) != cases[i].same)
            fail_msg("%s", cases[i].other);
    }
}

static void urls_are_normalised_and_shown_without_secrets(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"https://Host/Org/Repo.git", "https://host/org/repo", "https://Host/Org/Repo.git"},
        {"https://host:443/r.git/", "https://host:443/r.git/", "https://host:443/r.git/"},
        {"git@host:org/r.git", "git@host/org/r", "git@host:org/r.git"},
        {"ssh://git:pw@host:22/r", "git:pw@host:22/r", "ssh://git@host:22/r"},
        {"https://token@host/r", "https://token@host/r", "https://host/r"},
        {"https://u:p@ss@host/r@1", "https://u:p@ss@host/r@1", "https://host/r@1"},
        {"https://u:p/w@host/r", "", "https://host/r"},
        {"https://host/a b/é", "https://host/a%20b/%C3%A9", "https://host/a b/é"},
        {"https://*.host/**", "https://*.host/**", "https://*.host/**"},
        {"https://host/%zz", "", "https://host/%zz"},
        {"127.0.0.1:5000/charts", "", "127.0.0.1:5000/charts"},
        {"", "", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *normal = repository_normalize_url(cases[i][0]);
        AUTO_FREE char *shown = repository_display_url(cases[i][0]);
        assert_string_equal(normal, cases[i][1]);
        assert_string_equal(shown, cases[i][2]);
    }
    assert_true(repository_same_url(" git@host:r.git\n", "ssh://git@host/r"));
    assert_false(repository_same_url("1.1:1/a", "1.1:1/b"));
}

static void urls_cannot_act_as_options_or_commands(void **state)
{
    (void)state;
    static const char *const refused[] = {"",
                                          "--upload-pack=x",
                                          "ext::sh -c x",
                                          "ssh://-oProxyCommand=x/r",
                                          "-o@host:r",
                                          "host:-r",
                                          "ssh://h$(x)/r",
                                          "ssh://a%60x%60@h/r",
                                          "https://h/\nr",
                                          "https://h:x/r",
                                          "relative/path",
                                          "x::https://h/r"};
    for (size_t i = 0; i < COUNT(refused); i++) {
        AUTO(url_drop) Url url = {0};
        if (!error_discard(url_parse(refused[i], &url)))
            fail_msg("accepted %s", refused[i]);
    }
    AUTO(url_drop) Url url = {0};
    assert_ok(url_parse(" HTTPS://me:p%40ss@[::1]:8443/charts/?sig=1\n", &url));
    assert_string_equal(url.password, "p@ss");
    assert_string_equal(url.bare, "https://[::1]:8443/charts/?sig=1");
    AUTO_FREE char *near = url_resolve(&url, "../a.tgz");
    assert_string_equal(near, "https://[::1]:8443/a.tgz?sig=1");
}

#define MADE "gpg: Signature made Mon Jan  5 10:00:00 2026 UTC\ngpg:                using RSA key "
#define FINGERPRINT "111111111111111111111111AAAABBBBCCCCDDDD\n"

static void only_a_good_signature_by_a_listed_key_passes(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {MADE FINGERPRINT "gpg:                issuer \"a@b\"\ngpg: Good signature from \"A <a@b>\" [ultimate]", NULL,
         "Good signature from RSA key AAAABBBBCCCCDDDD"},
        {MADE "0000000000000000\ngpg: Good signature from \"A\" [unknown]", "not allowed in AppProject",
         "Good signature from RSA key 0000000000000000"},
        {MADE FINGERPRINT "gpg: BAD signature from \"Good signature\" [ultimate]", "Could not verify",
         "Bad signature from RSA key AAAABBBBCCCCDDDD"},
        {MADE FINGERPRINT "gpg: Can't check signature: No public key", "No public key",
         "Invalid signature from RSA key AAAABBBBCCCCDDDD"},
        {MADE FINGERPRINT, "Could not verify", "UNKNOWN signature: gpg reported no complete verification"},
        {MADE "AAAA\ngpg: Good signature from \"A\" [full]", "Could not verify", "UNKNOWN signature: gpg named no key"},
        {"", "is not signed", "Revision is not signed."},
    };
    json_auto_t *keys = test_json("[{'keyID':''},{'keyID':'aaaabbbbccccdddd'}]");
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *description = signature_describe(cases[i][0]);
        assert_string_equal(description, cases[i][2]);
        if (cases[i][1])
            assert_error(signature_check(cases[i][0], keys, "r"), ERR_DENIED, cases[i][1]);
        else
            assert_ok(signature_check(cases[i][0], keys, "r"));
    }
}

static void spellings_of_one_repository_have_one_address(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"https://GitHub.com/Org/Repo.git", "github.com/org/repo"},
        {"https://user:word@github.com:443/org/repo/", "github.com/org/repo"},
        {"git@github.com:org/repo.git", "github.com/org/repo"},
        {"ssh://git@ssh.github.com:443/org/repo", "github.com/org/repo"},
        {"ssh://git@altssh.gitlab.com:443/a/b/c.git", "gitlab.com/a/b/c"},
        {"https://org@dev.azure.com/org/project/_git/repo", "dev.azure.com/org/project/repo"},
        {"git@ssh.dev.azure.com:v3/org/project/repo", "dev.azure.com/org/project/repo"},
        {"https://git.test/v3/repo", "git.test/v3/repo"},
        {" not a url ", "not a url"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *address = url_address(cases[i][0]);
        assert_string_equal(address, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookup_respects_projects_and_templates),
        cmocka_unit_test(lists_hold_one_type),
        cmocka_unit_test(identity_follows_credentials_alone),
        cmocka_unit_test(urls_are_normalised_and_shown_without_secrets),
        cmocka_unit_test(urls_cannot_act_as_options_or_commands),
        cmocka_unit_test(spellings_of_one_repository_have_one_address),
        cmocka_unit_test(only_a_good_signature_by_a_listed_key_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
