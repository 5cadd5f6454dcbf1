/* Rules of Go's libraries that Argo CD's users rely on. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "io/proxy.h"
#include "model/cluster.h"
#include "model/repository.h"
#include "unit/check.h"

static void no_proxy_is_read_as_go_reads_it(void **state)
{
    (void)state;
    static const struct {
        const char *no_proxy, *url;
        bool is_direct;
    } cases[] = {
        {"", "https://a.example", false},
        {"x, *", "https://a.example", true},
        {"a.example", "https://A.Example/x", true},
        {"a.example", "https://user:pw@b.a.example", true},
        {"a.example", "https://ba.example", false},
        {".a.example", "https://a.example", false},
        {".a.example", "https://b.a.example", true},
        {"*.a.example", "https://a.example", false},
        {" *.A.example ", "https://c.b.a.example", true},
        {"a.example:443", "https://a.example", true},
        {"a.example:443", "http://a.example", false},
        {":443", "https://a.example", false},
        {"192.0.2.1", "https://192.0.2.1:6443", true},
        {"192.0.2.1:443", "https://192.0.2.1:6443", false},
        {"2.1", "https://192.0.2.1", false},
        {"192.0.2.128/25", "https://192.0.2.200", true},
        {"192.0.2.128/25", "https://192.0.2.100", false},
        {"192.0.2.1/33", "https://192.0.2.1", false},
        {"::/0", "https://192.0.2.1", false},
        {"2001:db8::/32", "https://[2001:db8::1]", true},
        {"2001:db8:0::1", "https://[2001:db8::1]", true},
        {"[2001:db8::1]:8443", "https://[2001:db8::1]:8443", true},
        {"[2001:db8::1]:8443", "https://[2001:db8::1]", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *proxy = proxy_for_url(cases[i].url, "http://proxy:3128", cases[i].no_proxy);
        if (text_empty(proxy) != cases[i].is_direct)
            fail_msg("%s with NO_PROXY=%s: '%s'", cases[i].url, cases[i].no_proxy, proxy);
    }
}

static void the_environment_names_the_proxy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"http://a.example", "http://upper:80/"},
        {"https://a.example", "socks5h://lower:1080"},
        {"https://skipped.example", ""},
        {"https://localhost:8080", ""},
        {"http://127.1.2.3", ""},
        {"http://[::1]", ""},
    };
    static const char *const variables[][2] = {{"HTTP_PROXY", "upper"},
                                               {"http_proxy", "lower"},
                                               {"HTTPS_PROXY", ""},
                                               {"https_proxy", "socks5://lower:1080"},
                                               {"NO_PROXY", "skipped.example"},
                                               {"no_proxy", "*"}};
    for (size_t i = 0; i < COUNT(variables); i++)
        setenv(variables[i][0], variables[i][1], 1);
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *proxy = proxy_for_url(cases[i][0], NULL, NULL);
        assert_string_equal(proxy, cases[i][1]);
    }
}

static void a_setting_may_count_days(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {{"1d", 24 * HOUR_MS}, {"0d", 0},    {"1h30m", 90 * MINUTE_MS}, {"d", -1}, {"-1d", -1},
                 {"1.5d", -1},         {"1d2h", -1}, {"9999999999999999d", -1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t ms = -1;
        if (duration_parse_setting(str_of(cases[i].text), &ms) != (cases[i].ms >= 0) || ms != cases[i].ms)
            fail_msg("'%s' gave %lld", cases[i].text, (long long)ms);
    }
}

static void set_data(json_t *secret, const char *key, const char *text)
{
    AUTO(buf_drop) Buf encoded = {0};
    base64_encode(&encoded, str_of(text));
    doc_set_str(doc_ensure(secret, "data"), key, buf_text(&encoded));
}

static void keys_of_a_cluster_match_in_any_case(void **state)
{
    (void)state;
    json_auto_t *secret = json_object();
    json_auto_t *cluster = NULL;
    set_data(secret, "server", "https://a.example");
    set_data(secret, "config",
             "{\"bearerToken\": \"first\", \"BEARERTOKEN\": \"last\", \"TLSClientConfig\": {\"CAData\": \"eA==\"},"
             " \"AWSAuthConfig\": {\"roleArn\": \"r\"}, \"execproviderconfig\": {\"ENV\": {\"Command\": \"kept\"}}}");
    assert_ok(cluster_from_secret(secret, &cluster));
    assert_json(doc_get(cluster, "config"),
                "{'bearerToken': 'last', 'tlsClientConfig': {'caData': 'eA=='}, 'awsAuthConfig': {'roleARN': 'r'},"
                " 'execProviderConfig': {'env': {'Command': 'kept'}}}");
}

static void a_template_spells_a_service_principal_in_its_own_way(void **state)
{
    (void)state;
    json_auto_t *secrets = test_json("[{'metadata': {'labels': {'argocd.argoproj.io/secret-type': 'repo-creds'}}}]");
    json_auto_t *repository = NULL;
    static const char *const data[][2] = {{"url", "https://a.example/"},
                                          {"azureServicePrincipalClientID", "c"},
                                          {"azureServicePrincipalTenantID", "t"},
                                          {"azureServicePrincipalClientSecret", "s"}};
    for (size_t i = 0; i < COUNT(data); i++)
        set_data(json_array_get(secrets, 0), data[i][0], data[i][1]);
    assert_ok(repository_lookup(secrets, "https://a.example/x", "", &repository));
    assert_json(repository,
                "{'repo': 'https://a.example/x', 'inheritedCreds': true, 'azureServicePrincipalClientId': 'c',"
                " 'azureServicePrincipalTenantId': 't', 'azureServicePrincipalClientSecret': 's'}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_proxy_is_read_as_go_reads_it),
        cmocka_unit_test(the_environment_names_the_proxy),
        cmocka_unit_test(a_setting_may_count_days),
        cmocka_unit_test(keys_of_a_cluster_match_in_any_case),
        cmocka_unit_test(a_template_spells_a_service_principal_in_its_own_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
