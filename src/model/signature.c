#include "model/signature.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/doc.h"

enum { MAX_LINES = 40, KEY_ID_LENGTH = 16, FINGERPRINT_LENGTH = 40 };

typedef enum { VERDICT_UNKNOWN, VERDICT_GOOD, VERDICT_BAD, VERDICT_INVALID } Verdict;

typedef struct {
    Verdict verdict;
    Str cipher, key_id, message;
} Signature;

/* The last 16 digits of a key id or fingerprint; empty if it is neither. */
static Str key_id_of(Str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isxdigit((unsigned char)text.ptr[i]))
            return STR("");
    if (text.len != KEY_ID_LENGTH && text.len != FINGERPRINT_LENGTH)
        return STR("");
    return (Str){text.ptr + text.len - KEY_ID_LENGTH, KEY_ID_LENGTH};
}

static bool skip(Str *rest, const char *prefix)
{
    if (!str_starts(*rest, prefix))
        return false;
    *rest = str_trim((Str){rest->ptr + strlen(prefix), rest->len - strlen(prefix)});
    return true;
}

/* gpg:     using RSA key 4AEE18F83AFDEB23 */
static bool parse_key(Str line, Signature *signature)
{
    if (!skip(&line, "gpg: ") || !skip(&line, "using ") || !str_cut(line, ' ', &signature->cipher, &line) ||
        !skip(&line, "key "))
        return false;
    signature->key_id = key_id_of(line);
    return signature->key_id.len > 0;
}

/* gpg: Good signature from "A Name <a@example.com>" [ultimate] */
static bool parse_verdict(Str line, Signature *signature)
{
    Str word, identity, trust;
    if (str_starts(line, "gpg: Can't check signature: ")) {
        signature->verdict = VERDICT_INVALID;
        signature->message = line;
        return true;
    }
    if (!skip(&line, "gpg: ") || !str_cut(line, ' ', &word, &line) || !skip(&line, "signature from \"") ||
        !str_cut(line, '"', &identity, &trust) || !str_starts(trust, " [") || !str_ends(trust, "]"))
        return false;
    signature->verdict = str_is(word, "Good") ? VERDICT_GOOD : str_is(word, "BAD") ? VERDICT_BAD : VERDICT_INVALID;
    signature->message = word;
    return true;
}

static bool is_issuer(Str line)
{
    return skip(&line, "gpg: ") && str_starts(line, "issuer ");
}

static Signature signature_parse(const char *text)
{
    Signature signature = {0};
    Str rest = str_of(text), line;
    enum { SEEK_START, SEEK_KEY, SEEK_VERDICT } state = SEEK_START;
    for (int count = 1; count < MAX_LINES && str_next(&rest, '\n', &line); count++) {
        if (state == SEEK_START) {
            state = str_starts(line, "gpg: Signature made ") ? SEEK_KEY : SEEK_START;
        } else if (state == SEEK_KEY) {
            if (!parse_key(line, &signature))
                return (Signature){.message = STR("gpg named no key")};
            state = SEEK_VERDICT;
        } else if (!is_issuer(line)) {
            return parse_verdict(line, &signature) ? signature : (Signature){.message = STR("gpg gave no verdict")};
        }
    }
    return (Signature){.message = STR("gpg reported no complete verification")};
}

bool signature_key_is_among(Str key_id, const json_t *keys)
{
    key_id = key_id_of(key_id);
    DOC_EACH(key, keys) {
        Str allowed = key_id_of(str_of(doc_str(key, json_is_string(key) ? "" : "keyID")));
        if (allowed.len > 0 && allowed.len == key_id.len && strncasecmp(allowed.ptr, key_id.ptr, key_id.len) == 0)
            return true;
    }
    return false;
}

Error *signature_check(const char *gpg_text, const json_t *signature_keys, const char *revision)
{
    if (text_empty(gpg_text))
        return error_new(ERR_DENIED, "Target revision %s in Git is not signed, but a signature is required", revision);
    Signature signature = signature_parse(gpg_text);
    if (signature.verdict == VERDICT_INVALID)
        return error_new(ERR_DENIED,
                         "Found signature made with " STR_FMT " key " STR_FMT
                         ", but verification result was invalid: '" STR_FMT "'",
                         STR_ARG(signature.cipher), STR_ARG(signature.key_id), STR_ARG(signature.message));
    if (signature.verdict != VERDICT_GOOD)
        return error_new(ERR_DENIED, "Could not verify commit signature on revision '%s': " STR_FMT, revision,
                         STR_ARG(signature.verdict == VERDICT_BAD ? STR("the signature is bad") : signature.message));
    if (!signature_key_is_among(signature.key_id, signature_keys))
        return error_new(ERR_DENIED,
                         "Found good signature made with " STR_FMT " key " STR_FMT
                         ", but this key is not allowed in AppProject",
                         STR_ARG(signature.cipher), STR_ARG(signature.key_id));
    return NULL;
}

bool signature_is_good(const char *gpg_text)
{
    return signature_parse(gpg_text).verdict == VERDICT_GOOD;
}

char *signature_describe(const char *gpg_text)
{
    static const char *const names[] = {[VERDICT_GOOD] = "Good", [VERDICT_BAD] = "Bad", [VERDICT_INVALID] = "Invalid"};
    if (text_empty(gpg_text))
        return text_dup("Revision is not signed.");
    Signature signature = signature_parse(gpg_text);
    if (signature.verdict == VERDICT_UNKNOWN)
        return text_printf("UNKNOWN signature: " STR_FMT, STR_ARG(signature.message));
    return text_printf("%s signature from " STR_FMT " key " STR_FMT, names[signature.verdict],
                       STR_ARG(signature.cipher), STR_ARG(signature.key_id));
}

bool signatures_enabled(void)
{
    const char *setting = getenv("ARGOCD_GPG_ENABLED");
    return !setting || (strcasecmp(setting, "false") != 0 && strcasecmp(setting, "no") != 0);
}
