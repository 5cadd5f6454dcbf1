#include "unit/check.h"

#include "base/redact.h"
#include "diff/refusal.h"

/* Messages as Helm 3.19, Kustomize 5.8 and Argo CD 3.4 word them. */
static void quotations_go_and_causes_stay(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"yaml: unknown anchor 'HIDE' referenced in File: s.yaml", "referenced in File: s.yaml"},
        {"yaml: invalid map key: []interface {}{\"HIDE\"}\n\nUse --debug", "\n\nUse --debug"},
        {"yaml: cannot decode !!str `HIDE as a !!HIDE\nHIDE` as a !!int", "as a !!int"},
        {"unsupported map key of type: %!s(<nil>), key: <nil>, value: \"HIDE\"", "unsupported map key"},
        {"invalid document separator: --- HIDE': must build at directory", "separator"},
        {"map[string]interface {}{\"a\":map[interface {}]interface {}{1:\"HIDE\"}}: json: unsupported type", "type"},
        {"missing metadata.name in object {{v1 Secret} {{ } map[] map[a:HIDE]}}': must build", "{{v1 Secret}"},
        {"literal sources [a=HIDE HIDE]: invalid literal source HIDE, expected key=value", "expected key=value"},
        {"env source files: [e]: line [72 HIDE] has invalid utf8 bytes : a=HIDE", "has invalid utf8"},
        {"with config: `\npatch: HIDE\n`: unable to parse SM or JSON patch from [patch: \"HIDE\"]", "unable to parse"},
        {"expected MappingNode but got ScalarNode: node contents:\nHIDE", "got ScalarNode"},
        {"accumulating resources from 'kind: Secret\ndata: HIDE\n': lstat", "accumulating"},
        {"s.yaml:1:16: range can't iterate over HIDE", "s.yaml:1:16"},
        {"function execution for \"HIDE {{ .a.b }}\": template: gotpl:1:21: nil pointer", "nil pointer"},
        {"- at '/p': 'HIDE' does not match pattern '^a'\n- at '/q': 'HIDE' is not valid email", "at '/q'"},
        {"Object 'Kind' is missing in '{\"data\":{\"a\":\"HIDE\"}}'", "'Kind' is missing"},
        {"a.jsonnet:1:4-12: expected token OPERATOR but got (STRING_DOUBLE, \"HIDE\")", "a.jsonnet:1:4-12"},
        {"accumulating resources from 'a.yaml': evalsymlink failure on 'a.yaml' : no such file\n", NULL},
        {"accumulation err='from 'base': 'base' must resolve to a file'", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *safe = redact_quoted_input(str_of(cases[i][0]));
        AUTO_FREE char *again = redact_quoted_input(str_of(safe));
        if (strstr(safe, "HIDE") || !strstr(safe, cases[i][1] ? cases[i][1] : cases[i][0]) || !text_is(safe, again))
            fail_msg("case %zu gave: %s, and then: %s", i, safe, again);
    }
}

static void only_the_servers_own_sentences_about_a_secret_are_passed_on(void **state)
{
    (void)state;
    static const struct {
        int code;
        const char *message, *expected; /* NULL: the message itself */
    } cases[] = {
        {404, "namespaces \"n\" not found"},
        {403, "secrets is forbidden: User \"u\" cannot create resource \"secrets\""},
        {409, "Operation cannot be fulfilled on secrets \"s\": the object has been modified; please apply"},
        {404, "admission webhook \"w\" denied the request: HIDE not found", "webhook \"w\" denied the request;"},
        {500, "Internal error occurred: failed calling webhook \"w\": HIDE", "webhook \"w\" could not be called"},
        {403,
         "secrets \"s\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: token is HIDE",
         "ValidatingAdmissionPolicy \"p\" denied the request, naming the key \"token\""},
        {400, "a proxy says that HIDE is forbidden: User \"u\"",
         "Secret \"s\" was refused: the server answered HTTP 400"},
    };
    json_auto_t *secret = test_json("{'apiVersion':'v1','kind':'Secret','metadata':{'name':'s'},'data':{'token':''}}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *status = json_pack("{ss}", "message", cases[i].message);
        AUTO_FREE char *reply = doc_dump(status);
        AUTO(error_drop) Error *err = error_new(ERR_INVALID, "%s", cases[i].message);
        err->code = cases[i].code;
        refusal_interpret(err, secret, str_of(reply), false);
        if (strstr(err->message, "HIDE") ||
            !strstr(err->message, cases[i].expected ? cases[i].expected : cases[i].message))
            fail_msg("case %zu gave: %s", i, err->message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotations_go_and_causes_stay),
        cmocka_unit_test(only_the_servers_own_sentences_about_a_secret_are_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
