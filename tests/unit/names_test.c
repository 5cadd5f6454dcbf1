#include "base/names.h"

#include <stdlib.h>

#include "base/map.h"
#include "unit/check.h"

/* Few names, so that the table often passes through empty, one item and its first buckets. */
static void names_agree_with_a_map(void **state)
{
    (void)state;
    for (unsigned range = 2, seed = 1; range <= 200; range *= 3) {
        Names names = {0};
        Map expected = {0};
        for (int step = 0; step < 4000; step++) {
            AUTO_FREE char *name = text_printf("n%u", (unsigned)rand_r(&seed) % range);
            char *held = map_get(&expected, name);
            assert_ptr_equal(names_find(&names, name), held);
            if (held) {
                names_remove(&names, held);
                free(map_remove(&expected, name));
            } else {
                map_put(&expected, name, name);
                names_add(&names, name);
                names_add(&names, MOVE(name));
            }
            size_t visited = 0;
            const char *item;
            for (size_t at = 0; (item = set_next(&names.set, &at)); visited++)
                assert_ptr_equal(map_get(&expected, item), item);
            assert_int_equal(visited, map_count(&expected));
            assert_int_equal(names.set.count, visited);
        }
        set_drop(&names.set);
        map_clear(&expected, free);
    }
}

static void a_shared_text_lasts_until_its_last_holder_lets_go(void **state)
{
    (void)state;
    const char *first = NULL, *second = NULL;
    shared_text_set(&first, "main");
    shared_text_set(&second, "main");
    assert_ptr_equal(first, second);
    shared_text_set(&first, "other");
    shared_text_set(&second, second);
    assert_string_equal(first, "other");
    assert_string_equal(second, "main");
    shared_text_set(&first, NULL);
    shared_text_set(&second, NULL);
    assert_null(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_agree_with_a_map),
        cmocka_unit_test(a_shared_text_lasts_until_its_last_holder_lets_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
