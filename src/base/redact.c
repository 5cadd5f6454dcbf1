#include "base/redact.h"

#define HIDDEN "(not shown)"

typedef enum {
    IN_LINE,        /* the quotation is escaped, so it ends on its line */
    IN_TEXT,        /* it may have line breaks */
    IF_LINE_BREAKS, /* only one that has them is a manifest; any other is a path */
} Extent;

/* A quotation follows its opening, and may itself hold the closing words, so it runs to their last occurrence. Without
 * one it runs to the end. */
typedef struct {
    const char *opening, *closing;
    Extent extent;
} Quotation;

static const Quotation quotations[] = {
    /* Go's YAML and JSON libraries, and Kubernetes' */
    {"unknown anchor ", " referenced"},
    {"yaml: anchor ", " value contains itself"},
    {"invalid map key: "},
    {"cannot decode !!", " as a !!", IN_TEXT},
    {"cannot unmarshal !!", " into ", IN_TEXT},
    {", value: "},
    {"interface {}{", "}: json: "},
    {"} map[", "]}}", IN_TEXT},
    {"invalid document separator: "},
    {"invalid Yaml document separator: "},
    {"is missing in ", NULL, IN_TEXT},
    {", error found in ", NULL, IN_TEXT},
    /* Kustomize */
    {"literal sources ", ", expected key=value", IN_TEXT},
    {"]: line ", " has invalid utf8 bytes"},
    {"has invalid utf8 bytes "},
    {"with config: ", "`: ", IN_TEXT},
    {"JSON patch from ", NULL, IN_TEXT},
    {"[patch: ", "\"]"},
    {"node contents:", NULL, IN_TEXT},
    {"out of bounds for value ", NULL, IN_TEXT},
    {"accumulating resources from '", NULL, IF_LINE_BREAKS},
    {"evalsymlink failure on '", NULL, IF_LINE_BREAKS},
    /* Helm and its templates */
    {"range can't iterate over ", NULL, IN_TEXT},
    {"non-comparable type ", NULL, IN_TEXT},
    {"cannot parse template "},
    {"function execution for ", "\": template: "},
    {"error parsing regexp: ", NULL, IN_TEXT},
    {" data: key ", " has no value"},
    {"': '", "' does not match pattern"},
    {"': '", "' is not valid "},
    /* Jsonnet */
    {"(STRING_", NULL, IN_TEXT},
    {"(VERBATIM_STRING_", NULL, IN_TEXT},
};

static const char *last_occurrence(const char *text, const char *end, const char *needle)
{
    const char *last = NULL;
    for (const char *at = text; needle && (at = strstr(at, needle)) && at < end; at++)
        last = at;
    return last;
}

/* Where a quotation that starts at text ends; NULL if this is none. */
static const char *end_of(const Quotation *quotation, const char *text)
{
    if (quotation->extent == IF_LINE_BREAKS)
        return text[strcspn(text, "'\n")] == '\n' ? text + strlen(text) : NULL;
    const char *limit = quotation->extent == IN_LINE ? strchrnul(text, '\n') : text + strlen(text);
    const char *closing = last_occurrence(text, limit, quotation->closing);
    /* These words are too common to mean a quotation by themselves. */
    if (!closing && text_is(quotation->opening, "': '"))
        return NULL;
    return closing ? closing : limit;
}

char *redact_quoted_input(Str message)
{
    AUTO_FREE char *text = str_dup(message);
    Buf out = {0};
    for (const char *at = text; *at;) {
        const char *end = NULL, *opening = NULL;
        for (size_t i = 0; !end && i < COUNT(quotations); i++) {
            opening = quotations[i].opening;
            end = *at == *opening && text_starts(at, opening) ? end_of(&quotations[i], at + strlen(opening)) : NULL;
        }
        if (end)
            buf_printf(&out, "%s" HIDDEN, opening);
        else
            buf_add_char(&out, *at);
        at = end ? end : at + 1;
    }
    return buf_take(&out);
}
