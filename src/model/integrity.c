#include "model/integrity.h"

#include "base/doc.h"
#include "base/glob.h"
#include "model/repository.h"
#include "model/signature.h"

enum { MAX_PROBLEMS = 10 };

static Error *policy_matches(const json_t *policy, const char *repo_url, bool *out)
{
    bool included = false, excluded = false;
    DOC_EACH(repo, doc_get(policy, "repos")) {
        const char *written = doc_str(repo, "url");
        bool negated = written[0] == '!';
        Str pattern = str_of(written + negated);
        if (!glob_is_valid(GLOB_TEXT, pattern))
            return error_new(ERR_INVALID, "repos[%zu].url is not a valid pattern", repo_index);
        if (glob_match(GLOB_TEXT, pattern, str_of(repo_url)))
            *(negated ? &excluded : &included) = true;
    }
    *out = included && !excluded;
    return NULL;
}

static Error *read_gpg_policy(const json_t *gpg, IntegrityPolicy *out)
{
    const char *mode = doc_str(gpg, "mode");
    if (!gpg || text_is(mode, "none"))
        return NULL;
    if (!text_is(mode, "head") && !text_is(mode, "strict"))
        return error_new(ERR_INVALID, "unknown GPG mode \"%s\" configured for GIT source integrity", mode);
    *out = (IntegrityPolicy){text_is(mode, "head") ? INTEGRITY_HEAD : INTEGRITY_STRICT, doc_get(gpg, "keys")};
    return NULL;
}

Error *integrity_policy(const json_t *integrity, const char *repo_url, IntegrityPolicy *out)
{
    *out = (IntegrityPolicy){INTEGRITY_NONE};
    const json_t *found = NULL;
    size_t count = 0;
    DOC_EACH(policy, doc_get(integrity, "git.policies")) {
        bool matches = false;
        TRY(error_wrap(policy_matches(policy, repo_url, &matches), "sourceIntegrity.git.policies[%zu]", policy_index));
        found = matches ? policy : found;
        count += matches;
    }
    if (count > 1) {
        AUTO_FREE char *shown = repository_display_url(repo_url);
        return error_new(ERR_INVALID, "multiple (%zu) git source integrity policies found for repo URL: %s", count,
                         shown);
    }
    return signatures_enabled() ? read_gpg_policy(doc_get(found, "gpg"), out) : NULL;
}

bool integrity_accepts(const IntegrityPolicy *policy, const RevisionSignature *signature)
{
    return signature->state == SIGNATURE_GOOD && signature_key_is_among(str_of(signature->key_id), policy->keys);
}

json_t *integrity_result(const IntegrityPolicy *policy, const RevisionSignature *signatures, size_t count)
{
    static const char *const faults[] = {
        [SIGNATURE_ABSENT] = "unsigned",
        [SIGNATURE_GOOD] = "signed with unallowed key",
        [SIGNATURE_BAD] = "bad signature",
        [SIGNATURE_EXPIRED] = "expired signature",
        [SIGNATURE_KEY_EXPIRED] = "signed with expired key",
        [SIGNATURE_KEY_REVOKED] = "signed with revoked key",
        [SIGNATURE_KEY_UNKNOWN] = "signed with key not in keyring",
    };
    AUTO(strlist_drop) StrList problems = {0};
    AUTO(strlist_drop) StrList named_keys = {0};
    for (size_t i = 0; i < count && problems.len < MAX_PROBLEMS; i++) {
        const RevisionSignature *signature = &signatures[i];
        if (integrity_accepts(policy, signature))
            continue;
        if (*signature->key_id && revision_is_commit(signature->revision)) {
            if (strlist_has(&named_keys, signature->key_id))
                continue;
            strlist_add(&named_keys, signature->key_id);
        }
        strlist_addf(&problems, "Failed verifying revision %s by '%.200s': %s (key_id=%s)", signature->revision,
                     signature->author, faults[signature->state], signature->key_id);
    }
    return json_pack("{s:[{s:s,s:o}]}", "checks", "name", "GIT/GPG", "problems", doc_from_strlist(&problems));
}

Error *integrity_result_error(const json_t *result, const char *prefix)
{
    AUTO(strlist_drop) StrList lines = {0};
    DOC_EACH(check, doc_get(result, "checks"))
        DOC_EACH(problem, doc_get(check, "problems"))
            strlist_addf(&lines, "%s: %s%s", doc_str(check, "name"), prefix, doc_str(problem, ""));
    AUTO_FREE char *text = strlist_join(&lines, "\n");
    return lines.len > 0 ? error_new(ERR_DENIED, "%s", text) : NULL;
}

const json_t *project_source_integrity(const json_t *project)
{
    const json_t *integrity = doc_get(project, "spec.sourceIntegrity");
    return json_array_size(doc_get(integrity, "git.policies")) > 0 ? integrity : NULL;
}

static bool has_signature_keys(const json_t *project)
{
    return json_array_size(doc_get(project, "spec.signatureKeys")) > 0 && signatures_enabled();
}

static Error *policy_of_source(const json_t *integrity, const json_t *source, IntegrityPolicy *out)
{
    const char *url = doc_str(source, "repoURL");
    bool is_git = text_empty(doc_str(source, "chart")) && !text_starts(url, "oci://");
    return integrity_policy(is_git ? integrity : NULL, url, out);
}

bool project_requires_signed(const json_t *project, const json_t *source)
{
    const json_t *integrity = project_source_integrity(project);
    if (!integrity)
        return has_signature_keys(project);
    IntegrityPolicy policy;
    return error_discard(policy_of_source(integrity, source, &policy)) || policy.mode != INTEGRITY_NONE;
}

/* Sources of one repository have the same problems, so each message must say whose they are. */
static char *source_prefix(const json_t *sources, size_t index)
{
    const char *name = doc_str(json_array_get(sources, index), "name");
    if (json_array_size(sources) == 1)
        return text_dup("");
    return *name ? text_printf("source %s: ", name)
                 : text_printf("source %zu of %zu: ", index + 1, json_array_size(sources));
}

Error *project_check_signed(const json_t *project, const json_t *sources, size_t index, const char *revision,
                            const json_t *result, const char *gpg_text)
{
    const json_t *integrity = project_source_integrity(project);
    if (!integrity)
        return has_signature_keys(project) ? signature_check(gpg_text, doc_get(project, "spec.signatureKeys"), revision)
                                           : NULL;
    IntegrityPolicy policy;
    TRY(policy_of_source(integrity, json_array_get(sources, index), &policy));
    AUTO_FREE char *prefix = source_prefix(sources, index);
    if (policy.mode == INTEGRITY_NONE || json_array_size(doc_get(result, "checks")) > 0)
        return integrity_result_error(result, prefix);
    if (policy.mode == INTEGRITY_HEAD)
        return signature_check(gpg_text, policy.keys, revision);
    return error_new(ERR_DENIED,
                     "the repo-server did not verify the history of revision %s, as the sourceIntegrity mode strict "
                     "requires: use Flotilla's, or that of Argo CD 3.5 or later, with ARGOCD_GPG_ENABLED on",
                     revision);
}
