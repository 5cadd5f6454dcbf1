#include "live/node.h"

#include "unit/check.h"

#define GATEWAY_API "'apiVersion':'gateway.networking.k8s.io/v1','metadata':{'namespace':'n'},"

static void gateways_and_routes_have_links_and_targets(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{" GATEWAY_API "'kind':'Gateway','status':{'addresses':[{'value':'::1'},{'type':'Hostname','value':'lb'}]},"
         "'spec':{'listeners':[{'protocol':'HTTPS','port':443,'hostname':'a'},{'protocol':'HTTP','port':8080}]}}",
         "{'ingress':[{'ip':'::1'},{'hostname':'lb'}],'externalURLs':['https://a','http://[::1]:8080','http://"
         "lb:8080']}"},
        {"{" GATEWAY_API "'kind':'GRPCRoute','spec':{'parentRefs':[{'name':'g','namespace':'edge'}],"
         "'rules':[{'backendRefs':[{'name':'s'},{'name':'s','port':2}]}]}}",
         "{'targetRefs':[{'group':'gateway.networking.k8s.io','kind':'Gateway','namespace':'edge','name':'g'},"
         "{'kind':'Service','namespace':'n','name':'s'}]}"},
    };
    AUTO(settings_drop) Settings *settings = settings_default();
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *object = test_json(cases[i][0]);
        AUTO_FREE char *text = doc_dump(object);
        json_auto_t *node = node_describe(settings, str_of(text));
        assert_json(doc_get(node, "networkingInfo"), cases[i][1]);
    }
}

TASK_TEST(a_script_that_is_too_heavy_for_a_callback_runs_when_the_node_is_finished)
{
    json_auto_t *data = json_pack("{ss}", "resource.customizations.health.Thing",
                                  "local t = {} for i = 1, 3e5 do t[i] = i end return {status = 'Degraded'}");
    AUTO(settings_drop) Settings *settings = NULL;
    assert_ok(settings_parse(data, &settings));
    json_auto_t *node = node_describe(settings, STR("{\"apiVersion\":\"v1\",\"kind\":\"Thing\"}"));
    assert_null(doc_get(node, "health"));
    node_finish(node, settings);
    assert_json(node, "{'health':{'status':'Degraded'}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gateways_and_routes_have_links_and_targets),
        cmocka_unit_test(a_script_that_is_too_heavy_for_a_callback_runs_when_the_node_is_finished),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
