#include "model/quantity.h"

#include "base/hash.h"
#include "unit/check.h"

static Quantity parsed(const char *text)
{
    Quantity quantity;
    if (!quantity_parse(str_of(text), &quantity))
        fail_msg("'%s' was refused", text);
    return quantity;
}

static void canonical_form_is_the_api_servers(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"0", "0"},
        {"-0Gi", "0"},
        {"1000m", "1"},
        {"0.5", "500m"},
        {".5", "500m"},
        {"2.", "2"},
        {"1.5", "1500m"},
        {"0.5Gi", "512Mi"},
        {"1024Mi", "1Gi"},
        {"1.5Ki", "1536"},
        {"0.5Ki", "512"},
        {"0.1Gi", "107374182400m"},
        {"1024", "1024"},
        {"1000000", "1M"},
        {"1e9", "1e9"},
        {"12E7", "120e6"},
        {"1e-2", "10e-3"},
        {"10e-1", "1"},
        {"1E", "1E"},
        {"+1.50G", "1500M"},
        {"-250m", "-250m"},
        {"0.1n", "1n"},
        {"-1e-99", "-1e-9"},
        {"007", "7"},
        {"8Ei", "9223372036854775807"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(quantity_canonical(parsed(cases[i][0])).text, cases[i][1]);
}

static void malformed_text_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"",      "-",  ".",     "Mi",  "1K",  "100MB", "1 Gi", " 1",
                                        "1.2.3", "1e", "1e1.5", "1,5", "--1", "0x10",  "1e28", "1e99999999999"};
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (quantity_parse(str_of(cases[i]), &(Quantity){0}))
            fail_msg("'%s' was accepted", cases[i]);
    }
}

static void values_compare_and_round_away_from_zero(void **state)
{
    (void)state;
    assert_int_equal(quantity_compare(parsed("128974848"), parsed("123Mi")), 0);
    assert_true(quantity_compare(parsed("1G"), parsed("1Gi")) < 0);
    assert_int_equal(quantity_units(parsed("100m")), 1);
    assert_true(quantity_units(parsed("-1.1")) == -2);
    assert_int_equal(quantity_millis(parsed("0.0001")), 1);
    assert_true(quantity_millis(parsed("1e20")) == INT64_MAX);
    assert_string_equal(quantity_canonical(quantity_of_bytes(2000000000)).text, "2G");
    assert_string_equal(quantity_canonical(quantity_of_bytes(100 * MIB)).text, "100Mi");
}

static void canonical_text_keeps_the_value(void **state)
{
    (void)state;
    static const char *const suffixes[] = {"", "n", "u", "m", "k", "M", "G", "P", "Ki", "Mi", "Gi", "Ti", "e4", "E-7"};
    Rng rng = {1};
    for (int round = 0; round < 20000; round++) {
        int whole = (int)rng_below(&rng, 5000), part = (int)rng_below(&rng, 1000);
        AUTO_FREE char *text = text_printf("%d.%d%s", whole, part, suffixes[rng_below(&rng, COUNT(suffixes))]);
        QuantityText canonical = quantity_canonical(parsed(text));
        if (quantity_compare(parsed(canonical.text), parsed(text)) != 0)
            fail_msg("%s became %s", text, canonical.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(canonical_form_is_the_api_servers),
        cmocka_unit_test(malformed_text_is_refused),
        cmocka_unit_test(values_compare_and_round_away_from_zero),
        cmocka_unit_test(canonical_text_keeps_the_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
