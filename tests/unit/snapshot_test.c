#include "repo/snapshot.h"

#include <unistd.h>

#include "base/fs.h"
#include "unit/check.h"

typedef struct {
    char *dir;
    Snapshot *snapshot;
} Tree;

static void tree_drop(Tree *tree)
{
    snapshot_drop(&tree->snapshot);
    temp_dir_drop(&tree->dir);
}

/* "a/b" is a file that holds its own name, and "l>t" is a link. */
static Tree tree_of(const char *layout)
{
    Tree tree = {0};
    assert_ok(temp_dir_new(NULL, "snapshot-test", &tree.dir));
    Str rest = str_of(layout), name, target;
    for (Str item; str_next(&rest, ' ', &item);) {
        bool is_link = str_cut(item, '>', &name, &target);
        AUTO_FREE char *path = text_printf("%s/" STR_FMT, tree.dir, STR_ARG(name));
        AUTO_FREE char *parent = path_dir(path);
        AUTO_FREE char *text = str_dup(target);
        assert_ok(fs_make_dirs(parent, 0755));
        if (is_link)
            assert_int_equal(symlink(text, path), 0);
        else
            assert_ok(fs_write(path, name, 0644));
    }
    assert_ok(snapshot_of_directory(tree.dir, &tree.snapshot));
    return tree;
}

static void assert_paths(const StrList *paths, const char *expected)
{
    AUTO_FREE char *joined = strlist_join(paths, " ");
    assert_string_equal(joined, expected);
}

static void paths_resolve_as_the_kernel_would(void **state)
{
    (void)state;
    AUTO(tree_drop) Tree tree = tree_of("a/b/f a/g d>a/b loop>loop gone>nothing out>../x .git/config");
    AUTO(buf_drop) Buf text = {0};
    assert_ok(snapshot_read(tree.snapshot, "./d/../g", KIB, &text));
    assert_string_equal(buf_text(&text), "a/g");
    assert_error(snapshot_read(tree.snapshot, "d/f", 2, &text), ERR_TOO_LARGE, "larger than 2 bytes");
    assert_error(snapshot_read(tree.snapshot, "gone", KIB, &text), ERR_NOT_FOUND, "gone: no such file");
    assert_error(snapshot_read(tree.snapshot, "a/g/../g", KIB, &text), ERR_NOT_FOUND, "no such file");
    assert_error(snapshot_read(tree.snapshot, ".git/config", KIB, &text), ERR_NOT_FOUND, "no such file");
    assert_error(snapshot_read(tree.snapshot, "d", KIB, &text), ERR_INVALID, "not a file");
    assert_error(snapshot_read(tree.snapshot, "loop", KIB, &text), ERR_INVALID, "too many levels");
    assert_error(snapshot_read(tree.snapshot, "out", KIB, &text), ERR_DENIED, "outside the repository");
    assert_error(snapshot_read(tree.snapshot, "/a/g", KIB, &text), ERR_DENIED, "outside the repository");
    assert_error(snapshot_read(tree.snapshot, "a/../../a/g", KIB, &text), ERR_DENIED, "outside the repository");
}

static void every_way_out_is_found(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a/f a/l>../a/f m>a loop>loop gone>x/y", NULL},
        {"a/l>/a", "file: a/l"},
        {"a/l>../../a", "file: a/l"},
        {"l>absent/../../x", "file: l"},
        {"here>. up>here/..", "file: up"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(tree_drop) Tree tree = tree_of(cases[i][0]);
        if (cases[i][1])
            assert_error(snapshot_check_links(tree.snapshot), ERR_DENIED, cases[i][1]);
        else
            assert_ok(snapshot_check_links(tree.snapshot));
    }
}

static void a_closure_follows_links_and_nothing_else(void **state)
{
    (void)state;
    AUTO(tree_drop)
    Tree tree = tree_of("app/f app/l>../hop app/gone>../later/x hop>via/../lib lib/m>../data/one "
                        "lib/back>../app data/one data/two via/unused other/f");
    AUTO(strlist_drop) StrList paths = strlist_of("app", "app/f");
    AUTO(strlist_drop) StrList closure = {0};
    assert_ok(snapshot_closure(tree.snapshot, &paths, &closure));
    assert_paths(&closure, "app data/one hop later lib");

    AUTO(tree_drop) Tree copy = tree_of("");
    AUTO(strlist_drop) StrList written = {0};
    Digest original, copied;
    assert_ok(snapshot_materialize(tree.snapshot, &paths, copy.dir));
    assert_ok(snapshot_materialize(tree.snapshot, &paths, copy.dir));
    assert_ok(snapshot_walk(copy.snapshot, ".", 1U << ENTRY_FILE, &written));
    assert_paths(&written, "app/f data/one");
    assert_ok(snapshot_digest(tree.snapshot, &paths, &original));
    assert_ok(snapshot_digest(copy.snapshot, &paths, &copied));
    assert_string_equal(original.hex, copied.hex);

    AUTO_FREE char *through_links = path_join(copy.dir, "app/l/m");
    assert_ok(fs_write(through_links, STR("changed"), 0644));
    assert_ok(snapshot_digest(copy.snapshot, &paths, &copied));
    assert_string_not_equal(original.hex, copied.hex);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(paths_resolve_as_the_kernel_would),
                                       cmocka_unit_test(every_way_out_is_found),
                                       cmocka_unit_test(a_closure_follows_links_and_nothing_else)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
