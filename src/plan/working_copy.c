#include "plan/working_copy.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "io/child.h"
#include "model/app_view.h"
#include "repo/url.h"

extern char **environ;

#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* With the user's environment and configuration, which say what is ignored and how line ends are stored. */
static Error *run_git(WorkingCopy *copy, const char *const *args, const StrList *more_env, Str input, const char **out)
{
    AUTO(strlist_drop)
    StrList argv = strlist_of("git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c",
                              "core.fsmonitor=false", "-c", "core.splitIndex=false", "-c", "core.safecrlf=false");
    AUTO(strlist_drop) StrList env = strlist_from((const char *const *)environ);
    AUTO(buf_drop) Buf output = {0};
    for (; *args; args++)
        strlist_add(&argv, *args);
    if (more_env)
        strlist_extend(&env, more_env);
    TRY(child_output(&(ChildSpec){.argv = &argv, .env = &env, .dir = copy->root, .input = input}, &output));
    if (out)
        *out = arena_copy(&copy->arena, str_trim(buf_view(&output)));
    return NULL;
}

/* "" if git has no answer. */
static const char *ask(WorkingCopy *copy, const char *const *args)
{
    const char *answer = "";
    error_discard(run_git(copy, args, NULL, STR(""), &answer));
    return answer;
}

static Error *resolve(WorkingCopy *copy, const char *flag, const char *revision, const char **out)
{
    *out = ask(copy, ARGS("rev-parse", "--verify", "--quiet", "--end-of-options",
                          arena_printf(&copy->arena, "%s^{commit}", revision)));
    return **out ? NULL
                 : error_new(ERR_INVALID, "%s: this checkout has no commit \"%s\"; a shallow one may need `git fetch`",
                             flag, revision);
}

static void add_url(WorkingCopy *copy, const char *url)
{
    strlist_add(&copy->urls, url);
    strlist_add_take(&copy->addresses, url_address(url));
}

static void find_urls(WorkingCopy *copy, const StrList *given)
{
    for (size_t i = 0; i < given->len; i++)
        add_url(copy, given->items[i]);
    /* As written, and as insteadOf rewrites them. */
    Str written = str_of(ask(copy, ARGS("config", "--get-regexp", "^remote\\..*\\.(push)?url$")));
    for (Str line, name, url; str_next(&written, '\n', &line);)
        if (str_cut(line, ' ', &name, &url))
            add_url(copy, arena_copy(&copy->arena, url));
    Str rewritten = str_of(ask(copy, ARGS("remote", "-v")));
    for (Str line, name, url; str_next(&rewritten, '\n', &line);)
        if (str_cut(line, '\t', &name, &url) && str_ends(url, " (fetch)"))
            add_url(copy, arena_copy(&copy->arena, (Str){url.ptr, url.len - strlen(" (fetch)")}));
    add_url(copy, copy->root);
}

/* NULL for a ref that is no branch. */
static const char *branch_of(const char *ref)
{
    if (text_starts(ref, "refs/heads/"))
        return ref + strlen("refs/heads/");
    const char *slash = text_starts(ref, "refs/remotes/") ? strchr(ref + strlen("refs/remotes/"), '/') : NULL;
    return slash ? slash + 1 : NULL;
}

/* The full name of the remote's default branch, or NULL. CI systems rarely record it, so the usual names count too. */
static const char *find_default_ref(WorkingCopy *copy)
{
    static const char *const patterns[] = {
        "refs/remotes/origin/HEAD", "refs/remotes/*/HEAD",   "refs/remotes/origin/main", "refs/remotes/origin/master",
        "refs/remotes/*/main",      "refs/remotes/*/master", "refs/heads/main",          "refs/heads/master"};
    for (size_t i = 0; i < COUNT(patterns); i++) {
        const char *ref =
            ask(copy, ARGS("for-each-ref", "--count=1",
                           "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)", patterns[i]));
        if (*ref)
            return ref;
    }
    return NULL;
}

static Error *find_base(WorkingCopy *copy, const WorkingCopyOptions *options)
{
    const char *default_ref = find_default_ref(copy), *named = NULL;
    if (*options->base) {
        TRY(resolve(copy, "--base", options->base, &copy->base));
        if (!text_is(options->base, "HEAD") || !default_ref)
            named = branch_of(
                ask(copy, ARGS("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", options->base)));
    } else if (!default_ref) {
        return error_new(ERR_INVALID, "the remote's default branch is not known: run `git remote set-head origin "
                                      "--auto`, or pass --base");
    } else if (!*(copy->base = ask(copy, ARGS("merge-base", default_ref, copy->committed)))) {
        return error_new(ERR_INVALID, "the head has no merge base with %s: run `git fetch --unshallow`, or pass --base",
                         default_ref);
    }
    copy->branch = *options->branch ? options->branch : named ? named : branch_of(default_ref);
    if (!copy->branch)
        copy->branch = ask(copy, ARGS("branch", "--show-current"));
    copy->branch_is_default = !default_ref || text_is(copy->branch, branch_of(default_ref));
    return NULL;
}

/* It keeps its time, by which Git tells whether an index entry can be trusted. */
static Error *copy_if_present(WorkingCopy *copy, const char *from, const char *name)
{
    struct stat info;
    if (stat(from, &info) != 0)
        return NULL;
    const char *to = arena_printf(&copy->arena, "%s/%s", copy->git_dir, name);
    AUTO(buf_drop) Buf contents = {0};
    TRY(fs_read(from, GIB, &contents));
    TRY(fs_write(to, buf_view(&contents), 0600));
    return utimensat(AT_FDCWD, to, (struct timespec[]){info.st_atim, info.st_mtim}, 0) ? error_errno("%s", to) : NULL;
}

