/* A webhook, a policy or a proxy may quote a Secret's value in any form, an old one too, so no search of their text can
 * make it safe. Only sentences that the API server is known to make without a value are passed on. */
#include "diff/refusal.h"

#include <stdlib.h>

#include "base/doc.h"
#include "diff/secret.h"
#include "diff/value.h"

#define WITHHELD "its words may quote the Secret, so they are not shown (`kubectl apply --dry-run=server` prints them)"
#define CONFLICT_OPENING "Operation cannot be fulfilled on "

enum { HTTP_UNPROCESSABLE = 422, MAX_NAME_LENGTH = 253 };

/* The words before the quoted name of whoever refused, and what we call them. */
static const struct {
    const char *opening, *who, *verb;
    char closing;
} admitters[] = {
    {"admission webhook \"", "admission webhook", "denied the request", '"'},
    {"failed calling webhook \"", "admission webhook", "could not be called", '"'},
    {"is forbidden: ValidatingAdmissionPolicy '", "ValidatingAdmissionPolicy", "denied the request", '\''},
    {"is invalid: : ValidatingAdmissionPolicy '", "ValidatingAdmissionPolicy", "denied the request", '\''},
    {"is forbidden: policy '", "admission policy", "denied the request", '\''},
};

/* What follows the resource and the object's name in the API server's own refusals. */
static const char *const harmless_endings[] = {
    " not found",
    " already exists",
    ": the object has been modified",
    ": Precondition failed",
    " is forbidden: User \"",
    " is forbidden: exceeded quota",
    " is forbidden: unable to create new content",
};

static const struct {
    const char *reason, *words;
    bool quotes_value;
} cause_kinds[] = {
    {"FieldValueRequired", "Required value"},
    {"FieldValueForbidden", "Forbidden"},
    {"FieldValueTooLong", "Too long"},
    {"FieldValueNotSupported", "Unsupported value", true},
    {"FieldValueDuplicate", "Duplicate value", true},
};

/* A patch that cannot be decoded is quoted back whole, with the rest of the object merged in. */
static void omit_quoted_patch(Error *err)
{
    static const char marker[] = "patch: Invalid value: \"";
    char *start = strstr(err->message, marker);
    if (!start)
        return;
    start += strlen(marker);
    const char *end = start;
    while (*end && *end != '"')
        end += end[0] == '\\' && end[1] ? 2 : 1;
    memmove(start, end, strlen(end) + 1);
}

static void name_keys(Buf *out, const json_t *object, const char *text)
{
    const json_t *maps[] = {doc_get(object, "data"), doc_get(object, "stringData")};
    for (size_t i = 0; i < COUNT(maps); i++)
        VALUE_EACH_MEMBER(key, value, maps[i])
            if (strstr(text, key))
                buf_printf(out, ", naming the key \"%s\"", key);
}

/* The first in the message counts, as what follows it is that admitter's own text. */
static bool describe_admission(Buf *out, const json_t *object, const char *message)
{
    const char *first = NULL;
    size_t which = 0;
    for (size_t i = 0; i < COUNT(admitters); i++) {
        const char *found = strstr(message, admitters[i].opening);
        if (found && (!first || found < first)) {
            first = found;
            which = i;
        }
    }
    Str name, rest;
    if (!first || !str_cut(str_of(first + strlen(admitters[which].opening)), admitters[which].closing, &name, &rest) ||
        name.len > MAX_NAME_LENGTH)
        return false;
    buf_printf(out, "%s \"" STR_FMT "\" %s", admitters[which].who, STR_ARG(name), admitters[which].verb);
    name_keys(out, object, rest.ptr);
    buf_add(out, "; " WITHHELD);
    return true;
}

static bool is_harmless(const json_t *status)
{
    const char *message = doc_str(status, "message");
    const char *subject = message + (text_starts(message, CONFLICT_OPENING) ? strlen(CONFLICT_OPENING) : 0);
    const char *ending = strchrnul(subject, ' ');
    if (text_starts(ending, " \"") && strchr(ending + 2, '"'))
        ending = strchr(ending + 2, '"') + 1;
    for (size_t i = 0; i < COUNT(harmless_endings); i++)
        if (text_starts(ending, harmless_endings[i]))
            return true;
    return text_is(message, "Unauthorized");
}

static void describe_cause(Buf *out, const json_t *cause)
{
    const char *field = doc_str(cause, "field"), *message = doc_str(cause, "message"), *words = "Invalid value";
    for (size_t i = 0; i < COUNT(cause_kinds); i++)
        if (doc_is(cause, "reason", cause_kinds[i].reason))
            words = cause_kinds[i].quotes_value ? cause_kinds[i].words : message;
    if (text_is(field, "metadata.name") || text_is(field, "metadata.namespace"))
        words = message;
    buf_printf(out, "%s: %s%s", field, words,
               words != message && text_ends(message, ": field is immutable") ? ": field is immutable" : "");
}

static bool describe_causes(Buf *out, const json_t *status)
{
    size_t count = 0;
    DOC_EACH(cause, doc_get(status, "details.causes")) {
        if (!*doc_str(cause, "field") || doc_is(cause, "field", "patch"))
            continue;
        buf_add(out, count++ ? ", " : "");
        describe_cause(out, cause);
    }
    return count > 0;
}

static char *describe_without_values(const Error *err, const json_t *object, const json_t *status)
{
    AUTO_FREE char *fault = secret_is_meant(object) ? secret_find_fault(object) : NULL;
    AUTO(buf_drop) Buf reason = {0};
    bool invalid = fault && err->kind != ERR_DENIED;
    if (invalid) {
        buf_add(&reason, fault);
    } else if (!describe_admission(&reason, fault ? NULL : object, doc_str(status, "message"))) {
        if (is_harmless(status))
            return text_dup(err->message);
        invalid = !fault && describe_causes(&reason, status);
    }
    if (reason.len == 0 && err->kind == ERR_TOO_LARGE)
        buf_add(&reason, "it is too large for the API server");
    else if (reason.len == 0)
        buf_printf(&reason, "the server answered HTTP %d; " WITHHELD, err->code);
    return text_printf("%s \"%s\" %s: %s", doc_str(object, "kind"), doc_str(object, "metadata.name"),
                       invalid ? "is invalid" : "was refused", buf_text(&reason));
}

void refusal_interpret(Error *err, const json_t *object, Str reply, bool was_json_patch)
{
    if (err->code == 0)
        return;
    json_auto_t *status = doc_load(reply);
    /* An object that is invalid comes with causes. */
    if (was_json_patch && err->code == HTTP_UNPROCESSABLE && !doc_get(status, "details.causes") &&
        !text_starts(err->message, admitters[0].opening)) {
        err->kind = ERR_CONFLICT;
        text_set(&err->message, "the object no longer has the values that the patch was made for");
    } else if (secret_is_within(object)) {
        char *message = describe_without_values(err, object, status);
        free(err->message);
        err->message = message;
    } else {
        omit_quoted_patch(err);
    }
}
