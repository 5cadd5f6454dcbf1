/* Reads what gpg said about a commit or tag: a ManifestResponse's verifyResult. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

/* keys is a list of key ids or fingerprints, each a string or {keyID}. */
bool signature_key_is_among(Str key_id, const json_t *keys);

/* NULL if the text shows a good signature by one of such keys. Otherwise ERR_DENIED,
 * with the message for the ComparisonError condition. Empty text means unsigned. */
MUST_USE Error *signature_check(const char *gpg_text, const json_t *signature_keys, const char *revision);

/* By any key of the keyring. */
bool signature_is_good(const char *gpg_text);

/* RevisionMetadata's signatureInfo, such as "Good signature from RSA key 4AEE18F83AFDEB23". Released with free(). */
char *signature_describe(const char *gpg_text);

/* False if ARGOCD_GPG_ENABLED is "false" or "no", in which case nothing is verified or required. */
bool signatures_enabled(void);
