#include "base/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/fs.h"
#include "unit/check.h"

typedef struct {
    Arena arena;
    char *dir;
    int fd;
} Fixture;

static void fixture_drop(Fixture *fixture)
{
    arena_drop(&fixture->arena);
    temp_dir_drop(&fixture->dir);
    fd_drop(&fixture->fd);
}

static const char *at(Fixture *fixture, const char *path)
{
    return arena_printf(&fixture->arena, "%s/%s", fixture->dir, path);
}

static Fixture fixture_new(void)
{
    Fixture fixture = {.fd = memfd_create("archive", MFD_CLOEXEC)};
    assert_ok(temp_dir_new(NULL, "archive-test", &fixture.dir));
    assert_ok(fs_make_dirs(at(&fixture, "in/sub"), 0755));
    assert_ok(fs_make_dirs(at(&fixture, "out"), 0755));
    return fixture;
}

static Error *unpack(Fixture *fixture, UnpackOptions options)
{
    lseek(fixture->fd, 0, SEEK_SET);
    return archive_unpack(fixture->fd, at(fixture, "out"), &options);
}

static void assert_file(Fixture *fixture, const char *path, const char *contents, bool executable)
{
    AUTO(buf_drop) Buf text = {0};
    struct stat info;
    assert_ok(fs_read(at(fixture, path), MIB, &text));
    assert_string_equal(buf_text(&text), contents);
    assert_int_equal(stat(at(fixture, path), &info), 0);
    assert_int_equal(info.st_mode & (S_IXUSR | S_ISUID), executable ? S_IXUSR : 0);
}

static void a_tree_survives_the_round_trip(void **state)
{
    (void)state;
    for (int keep_modes = 0; keep_modes < 2; keep_modes++) {
        AUTO(fixture_drop) Fixture f = fixture_new();
        const char *long_name = arena_printf(&f.arena, "sub/e\xcc\x81 \xff%0200d", 0);
        assert_ok(fs_write(at(&f, "in/run.sh"), STR("go"), 04755));
        assert_ok(fs_write(at(&f, arena_printf(&f.arena, "in/%s", long_name)), STR("long"), 0644));
        assert_int_equal(symlink("../run.sh", at(&f, "in/sub/link")), 0);
        assert_int_equal(mkfifo(at(&f, "in/pipe"), 0600), 0);
        ArchiveSummary summary;
        assert_ok(archive_pack(at(&f, "in"), NULL, f.fd, &summary));

        AUTO(buf_drop) Buf bytes = {0};
        assert_ok(fs_read(arena_printf(&f.arena, "/proc/self/fd/%d", f.fd), MIB, &bytes));
        assert_string_equal(summary.checksum.hex, sha256_of(buf_view(&bytes)).hex);
        assert_int_equal(summary.size, bytes.len);
        assert_int_equal(summary.files, 2);

        assert_ok(unpack(&f, (UnpackOptions){.keep_modes = keep_modes}));
        assert_file(&f, "out/sub/link", "go", keep_modes);
        assert_file(&f, arena_printf(&f.arena, "out/%s", long_name), "long", false);
        assert_false(fs_exists(at(&f, "out/pipe")));
    }
}

static void exclusions_match_whole_paths(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = fixture_new();
    assert_ok(fs_make_dirs(at(&f, "in/.git/objects"), 0755));
    assert_ok(fs_write(at(&f, "in/.git/objects/x"), STR("x"), 0644));
    assert_ok(fs_write(at(&f, "in/a.md"), STR("x"), 0644));
    assert_ok(fs_write(at(&f, "in/sub/b.md"), STR("kept"), 0644));
    AUTO(strlist_drop) StrList exclusions = strlist_of(".git", "*.md");
    ArchiveSummary summary;
    assert_ok(archive_pack(at(&f, "in"), &exclusions, f.fd, &summary));
    assert_int_equal(summary.files, 1);
    assert_ok(unpack(&f, (UnpackOptions){0}));
    assert_file(&f, "out/sub/b.md", "kept", false);
    strlist_add(&exclusions, "[");
    assert_error(archive_pack(at(&f, "in"), &exclusions, f.fd, &summary), ERR_INVALID, "pattern \"[\"");
}

