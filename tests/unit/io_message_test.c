#include "cmp.pb-c.h"
#include "io/message.h"
#include "repo.pb-c.h"
#include "unit/check.h"

static void values_survive_a_round_trip(void **state)
{
    (void)state;
    static const struct {
        const ProtobufCMessageDescriptor *type;
        const char *json;
    } cases[] = {
        {&crd__source__descriptor, "{'repoURL':'u','directory':{}}"},
        {&crd__source__descriptor, "{'helm':{'valuesObject':{'a':[1,null,'<'],'b':{}},'skipCrds':true}}"},
        {&crd__source__descriptor, "{'kustomize':{'replicas':[{'name':'a','count':0},{'name':'b','count':'3'}]}}"},
        {&crd__source__descriptor, "{'kustomize':{'commonLabels':{'a':'','':'b'},'images':['','x']}}"},
        {&crd__source__descriptor,
         "{'kustomize':{'patches':[{'target':{'kind':'K','name':'n','labelSelector':'a'},'options':{'x':false}}]}}"},
        {&crd__source__descriptor, "{'plugin':{'parameters':[{'name':'a','string':''},{'name':'b','array':[]},"
                                   "{'name':'c','map':{}},{'name':'d'},{'array':['x'],'map':{'k':'v'}}]}}"},
        {&crd__repository__descriptor, "{'githubAppID':-9007199254740993,'password':'p\xc3\xa4ss'}"},
        {&repo__commit__descriptor, "{'date':'2024-02-29T12:00:01Z'}"},
        {&repo__manifest_request__descriptor, "{'refSources':{'$v':{'repo':{'repo':'u'}}},'helmOptions':{}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *value = test_json(cases[i].json), *back = NULL;
        AUTO(buf_drop) Buf bytes = {0};
        message_encode(cases[i].type, value, &bytes);
        assert_ok(message_decode(cases[i].type, buf_view(&bytes), &back));
        assert_json(back, cases[i].json);
    }
}

static void bytes_from_go_decode(void **state)
{
    (void)state;
    static const struct {
        Str bytes;
        const char *json;
    } cases[] = {
        {STR(""), "{}"},
        {STR("\x0a\x01u\x12\x00\x22\x00"), "{'repoURL':'u'}"},               /* Go writes empty fields too */
        {STR("\x5a\x00\xf8\x07\x01"), "{'plugin':{}}"},                      /* and field 127 is unknown */
        {STR("\x3a\x02\x52\x00"), "{'helm':{}}"},                            /* valuesObject without JSON */
        {STR("\x42\x02\x22\x00"), "{'kustomize':{'commonLabels':{'':''}}}"}, /* an empty map entry */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *value = NULL;
        assert_ok(message_decode(&crd__source__descriptor, cases[i].bytes, &value));
        assert_json(value, cases[i].json);
    }
}

static void bad_bytes_are_refused(void **state)
{
    (void)state;
    static const struct {
        Str bytes;
        const char *message;
    } cases[] = {
        {STR("\x0a\x05u"), "malformed"},
        {STR("\xff\xff\xff\xff\xff\xff"), "malformed"},
        {STR("\x0a\x03u\0v"), "field repoURL holds a NUL"},
        {STR("\x3a\x05\x52\x03\x0a\x01{"), "embedded JSON"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_t *value = NULL;
        assert_error(message_decode(&crd__source__descriptor, cases[i].bytes, &value), ERR_INVALID, cases[i].message);
    }
}

static void a_small_message_cannot_stand_for_a_huge_one(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf bytes = {0};
    for (int i = 0; i < 400000; i++)
        buf_append(&bytes, STR("\x5a\x00")); /* an empty Repository in repos */
    json_t *value = NULL;
    assert_error(message_decode(&repo__manifest_request__descriptor, buf_view(&bytes), &value), ERR_TOO_LARGE,
                 "too many values");
}

static void bytes_fields_hold_anything(void **state)
{
    (void)state;
    json_auto_t *value = json_pack("{s:o}", "chunk", json_stringn_nocheck("\0\xff\0", 3)), *back = NULL;
    AUTO(buf_drop) Buf bytes = {0};
    message_encode(&common__chunk__descriptor, value, &bytes);
    assert_true(str_eq(buf_view(&bytes), STR("\x0a\x03\0\xff\0")));
    assert_ok(message_decode(&common__chunk__descriptor, buf_view(&bytes), &back));
    assert_true(json_equal(value, back));
}

static void a_request_with_an_unknown_field_that_is_set_is_refused(void **state)
{
    (void)state;
    static const struct {
        Str bytes;
        const char *refusal;
    } cases[] = {
        {STR("\xf8\x07\x01"), "field 127 of ResolveRequest is set"},
        {STR("\xfa\x07\x01x"), "field 127"},
        {STR("\xfd\x07\0\0\0\x01"), "field 127"},
        {STR("\xfa\x07\x04\x0a\x02\x08\x01"), "field 127"},
        {STR("\x0a\x03\xf8\x07\x01"), "field 127 of Repository"},
        {STR("\x12\x07\x12\x05\x0a\x03\xf8\x07\x01"), "field 127 of Source"},
        {STR("\xc0\xb8\x02\x01"), "field 5000"},
        {STR("\xf8\x07\x00\xfa\x07\x00\xfd\x07\0\0\0\0")}, /* as Go writes what is not set */
        {STR("\xfa\x07\x04\x0a\x00\x10\x00")},             /* a message of such fields */
        {STR("\x0a\x05\x2a\x03\x0a\x01x")},                /* a Repository's connectionState */
        {STR("\x12\x03\x1a\x01x")},                        /* an Application's status */
        {STR("\xd0\x41\x01")},                             /* 1050, a hint of a newer Flotilla */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *value = NULL;
        Error *err = message_decode_request(&repo__resolve_request__descriptor, cases[i].bytes, &value);
        if (cases[i].refusal) {
            assert_error(err, ERR_INVALID, cases[i].refusal);
            continue;
        }
        assert_ok(err);
        json_auto_t *nothing = json_object();
        assert_true(doc_equal_ignoring_empty(value, nothing));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_survive_a_round_trip),
        cmocka_unit_test(bytes_from_go_decode),
        cmocka_unit_test(bad_bytes_are_refused),
        cmocka_unit_test(a_small_message_cannot_stand_for_a_huge_one),
        cmocka_unit_test(bytes_fields_hold_anything),
        cmocka_unit_test(a_request_with_an_unknown_field_that_is_set_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