static Error *make_scratch(WorkingCopy *copy)
{
    const char *found = NULL;
    TRY(run_git(copy,
                ARGS("rev-parse", "--path-format=absolute", "--git-path", "objects", "--git-path", "index",
                     "--git-path", "shallow"),
                NULL, STR(""), &found));
    AUTO(strlist_drop) StrList paths = strlist_split(str_of(found), '\n');
    if (paths.len != 3)
        return error_new(ERR_FAILED, "git did not say where the repository is: version 2.31 or later is needed");
    TRY(temp_dir_new(NULL, "flotilla-plan", &copy->git_dir));
    TRY(fs_make_dirs(arena_printf(&copy->arena, "%s/objects/info", copy->git_dir), 0700));
    TRY(fs_write(arena_printf(&copy->arena, "%s/objects/info/alternates", copy->git_dir),
                 str_of(arena_printf(&copy->arena, "%s\n", paths.items[0])), 0600));
    TRY(copy_if_present(copy, paths.items[1], "index"));
    return copy_if_present(copy, paths.items[2], "shallow");
}

/* Sends git's writes to the scratch directory. The fixed date gives equal files an equal commit, and so a warm cache.
 */
static StrList scratch_env(const WorkingCopy *copy)
{
    StrList env = strlist_of("GIT_AUTHOR_NAME=flotilla", "GIT_AUTHOR_EMAIL=", "GIT_AUTHOR_DATE=@1 +0000",
                             "GIT_COMMITTER_NAME=flotilla", "GIT_COMMITTER_EMAIL=", "GIT_COMMITTER_DATE=@1 +0000");
    strlist_addf(&env, "GIT_OBJECT_DIRECTORY=%s/objects", copy->git_dir);
    strlist_addf(&env, "GIT_INDEX_FILE=%s/index", copy->git_dir);
    return env;
}

static Error *commit_working_tree(WorkingCopy *copy)
{
    AUTO(strlist_drop) StrList env = scratch_env(copy);
    const char *lfs = arena_printf(&copy->arena, "lfs.storage=%s/lfs", copy->git_dir), *tree = NULL;
    TRY(run_git(copy, ARGS("-c", lfs, "add", "--all"), &env, STR(""), NULL));
    TRY(run_git(copy, ARGS("-c", lfs, "write-tree"), &env, STR(""), &tree));
    if (text_is(tree, ask(copy, ARGS("rev-parse", arena_printf(&copy->arena, "%s^{tree}", copy->committed)))))
        return NULL;
    return run_git(copy, ARGS("commit-tree", "--no-gpg-sign", "-p", copy->committed, "-m", "Uncommitted files", tree),
                   &env, STR(""), &copy->head);
}

Error *working_copy_open(const WorkingCopyOptions *options, WorkingCopy *out)
{
    TRY(error_wrap(run_git(out, ARGS("rev-parse", "--show-toplevel"), NULL, STR(""), &out->root),
                   "a plan is made in a Git checkout"));
    TRY(resolve(out, "--head", *options->head ? options->head : "HEAD", &out->committed));
    out->head = out->committed;
    TRY(find_base(out, options));
    find_urls(out, &options->urls);
    TRY(make_scratch(out));
    return *options->head ? NULL : error_wrap(commit_working_tree(out), "reading the working tree");
}

Error *working_copy_pack_history(WorkingCopy *copy)
{
    AUTO(strlist_drop) StrList env = scratch_env(copy);
    const char *tags = ask(copy, ARGS("for-each-ref", "--format=%(objectname) %(refname)", "--merged", copy->base,
                                      "--merged", copy->committed, "refs/tags"));
    if (*tags)
        TRY(fs_write(arena_printf(&copy->arena, "%s/packed-refs", copy->git_dir),
                     str_of(arena_printf(&copy->arena, "%s\n", tags)), 0600));
    TRY(fs_make_dirs(arena_printf(&copy->arena, "%s/objects/pack", copy->git_dir), 0700));
    return run_git(copy,
                   ARGS("pack-objects", "--quiet", "--revs", "--include-tag", "--window=0",
                        arena_printf(&copy->arena, "%s/objects/pack/pack", copy->git_dir)),
                   &env, str_of(arena_printf(&copy->arena, "%s\n%s\n", copy->base, copy->head)), NULL);
}

void working_copy_drop(WorkingCopy *copy)
{
    temp_dir_drop(&copy->git_dir);
    strlist_drop(&copy->urls);
    strlist_drop(&copy->addresses);
    arena_drop(&copy->arena);
}

bool working_copy_is_named(const WorkingCopy *copy, const json_t *source)
{
    SourceView view = source_view(source);
    AUTO_FREE char *address = view.is_git ? url_address(view.url) : NULL;
    return address && strlist_has(&copy->addresses, address);
}

bool working_copy_serves(const WorkingCopy *copy, const json_t *source)
{
    SourceView view = source_view(source);
    bool follows = !*view.target || text_is(view.target, "HEAD")
                       ? copy->branch_is_default
                       : text_is(view.target, copy->branch) ||
                             (text_starts(view.target, "refs/heads/") && text_is(branch_of(view.target), copy->branch));
    return follows && working_copy_is_named(copy, source);
}
