/* What `git ls-remote` says, and what a revision means in it. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/semver.h"
#include "model/repository.h"
#include "repo/access.h"
#include "repo/git.h"
#include "repo/revisions.h"

Error *gitrepo_check_url(const Remote *remote)
{
    if (text_list_has("https,http,ssh,git,file", remote->url.scheme))
        return NULL;
    return error_new(ERR_INVALID, "a Git URL must use https, http, ssh, git or file, not %s", remote->url.scheme);
}

static void release_refs(void *value)
{
    RefList *list = value;
    buf_drop(&list->text);
    vec_drop(&list->refs);
    free(list);
}

static int compare_refs(const void *a, const void *b)
{
    return strcmp(((const Ref *)a)->name, ((const Ref *)b)->name);
}

/* Lines are "<id>\t<name>", and an annotated tag is followed by "<commit>\t<name>^{}". */
static Error *parse_refs(RefList *list)
{
    char *rest = list->text.data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *name = line, *id = strsep(&name, "\t");
        if (!name || !revision_is_commit(id))
            return error_new(ERR_INVALID, "expected SHA-1 object ids; SHA-256 repositories are not supported");
        Ref *last = list->refs.len ? &list->refs.items[list->refs.len - 1] : NULL;
        if (!text_ends(name, "^{}"))
            vec_push(&list->refs, (Ref){name, id, id});
        else if (last && text_starts(name, last->name))
            last->commit = id;
    }
    mem_sort(list->refs.items, list->refs.len, sizeof(Ref), compare_refs);
    return NULL;
}

static Error *fetch_refs(Remote *remote, const char *key, void **out)
{
    (void)key;
    TRY(gate_enter(&remote->repos->listings));
    AUTO(gate_release) Gate *turn = &remote->repos->listings;
    AUTO(strlist_drop) StrList args = strlist_of("ls-remote", "origin");
    RefList *list = NEW(RefList);
    int64_t started_ms = clock_ms();
    Error *err = access_run_git(remote, NULL, &args, remote->repos->options.request_timeout_ms, &list->text);
    err = remote_record(remote, REQUEST_LS_REMOTE, started_ms, err ? err : parse_refs(list));
    if (err)
        release_refs(list);
    else
        *out = list;
    return error_wrap(err, "failed to list refs");
}

Error *refs_get(Remote *remote, int64_t fresh_after_ms, const RefList **out)
{
    static const Question question = {"refs", fetch_refs, release_refs, .expires = true, .keep_ms = 10 * MINUTE_MS};
    void *list = NULL;
    TRY(remote_ask(remote, &question, "", FRESH_AFTER(fresh_after_ms), &list));
    *out = list;
    return NULL;
}

static const Ref *find_named(const RefList *list, const char *prefix, const char *name)
{
    AUTO_FREE char *full = text_printf("%s%s", prefix, name);
    return list->refs.len ? bsearch(&(Ref){full}, list->refs.items, list->refs.len, sizeof(Ref), compare_refs) : NULL;
}

const Ref *refs_find(const RefList *list, const char *revision)
{
    /* In git's order, so a tag hides a branch of the same name. */
    static const char *const prefixes[] = {"", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"};
    if (text_empty(revision))
        revision = "HEAD";
    if (semver_is_range(str_of(revision))) {
        AUTO(strlist_drop) StrList tags = {0};
        refs_names(list, "refs/tags/", NULL, &tags);
        const char *highest = semver_highest(str_of(revision), &tags);
        if (highest)
            return find_named(list, "refs/tags/", highest);
    }
    const Ref *ref = NULL;
    for (size_t i = 0; !ref && i < COUNT(prefixes); i++)
        ref = find_named(list, prefixes[i], revision);
    return ref;
}

void refs_names(const RefList *list, const char *prefix, const char *commit, StrList *out)
{
    for (size_t i = 0; i < list->refs.len; i++) {
        const Ref *ref = &list->refs.items[i];
        if (text_starts(ref->name, prefix) && (!commit || text_is(ref->commit, commit)))
            strlist_add(out, ref->name + strlen(prefix));
    }
}

Error *refs_resolve(Remote *remote, const char *revision, int64_t fresh_after_ms, char **out)
{
    const Ref *ref = NULL;
    if (!revision_is_commit(revision)) {
        int64_t asked_ms = clock_ms();
        const RefList *list = NULL;
        TRY(refs_get(remote, fresh_after_ms, &list));
        ref = refs_find(list, revision);
        /* The name may have been pushed since the list was made. */
        if (!ref && !fresh_after_ms && !revision_is_commit_prefix(revision)) {
            TRY(refs_get(remote, asked_ms, &list));
            ref = refs_find(list, revision);
        }
    }
    if (!ref && !revision_is_commit_prefix(revision))
        return error_new(ERR_NOT_FOUND, "unable to resolve '%.300s' to a commit SHA",
                         text_empty(revision) ? "HEAD" : revision);
    *out = text_dup(ref ? ref->commit : revision);
    return NULL;
}

bool repo_query_is_git(const RepoQuery *query)
{
    return text_empty(query->chart) && !text_starts(doc_str(query->repository, "repo"), "oci://");
}

/* prefix starts at "refs/". *out is left alone if no version is in range. */
static Error *find_highest(Remote *remote, const char *prefix, const char *range, int64_t fresh_after_ms, char **out)
{
    const RefList *list = NULL;
    AUTO(strlist_drop) StrList versions = {0};
    TRY(refs_get(remote, fresh_after_ms, &list));
    refs_names(list, prefix, NULL, &versions);
    const char *highest = semver_highest(str_of(range), &versions);
    if (highest)
        *out = text_printf("%s%s", prefix, highest);
    return NULL;
}

Error *repos_apply_tag_prefix(Repos *repos, const char *prefix, RepoQuery *query, char **tag)
{
    if (text_empty(prefix) || !repo_query_is_git(query) || revision_is_commit(query->revision))
        return NULL;
    if (semver_parse(str_of(query->revision), &(Semver){0})) {
        query->revision = *tag = text_printf("%s%s", prefix, query->revision);
        return NULL;
    }
    if (!semver_is_range(str_of(query->revision)))
        return NULL;
    int64_t asked_ms = clock_ms(), fresh_after_ms = query_fresh_after(query);
    AUTO(remote_release) Remote *remote = NULL;
    AUTO_FREE char *start = text_printf("refs/tags/%s", prefix);
    TRY(remote_hold(repos, query->repository, false, &remote));
    TRY(find_highest(remote, start, query->revision, fresh_after_ms, tag));
    if (!*tag && !fresh_after_ms)
        TRY(find_highest(remote, start, query->revision, asked_ms, tag));
    if (!*tag)
        return error_new(ERR_NOT_FOUND,
                         "unable to resolve '%.300s' to a commit SHA: no tag with the tagPrefix '%.300s' "
                         "has a version in that range",
                         query->revision, prefix);
    query->revision = *tag;
    return NULL;
}
