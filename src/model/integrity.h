/* An AppProject's spec.sourceIntegrity: which repositories must be signed, how far back, and by whom. Pure.
 *
 * `integrity` is {git: {policies: [{repos: [{url}], gpg: {mode, keys}}]}}, or NULL.
 * A result is {checks: [{name, problems: [text]}]}, as a repo-server reports it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef enum {
    INTEGRITY_NONE,
    INTEGRITY_HEAD,   /* the commit, or instead the annotated tag that names it */
    INTEGRITY_STRICT, /* that tag, and every commit back to the root or to a seal */
} IntegrityMode;

typedef struct {
    IntegrityMode mode;
    const json_t *keys; /* array of key ids or fingerprints, borrowed from integrity */
} IntegrityPolicy;

/* The one policy for a Git repository. Two that match, a bad pattern or an unknown mode are ERR_INVALID: a mistake must
 * not turn verification off. */
MUST_USE Error *integrity_policy(const json_t *integrity, const char *repo_url, IntegrityPolicy *out);

typedef enum {
    SIGNATURE_ABSENT,
    SIGNATURE_GOOD,
    SIGNATURE_BAD,
    SIGNATURE_EXPIRED,
    SIGNATURE_KEY_EXPIRED,
    SIGNATURE_KEY_REVOKED,
    SIGNATURE_KEY_UNKNOWN,
} SignatureState;

/* Of one commit or tag. */
typedef struct {
    const char *revision, *author, *key_id;
    SignatureState state;
} RevisionSignature;

bool integrity_accepts(const IntegrityPolicy *policy, const RevisionSignature *signature);
/* The result for these signatures, newest first. It names the first ten problems, and each key once. */
json_t *integrity_result(const IntegrityPolicy *policy, const RevisionSignature *signatures, size_t count);
/* ERR_DENIED with the result's problems, each after the prefix, or NULL if it has none. */
MUST_USE Error *integrity_result_error(const json_t *result, const char *prefix);

/* The project's sourceIntegrity, or NULL if it has no policies. Its signatureKeys count only then. */
const json_t *project_source_integrity(const json_t *project);
/* Whether the project wants a signature on this ApplicationSource, or cannot tell. */
bool project_requires_signed(const json_t *project, const json_t *source);
/* NULL if the project lets that source be synced at that revision, given a render's two reports. A report that is due
 * and missing is an error. A repo-server before Argo CD 3.5 gives only gpg_text, which is enough for the mode `head`.
 */
MUST_USE Error *project_check_signed(const json_t *project, const json_t *sources, size_t index, const char *revision,
                                     const json_t *result, const char *gpg_text);