typedef struct {
    const char *name, *link; /* a file if link is NULL */
    size_t size;
} Member;

static void write_tar(int fd, const Member *members)
{
    struct archive *archive = archive_write_new();
    archive_write_set_format_pax(archive);
    archive_write_add_filter_gzip(archive);
    archive_write_set_bytes_in_last_block(archive, 1);
    archive_write_open_fd(archive, fd);
    for (const Member *member = members; member->name; member++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, member->name);
        archive_entry_set_symlink(entry, member->link);
        archive_entry_set_mode(entry, (member->link ? AE_IFLNK : AE_IFREG) | 0644);
        archive_entry_set_size(entry, (la_int64_t)member->size);
        archive_write_header(archive, entry);
        archive_entry_free(entry);
    }
    archive_write_free(archive);
}

static void nothing_gets_outside(void **state)
{
    (void)state;
    static const struct {
        Member members[4];
        const char *complaint;
    } cases[] = {
        {{{"../x"}}, "illegal filepath in archive: ../x"},
        {{{"a/../../x"}}, "illegal filepath in archive"},
        {{{"l", "../in"}}, "illegal filepath in symlink: l"},
        {{{"a/l", "../../in"}}, "illegal filepath in symlink: a/l"},
        {{{"l", "."}, {"l/m", ".."}}, "illegal filepath in archive: l/m"},
        {{{"f"}, {"l", "f"}, {"l"}}, "illegal filepath in archive: l"},
        {{{"f"}, {"f/x"}}, "illegal filepath in archive: f/x"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(fixture_drop) Fixture f = fixture_new();
        write_tar(f.fd, cases[i].members);
        assert_error(unpack(&f, (UnpackOptions){0}), ERR_INVALID, cases[i].complaint);
        assert_false(fs_exists(at(&f, "x")));
    }
}

static void links_cannot_be_bent_outwards(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = fixture_new();
    write_tar(f.fd, (Member[]){{"here", "."}, {"up", "here/.."}, {"absolute", "/sub/f"}, {"/sub/f"}, {0}});
    assert_ok(unpack(&f, (UnpackOptions){0}));
    assert_true(fs_is_dir(at(&f, "out/up/sub")));
    assert_false(fs_exists(at(&f, "out/up/in")));
    assert_file(&f, "out/absolute", "", false);
}

static void limits_and_damage_are_named(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = fixture_new();
    write_tar(f.fd, (Member[]){{"a", .size = 600 * KIB}, {"b", .size = 600 * KIB}, {0}});
    assert_error(unpack(&f, (UnpackOptions){.max_size = MIB}), ERR_TOO_LARGE, "more than 1048576 bytes");
    assert_false(fs_exists(at(&f, "out/b")));
    assert_ok(unpack(&f, (UnpackOptions){.max_size = 2 * MIB}));
    assert_int_equal(ftruncate(f.fd, lseek(f.fd, 0, SEEK_END) / 2), 0);
    assert_error(unpack(&f, (UnpackOptions){0}), ERR_INVALID, "damaged archive");
    assert_int_equal(ftruncate(f.fd, 0), 0);
    assert_error(unpack(&f, (UnpackOptions){0}), ERR_INVALID, "damaged archive");

    AUTO(fixture_drop) Fixture deep = fixture_new();
    AUTO(buf_drop) Buf name = {0};
    for (int i = 0; i <= ARCHIVE_MAX_DEPTH; i++)
        buf_add(&name, i ? "/d" : "d");
    write_tar(deep.fd, (Member[]){{buf_text(&name)}, {0}});
    assert_error(unpack(&deep, (UnpackOptions){0}), ERR_TOO_LARGE, "nested more than 128");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_survives_the_round_trip), cmocka_unit_test(exclusions_match_whole_paths),
        cmocka_unit_test(nothing_gets_outside),           cmocka_unit_test(links_cannot_be_bent_outwards),
        cmocka_unit_test(limits_and_damage_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
