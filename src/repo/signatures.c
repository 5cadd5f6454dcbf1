/* Verifies commits and tags with git and gpg, against a keyring made from the public keys in gpg_dir. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "model/integrity.h"
#include "model/repository.h"
#include "repo/access.h"
#include "repo/git.h"
#include "repo/revisions.h"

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

static Error *hash_public_keys(const Repos *repos, Digest *out)
{
    AUTO(buf_drop) Buf keys = {0};
    TRY(read_public_keys(repos, &keys));
    *out = sha256_of(buf_view(&keys));
    return NULL;
}

/* A mirror that holds an object, and a keyring to verify it with. */
typedef struct {
    Remote *remote;
    ObjectStore *store;
    char *gpg_home; /* as a variable for git */
    Arena arena;
} Verifier;

static void verifier_drop(Verifier *verifier)
{
    objects_drop(&verifier->store);
    free(verifier->gpg_home);
    arena_drop(&verifier->arena);
}

static Error *verifier_open(Verifier *verifier, const char *id, const char *keys_hash)
{
    static const Question keyring = {"keyring", fetch_keyring, release_keyring, .keep_ms = HOUR_MS};
    void *home = NULL;
    TRY(mirror_obtain(verifier->remote, id, &verifier->store));
    TRY(remote_ask(verifier->remote, &keyring, keys_hash, (Freshness){0}, &home));
    verifier->gpg_home = text_printf("GNUPGHOME=%s", (const char *)home);
    return NULL;
}

/* An exit status above worst_status is an error. */
static Error *verifier_run(const Verifier *verifier, const StrList *args, int worst_status, ChildResult *result)
{
    /* A ref under refs/replace could put a signed commit in the place of the one that is deployed. */
    AUTO(strlist_drop) StrList all = strlist_of("--no-replace-objects");
    strlist_extend(&all, args);
    TRY(access_run_local_git(verifier->remote, objects_dir(verifier->store), &all, verifier->gpg_home, result));
    if (result->status > worst_status)
        return error_new(ERR_FAILED, "git %s: " STR_FMT, args->items[0], STR_ARG(str_trim(buf_view(&result->errors))));
    return NULL;
}

/* The key is "<commit or tag> <object id> <hash of the public keys>". */
static Error *fetch_gpg_text(Remote *remote, const char *key, void **out)
{
    AUTO(strlist_drop) StrList parts = strlist_split(str_of(key), ' ');
    AUTO(verifier_drop) Verifier verifier = {remote};
    TRY(verifier_open(&verifier, parts.items[1], parts.items[2]));
    AUTO(strlist_drop)
    StrList args = strlist_of(text_is(parts.items[0], "tag") ? "verify-tag" : "verify-commit", parts.items[1]);
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(verifier_run(&verifier, &args, 1, &result));
    const char *said = buf_text(&result.errors);
    *out = text_starts(said, "error: no signature") ? text_dup("") : str_dup(str_trim(str_of(said)));
    return NULL;
}

typedef struct {
    char *id, *name; /* NULL if there is none */
} AnnotatedTag;

static void annotated_tag_drop(AnnotatedTag *tag)
{
    free(tag->id);
    free(tag->name);
}

static Error *hold_with_tag(Repos *repos, const json_t *repository, const char *named, const char *commit,
                            Remote **remote, AnnotatedTag *tag)
{
    if (!revision_is_commit_prefix(commit))
        return error_new(ERR_INVALID, "revision %.300s must be resolved", commit);
    TRY(remote_hold(repos, repository, false, remote));
    if (text_empty(named) || revision_is_commit(named))
        return NULL;
    const RefList *refs = NULL;
    TRY(refs_get(*remote, 0, &refs));
    const Ref *ref = refs_find(refs, named);
    if (ref && text_is(ref->commit, commit) && !text_is(ref->object, ref->commit)) {
        size_t skipped = text_starts(ref->name, "refs/tags/") ? strlen("refs/tags/") : 0;
        *tag = (AnnotatedTag){text_dup(ref->object), text_dup(ref->name + skipped)};
    }
    return NULL;
}

