/* Reads what gpg said about a commit or tag: a ManifestResponse's verifyResult. Pure. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* NULL if the text shows a good signature by one of an AppProject's spec.signatureKeys ([{keyID}]). Otherwise
 * ERR_DENIED, with the message for the ComparisonError condition. Empty text means unsigned. */
MUST_USE Error *signature_check(const char *gpg_text, const json_t *signature_keys, const char *revision);

/* RevisionMetadata's signatureInfo, such as "Good signature from RSA key 4AEE18F83AFDEB23". Released with free(). */
char *signature_describe(const char *gpg_text);

/* False if ARGOCD_GPG_ENABLED is "false" or "no", in which case nothing is verified or required. */
bool signatures_enabled(void);
