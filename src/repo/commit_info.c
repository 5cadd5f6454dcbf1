/* What the UI shows of a commit. */
#include <git2.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "model/repository.h"
#include "model/signature.h"
#include "repo/access.h"
#include "repo/git.h"

/* A hydrator's trailers name the commit that this one was made from. */
static void add_references(json_t *metadata, const char *message)
{
    static const char *const fields[][2] = {{"author", "author"}, {"date", "date"}, {"subject", "subject"},
                                            {"body", "body"},     {"sha", "sha"},   {"repourl", "repoUrl"}};
    static const char prefix[] = "Argocd-reference-commit-";
    git_message_trailer_array trailers = {0};
    json_auto_t *commit = json_object();
    if (git_message_trailers(&trailers, message) < 0)
        return;
    for (size_t i = 0; i < trailers.count; i++) {
        const char *key = trailers.trailers[i].key, *value = trailers.trailers[i].value;
        for (size_t f = 0; text_starts(key, prefix) && f < COUNT(fields); f++) {
            if (!text_is(key + strlen(prefix), fields[f][0]))
                continue;
            json_auto_t *text = text_is(fields[f][0], "body") ? doc_load(str_of(value)) : doc_string(str_of(value));
            if (json_is_string(text))
                json_object_set(commit, fields[f][1], text);
        }
    }
    git_message_trailer_array_free(&trailers);
    if (json_object_size(commit) > 0)
        doc_set_take(metadata, "references", json_pack("[{s:O}]", "commit", commit));
}

/* By git itself, which reads commits that libgit2 refuses, such as one whose author has no address. */
static Error *describe_commit(Remote *remote, const char *revision, json_t *metadata, char **id)
{
    AUTO(objects_drop) ObjectStore *store = NULL;
    TRY(mirror_obtain(remote, revision, &store));
    AUTO_FREE char *commit = text_printf("%s^{commit}", revision);
    AUTO(strlist_drop) StrList args = strlist_of("log", "-1", "--format=%H%n%an <%ae>%n%at%n%B", commit, "--");
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(access_run_local_git(remote, objects_dir(store), &args, NULL, &result));
    Str rest = buf_view(&result.output), hash, author, time;
    if (result.status != 0 || !str_next(&rest, '\n', &hash) || !str_next(&rest, '\n', &author) ||
        !str_next(&rest, '\n', &time))
        return error_new(ERR_INVALID, "revision %s is not a commit: " STR_FMT, revision,
                         STR_ARG(str_trim(buf_view(&result.errors))));
    int64_t seconds = 0;
    AUTO_FREE char *message = str_dup(rest);
    doc_set_take(metadata, "author", doc_string(author));
    if (str_to_int(time, &seconds))
        doc_set_str(metadata, "date", time_format(seconds).text);
    doc_set_take(metadata, "message", doc_string(str_trim(rest)));
    add_references(metadata, message);
    *id = str_dup(hash);
    return NULL;
}

Error *repos_commit_metadata(Repos *repos, const json_t *repository, const char *revision, bool check_signature,
                             json_t **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    json_auto_t *metadata = json_object();
    AUTO_FREE char *id = NULL;
    if (!revision_is_commit_prefix(revision))
        return error_new(ERR_INVALID, "revision %.300s must be resolved", revision);
    TRY(remote_hold(repos, repository, false, &remote));
    TRY(describe_commit(remote, revision, metadata, &id));

    /* The commit is worth showing without its tags while the remote is down. */
    const RefList *refs = NULL;
    AUTO(strlist_drop) StrList tags = {0};
    if (!error_discard(refs_get(remote, 0, &refs)))
        refs_names(refs, "refs/tags/", id, &tags);
    doc_set_take(metadata, "tags", doc_from_strlist(&tags));
    if (check_signature && signatures_enabled()) {
        AUTO_FREE char *said = NULL;
        TRY(repos_verify_signature(repos, repository, NULL, id, &said));
        AUTO_FREE char *description = signature_describe(said);
        doc_set_str(metadata, "signatureInfo", description);
    }
    *out = MOVE(metadata);
    return NULL;
}