Error *repos_verify_signature(Repos *repos, const json_t *repository, const char *named, const char *commit, char **out)
{
    static const Question question = {"signature", fetch_gpg_text, free, .expires = true, .keep_ms = 5 * MINUTE_MS};
    AUTO(remote_release) Remote *remote = NULL;
    AUTO(annotated_tag_drop) AnnotatedTag tag = {0};
    Digest keys;
    TRY(hold_with_tag(repos, repository, named, commit, &remote, &tag));
    TRY(hash_public_keys(repos, &keys));
    const char *id = tag.id ? tag.id : commit;
    AUTO_FREE char *key = text_printf("%s %s %s", tag.id ? "tag" : "commit", id, keys.hex);
    void *said = NULL;
    TRY(error_wrap(remote_ask(remote, &question, key, (Freshness){0}, &said), "verifying the signature of %s", id));
    *out = text_dup(said);
    return NULL;
}

typedef VEC(RevisionSignature) Signatures;

/* Each state in git's %G? and in gpg's status lines. Every key of our keyring is trusted, so "untrusted" is good. */
static const struct {
    const char *letters, *status;
    SignatureState state;
} states[] = {
    {"GU", "GOODSIG", SIGNATURE_GOOD},         {"B", "BADSIG", SIGNATURE_BAD},
    {"X", "EXPSIG", SIGNATURE_EXPIRED},        {"Y", "EXPKEYSIG", SIGNATURE_KEY_EXPIRED},
    {"R", "REVKEYSIG", SIGNATURE_KEY_REVOKED}, {"E", "ERRSIG", SIGNATURE_KEY_UNKNOWN},
};

static const char *next_field(Arena *arena, Str *rest, char separator)
{
    Str field = {0};
    str_next(rest, separator, &field);
    return arena_copy(arena, field);
}

/* Appends the commits that rev-list selects. *reached_end: one of them has no parent in the mirror. */
static Error *list_commits(Verifier *verifier, const StrList *selection, Signatures *out, bool *reached_end)
{
    AUTO(strlist_drop) StrList args = strlist_of("rev-list", "--format=%H,%G?,%GK,%P,%an <%ae>");
    strlist_extend(&args, selection);
    strlist_add(&args, "--");
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(verifier_run(verifier, &args, 0, &result));
    Str lines = buf_view(&result.output);
    for (Str line; str_next(&lines, '\n', &line);) {
        if (str_starts(line, "commit "))
            continue;
        RevisionSignature signature = {.revision = next_field(&verifier->arena, &line, ',')};
        const char *letter = next_field(&verifier->arena, &line, ',');
        signature.key_id = next_field(&verifier->arena, &line, ',');
        *reached_end |= text_empty(next_field(&verifier->arena, &line, ','));
        signature.author = arena_copy(&verifier->arena, line);
        for (size_t i = 0; i < COUNT(states); i++)
            if (*letter && strchr(states[i].letters, *letter))
                signature.state = states[i].state;
        vec_push(out, signature);
    }
    return NULL;
}

/* A seal is a commit by which an allowed key vouches for all before it. */
static Error *list_history(Verifier *verifier, const IntegrityPolicy *policy, const char *commit, Signatures *out)
{
    AUTO(strlist_drop) StrList claims = strlist_of("--regexp-ignore-case", "--grep=^Argocd-gpg-seal:", commit);
    AUTO(vec_drop) Signatures seals = {0};
    TRY(list_commits(verifier, &claims, &seals, &(bool){false}));
    AUTO(strlist_drop) StrList unsealed = strlist_of(commit, "--not");
    for (size_t i = 0; i < seals.len; i++)
        if (integrity_accepts(policy, &seals.items[i]))
            strlist_add(&unsealed, seals.items[i].revision);
    bool reached_end = false;
    TRY(list_commits(verifier, &unsealed, out, &reached_end));
    if (reached_end && doc_int(verifier->remote->repository, "depth") > 0)
        return error_new(ERR_INVALID, "the mode strict needs the history back to a seal, and the repository's depth "
                                      "cuts it short: unset depth, or add a seal commit");
    return NULL;
}

