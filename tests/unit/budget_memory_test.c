#include "base/fs.h"
#include "budget/budget.h"
#include "budget/parse_cost.h"
#include "budget/peak_file.h"
#include "unit/check.h"

#define M(count) ((int64_t)(count) << 20)

static const FirstGuess guess = {M(100), M(900)};

static int64_t likely(const Peaks *peaks, const char *instance, const char *family)
{
    PeakKey key = peak_key(instance, family);
    return peaks_estimate(peaks, &key, guess, M(1000)).likely >> 20;
}

static void record(Peaks *peaks, const char *instance, const char *family, int64_t mebibytes)
{
    PeakKey key = peak_key(instance, family);
    peaks_record(peaks, &key, M(mebibytes));
}

static void estimates_follow_earlier_peaks(void **state)
{
    (void)state;
    AUTO(peaks_drop) Peaks peaks = {0};
    assert_int_equal(likely(&peaks, "a", "f"), 900);
    record(&peaks, "a", "f", 1);
    assert_int_equal(likely(&peaks, "a", "f"), 16);
    assert_int_equal(likely(&peaks, "new", "f"), 100);
    record(&peaks, "b", "f", 400);
    assert_int_equal(likely(&peaks, "a", "f"), 16);
    assert_int_equal(likely(&peaks, "new", "f"), 500);
    record(&peaks, "b", "f", 0);
    assert_int_equal(likely(&peaks, "b", "f"), 250);
    record(&peaks, "c", "g", 990);
    assert_int_equal(likely(&peaks, "c", "g"), 1000);
    assert_int_equal(budget_after_headroom(10 * GIB), 9 * GIB);
    assert_int_equal(budget_after_headroom(M(300)), M(236));
}

static void growth_of_one_warns_its_family_until_another_stays_small(void **state)
{
    (void)state;
    AUTO(peaks_drop) Peaks peaks = {0};
    for (const char *name = "abc"; *name; name++)
        record(&peaks, name, "f", 20);
    record(&peaks, "stranger", "g", 20);
    record(&peaks, "abc", "f", 200);
    assert_int_equal(likely(&peaks, "bc", "f"), 250);
    assert_int_equal(likely(&peaks, "stranger", "g"), 25);
    record(&peaks, "bc", "f", 20);
    assert_int_equal(likely(&peaks, "c", "f"), 25);
    assert_int_equal(likely(&peaks, "abc", "f"), 250);
}

static void a_successor_knows_the_peaks_and_suspects_what_never_ended(void **state)
{
    (void)state;
    AUTO(temp_dir_drop) char *dir = NULL;
    assert_ok(temp_dir_new(NULL, "peaks-", &dir));
    AUTO_FREE char *path = path_join(dir, "peaks");
    assert_ok(fs_write(path, STR("peak torn\n\xff\xff\nstart 0123456789abcdef 0123456789abcdef cut sho"), 0600));
    PeakKey done = peak_key("done", "f"), killed = peak_key("killed", "f");
    for (int start = 0; start < 3; start++) {
        AUTO(peaks_drop) Peaks peaks = {0};
        AUTO(strlist_drop) StrList suspects = {0};
        AUTO(peak_file_drop) PeakFile *file = peak_file_open(path, &peaks, &suspects);
        assert_int_equal(suspects.len, start == 1);
        if (start > 0) {
            assert_true(start == 2 || text_is(suspects.items[0], "the shop"));
            assert_int_equal(likely(&peaks, "done", "f"), 50);
            assert_int_equal(likely(&peaks, "killed", "f"), 1000);
            continue;
        }
        peak_file_started(file, &killed, "the shop\nand more");
        /* Enough for the file to be rewritten on the way. */
        for (int run = 0; run < 11000; run++) {
            peak_file_started(file, &done, "done");
            peaks_record(&peaks, &done, M(40));
            peak_file_ended(file, &done);
        }
        AUTO(peaks_drop) Peaks neighbours = {0};
        AUTO(peak_file_drop) PeakFile *neighbour = peak_file_open(path, &neighbours, &suspects);
        assert_true(neighbour && suspects.len == 0);
    }
}

static void the_youngest_that_does_not_fit_gives_way(void **state)
{
    (void)state;
    static const struct {
        TriageEntry entries[3];
        const char *fates; /* goes on, gives way, too large */
        int64_t margin;
    } cases[] = {
        {{{M(50), true}, {M(30), true}, {M(20), true}}, "..."},
        {{{M(50), true}, {M(30), true}, {M(21), true}}, "..w"},
        {{{M(60), true}, {M(60), true}, {M(5), true}}, ".w."},
        {{{M(50), true}, {M(30), true}, {M(5), true}}, ".w.", M(25)},
        {{{M(99), true}, {M(1), true}, {0, true}}, ".w.", M(25)},
        {{{M(101), true}, {M(60), true}, {M(30), true}}, "L.."},
        {{{M(60), true}, {M(1), true}, {M(60), false}}, "w.."},
        {{{M(100), true}, {M(1), true}, {M(1), true, true}}, ".w."},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        TriageEntry entries[3];
        memcpy(entries, cases[i].entries, sizeof entries);
        assert_true(triage(entries, COUNT(entries), M(100), cases[i].margin) <= M(100));
        for (size_t e = 0; e < COUNT(entries); e++) {
            if (".wL"[entries[e].fate] != cases[i].fates[e])
                fail_msg("case %zu: entry %zu has the fate %d", i, e, entries[e].fate);
        }
    }
}

static void parsing_costs_what_its_largest_document_does(void **state)
{
    (void)state;
    AUTO(buf_drop) Buf one = {0}, many = {0};
    for (int i = 0; i < 1000; i++) {
        buf_add(&one, "a: 1\nb: 2\n");
        buf_add(&many, "a: 1\n---\n");
    }
    int64_t of_one = 0, of_many = 0;
    assert_ok(parse_cost(buf_view(&one), &of_one));
    assert_ok(parse_cost(buf_view(&many), &of_many));
    assert_true(largest_document_cost(STR("a: &a [1, 1]\nb: &b [*a, *a, *a, *a]\nc: [*b, *b, *b, *b]")) > 42 * 1024);
    assert_true(largest_document_cost(STR("schedule: '* * * * *'\nverbs: ['*']\nhost: '*.a'")) < 2048);
    assert_true(of_one > 2000 * 160);
    assert_true(of_many > 2 * (int64_t)many.len && of_many < 4 * (int64_t)many.len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(estimates_follow_earlier_peaks),
        cmocka_unit_test(growth_of_one_warns_its_family_until_another_stays_small),
        cmocka_unit_test(a_successor_knows_the_peaks_and_suspects_what_never_ended),
        cmocka_unit_test(the_youngest_that_does_not_fit_gives_way),
        cmocka_unit_test(parsing_costs_what_its_largest_document_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
