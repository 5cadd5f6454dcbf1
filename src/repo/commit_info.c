/* A commit's author, message and signature. */
#include <git2.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "model/repository.h"
#include "model/signature.h"
#include "repo/access.h"
#include "repo/git.h"

enum { MAX_KEY_SIZE = 4 << 20 };

/* The public keys in gpg_dir, one after another. Files with other names are a ConfigMap volume's own. */
static Error *read_public_keys(const Repos *repos, Buf *out)
{
    AUTO(strlist_drop) StrList names = {0};
    if (fs_is_dir(repos->options.gpg_dir))
        TRY(fs_list(repos->options.gpg_dir, &names));
    for (size_t i = 0; i < names.len; i++) {
        if (strlen(names.items[i]) != 16 || !revision_is_commit_prefix(names.items[i]))
            continue;
        AUTO_FREE char *path = path_join(repos->options.gpg_dir, names.items[i]);
        TRY(fs_read(path, MAX_KEY_SIZE, out));
        buf_add_char(out, '\n');
    }
    return NULL;
}

/* The key is a hash of the public keys, so a change to them makes a new keyring. */
static Error *fetch_keyring(Remote *remote, const char *key, void **out)
{
    (void)key;
    AUTO(buf_drop) Buf keys = {0};
    AUTO(temp_dir_drop) char *home = NULL;
    TRY(read_public_keys(remote->repos, &keys));
    TRY(temp_dir_new(remote->repos->scratch_dir, "gpg", &home));
    AUTO_FREE char *config = path_join(home, "gpg.conf");
    TRY(fs_write(config, STR("no-autostart\ntrust-model always\nno-auto-key-retrieve\n"), 0600));

    AUTO(strlist_drop) StrList argv = strlist_of("gpg", "--batch", "--import");
    AUTO(strlist_drop) StrList env = strlist_of("LC_ALL=C");
    strlist_addf(&env, "GNUPGHOME=%s", home);
    ChildSpec spec = {&argv, .env = &env, .input = buf_view(&keys),
                      .timeout_ms = remote->repos->options.exec_timeout_ms};
    /* The status is left unread: a malformed key must not lock out the others, and verifies nothing itself. */
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(child_run(&spec, &result));
    *out = MOVE(home);
    return NULL;
}

static void release_keyring(void *value)
{
    char *home = value;
    temp_dir_drop(&home);
}

/* The key is "<commit or tag> <object id> <hash of the public keys>". */
static Error *fetch_verdict(Remote *remote, const char *key, void **out)
{
    static const Question keyring = {"keyring", fetch_keyring, release_keyring, .keep_ms = HOUR_MS};
    AUTO(strlist_drop) StrList parts = strlist_split(str_of(key), ' ');
    AUTO(objects_drop) ObjectStore *store = NULL;
    void *home = NULL;
    TRY(mirror_obtain(remote, parts.items[1], &store));
    TRY(remote_ask(remote, &keyring, parts.items[2], (Freshness){0}, &home));

    AUTO_FREE char *env = text_printf("GNUPGHOME=%s", (const char *)home);
    AUTO(strlist_drop)
    StrList args = strlist_of(text_is(parts.items[0], "tag") ? "verify-tag" : "verify-commit", parts.items[1]);
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(access_run_local_git(remote, objects_dir(store), &args, env, &result));
    const char *said = buf_text(&result.errors);
    if (result.status > 1)
        return error_new(ERR_FAILED, "git %s: " STR_FMT, args.items[0], STR_ARG(str_trim(str_of(said))));
    *out = text_starts(said, "error: no signature") ? text_dup("") : str_dup(str_trim(str_of(said)));
    return NULL;
}

static Error *verify(Remote *remote, const char *type, const char *id, char **out)
{
    static const Question question = {"signature", fetch_verdict, free, .expires = true, .keep_ms = 5 * MINUTE_MS};
    AUTO(buf_drop) Buf keys = {0};
    TRY(read_public_keys(remote->repos, &keys));
    AUTO_FREE char *key = text_printf("%s %s %s", type, id, sha256_of(buf_view(&keys)).hex);
    void *verdict = NULL;
    TRY(error_wrap(remote_ask(remote, &question, key, (Freshness){0}, &verdict), "verifying the signature of %s", id));
    *out = text_dup(verdict);
    return NULL;
}

static Error *require_resolved(const char *revision)
{
    return revision_is_commit_prefix(revision) ? NULL
                                               : error_new(ERR_INVALID, "revision %.300s must be resolved", revision);
}

Error *repos_verify_signature(Repos *repos, const json_t *repository, const char *named, const char *commit, char **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    TRY(require_resolved(commit));
    TRY(remote_hold(repos, repository, false, &remote));
    AUTO_FREE char *tag = NULL;
    if (!text_empty(named) && !revision_is_commit(named)) {
        const RefList *refs = NULL;
        TRY(refs_get(remote, 0, &refs));
        const Ref *ref = refs_find(refs, named);
        if (ref && text_is(ref->commit, commit) && !text_is(ref->object, ref->commit))
            tag = text_dup(ref->object);
    }
    return tag ? verify(remote, "tag", tag, out) : verify(remote, "commit", commit, out);
}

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

static Error *describe_commit(Remote *remote, const char *revision, json_t *metadata, char id[GIT_OID_HEXSZ + 1])
{
    AUTO(objects_drop) ObjectStore *store = NULL;
    git_commit *commit = NULL;
    TRY(mirror_obtain(remote, revision, &store));
    TRY(objects_commit(store, revision, &commit));
    const git_signature *author = git_commit_author(commit);
    AUTO_FREE char *name = text_printf("%s <%s>", author->name, author->email);
    doc_set_str(metadata, "author", name);
    doc_set_str(metadata, "date", time_format(author->when.time).text);
    doc_set_take(metadata, "message", doc_string(str_trim(str_of(git_commit_message(commit)))));
    add_references(metadata, git_commit_message(commit));
    git_oid_tostr(id, GIT_OID_HEXSZ + 1, git_commit_id(commit));
    git_commit_free(commit);
    return NULL;
}

Error *repos_commit_metadata(Repos *repos, const json_t *repository, const char *revision, bool check_signature,
                             json_t **out)
{
    AUTO(remote_release) Remote *remote = NULL;
    json_auto_t *metadata = json_object();
    char id[GIT_OID_HEXSZ + 1];
    TRY(require_resolved(revision));
    TRY(remote_hold(repos, repository, false, &remote));
    TRY(describe_commit(remote, revision, metadata, id));

    /* The commit is worth showing without its tags while the remote is down. */
    const RefList *refs = NULL;
    AUTO(strlist_drop) StrList tags = {0};
    if (!error_discard(refs_get(remote, 0, &refs)))
        refs_names(refs, "refs/tags/", id, &tags);
    doc_set_take(metadata, "tags", doc_from_strlist(&tags));
    if (check_signature && signatures_enabled()) {
        AUTO_FREE char *said = NULL;
        TRY(verify(remote, "commit", id, &said));
        AUTO_FREE char *description = signature_describe(said);
        doc_set_str(metadata, "signatureInfo", description);
    }
    *out = MOVE(metadata);
    return NULL;
}