static Error *read_tagger(Verifier *verifier, const char *id, const char **out)
{
    AUTO(strlist_drop) StrList args = strlist_of("cat-file", "tag", id);
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(verifier_run(verifier, &args, 0, &result));
    const char *line = strstr(buf_text(&result.output), "\ntagger "), *name = line ? line + strlen("\ntagger ") : "";
    size_t length = strcspn(name, ">\n");
    *out = arena_copy(&verifier->arena, (Str){name, length + (name[length] == '>')});
    return NULL;
}

static Error *list_tag(Verifier *verifier, const char *id, const char *name, Signatures *out)
{
    RevisionSignature signature = {.revision = name, .key_id = ""};
    AUTO(strlist_drop) StrList args = strlist_of("verify-tag", "--raw", id);
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(read_tagger(verifier, id, &signature.author));
    TRY(verifier_run(verifier, &args, 1, &result));
    Str lines = buf_view(&result.errors);
    for (Str line; str_next(&lines, '\n', &line);) {
        AUTO(strlist_drop) StrList words = strlist_split(line, ' ');
        for (size_t i = 0; words.len >= 3 && text_is(words.items[0], "[GNUPG:]") && i < COUNT(states); i++)
            if (text_is(words.items[1], states[i].status)) {
                signature.state = states[i].state;
                signature.key_id = arena_text(&verifier->arena, words.items[2]);
            }
    }
    if (signature.state == SIGNATURE_GOOD && result.status != 0)
        signature.state = SIGNATURE_BAD;
    vec_push(out, signature);
    return NULL;
}

/* The key is JSON: {commit, tag, tagName, strict, keys, keyring}. */
static Error *fetch_result(Remote *remote, const char *key, void **out)
{
    json_auto_t *asked = doc_load(str_of(key));
    const char *commit = doc_str(asked, "commit"), *tag = doc_str(asked, "tag");
    IntegrityPolicy policy = {doc_bool(asked, "strict") ? INTEGRITY_STRICT : INTEGRITY_HEAD, doc_get(asked, "keys")};
    AUTO(verifier_drop) Verifier verifier = {remote};
    AUTO(vec_drop) Signatures signatures = {0};
    TRY(verifier_open(&verifier, *tag ? tag : commit, doc_str(asked, "keyring")));
    if (*tag)
        TRY(list_tag(&verifier, tag, doc_str(asked, "tagName"), &signatures));
    if (policy.mode == INTEGRITY_STRICT) {
        TRY(list_history(&verifier, &policy, commit, &signatures));
    } else if (!*tag) {
        AUTO(strlist_drop) StrList head = strlist_of("-1", commit);
        TRY(list_commits(&verifier, &head, &signatures, &(bool){false}));
        if (signatures.len == 0)
            return error_new(ERR_FAILED, "git rev-list did not list the commit");
    }
    *out = integrity_result(&policy, signatures.items, signatures.len);
    return NULL;
}

static void release_result(void *result)
{
    json_decref(result);
}

Error *repos_check_integrity(Repos *repos, const json_t *repository, const json_t *integrity, const char *named,
                             const char *commit, json_t **out)
{
    static const Question question = {"integrity", fetch_result, release_result, .expires = true,
                                      .keep_ms = 5 * MINUTE_MS};
    IntegrityPolicy policy;
    TRY(integrity_policy(integrity, doc_str(repository, "repo"), &policy));
    *out = NULL;
    if (policy.mode == INTEGRITY_NONE)
        return NULL;
    AUTO(remote_release) Remote *remote = NULL;
    AUTO(annotated_tag_drop) AnnotatedTag tag = {0};
    Digest keys;
    TRY(hold_with_tag(repos, repository, named, commit, &remote, &tag));
    TRY(hash_public_keys(repos, &keys));
    json_auto_t *asked = json_pack("{s:s,s:b,s:O?,s:s}", "commit", commit, "strict", policy.mode == INTEGRITY_STRICT,
                                   "keys", policy.keys, "keyring", keys.hex);
    doc_set_nonempty(asked, "tag", tag.id);
    doc_set_nonempty(asked, "tagName", tag.name);
    AUTO_FREE char *key = doc_dump(asked);
    void *result = NULL;
    TRY(error_wrap(remote_ask(remote, &question, key, (Freshness){0}, &result), "verifying the signatures of %s",
                   commit));
    *out = json_incref(result);
    return NULL;
}
