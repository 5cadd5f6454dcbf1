#include "render/variables.h"

#include <ctype.h>

#include "base/doc.h"

static void set_text(json_t *variables, const char *name, const char *value)
{
    json_object_set_new(variables, name, doc_string(str_of(value)));
}

json_t *variables_of_request(const RenderRequest *request)
{
    json_t *variables = json_object();
    set_text(variables, "ARGOCD_APP_NAME", request->app_name);
    set_text(variables, "ARGOCD_APP_NAMESPACE", request->namespace);
    set_text(variables, "ARGOCD_APP_PROJECT_NAME", request->project_name);
    set_text(variables, "ARGOCD_APP_SOURCE_REPO_URL", doc_str(request->repo, "repo"));
    set_text(variables, "ARGOCD_APP_SOURCE_PATH", doc_str(request->source, "path"));
    set_text(variables, "ARGOCD_APP_SOURCE_TARGET_REVISION", doc_str(request->source, "targetRevision"));
    return variables;
}

void variables_add_revision(json_t *variables, const char *revision)
{
    size_t length = strlen(revision);
    set_text(variables, "ARGOCD_APP_REVISION", revision);
    json_object_set_new(variables, "ARGOCD_APP_REVISION_SHORT", doc_string((Str){revision, MIN(length, 7)}));
    json_object_set_new(variables, "ARGOCD_APP_REVISION_SHORT_8", doc_string((Str){revision, MIN(length, 8)}));
}

/* The name that follows a dollar sign by the rules of Go's os.Expand, and how many bytes it takes up. */
static size_t read_name(const char *text, Str *name)
{
    *name = (Str){text, 0};
    if (*text == '{') {
        const char *close = strchr(text, '}');
        if (!close)
            return 1;
        *name = (Str){text + 1, (size_t)(close - text) - 1};
        return name->len + 2;
    }
    if (*text && strchr("*#$@!?-0123456789", *text))
        return name->len = 1;
    while (isalnum((unsigned char)text[name->len]) || text[name->len] == '_')
        name->len++;
    return name->len;
}

char *variables_expand(const json_t *variables, const char *text)
{
    AUTO(buf_drop) Buf out = {0};
    for (const char *dollar; (dollar = strchr(text, '$'));) {
        buf_append(&out, (Str){text, (size_t)(dollar - text)});
        Str name;
        size_t length = read_name(dollar + 1, &name);
        if (length == 0 || str_is(name, "$"))
            buf_add_char(&out, '$');
        else
            buf_append(&out, str_of(json_string_value(json_object_getn(variables, name.ptr, name.len))));
        text = dollar + 1 + length;
    }
    buf_add(&out, text);
    return buf_take(&out);
}

static void set_parameter(json_t *variables, const char *name, const char *suffix, const json_t *value)
{
    AUTO_FREE char *joined = text_printf("PARAM_%s%s%s", name, suffix ? "_" : "", suffix ? suffix : "");
    AUTO(buf_drop) Buf variable = {0};
    for (const unsigned char *at = (const unsigned char *)joined; *at; at++)
        if ((*at & 0xC0) != 0x80) /* one underscore a character, not a byte */
            buf_add_char(&variable, (char)(isalnum(*at) ? toupper(*at) : '_'));
    set_text(variables, buf_text(&variable), json_string_value(value));
}

static void add_parameters(json_t *variables, const json_t *parameters)
{
    AUTO(buf_drop) Buf all = {0};
    doc_write_go(&all, json_array_size(parameters) > 0 ? parameters : NULL);
    set_text(variables, "ARGOCD_APP_PARAMETERS", buf_text(&all));
    DOC_EACH(parameter, parameters) {
        const char *name = doc_str(parameter, "name");
        if (doc_get(parameter, "string"))
            set_parameter(variables, name, NULL, doc_get(parameter, "string"));
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(doc_get(parameter, "map"), key, value)
            set_parameter(variables, name, key, value);
        DOC_EACH(item, doc_get(parameter, "array")) {
            AUTO_FREE char *index = text_printf("%zu", item_index);
            set_parameter(variables, name, index, item);
        }
    }
}

void variables_add_plugin(json_t *variables, const json_t *plugin, const char *revision)
{
    if (!plugin)
        return;
    json_auto_t *known = json_copy(variables);
    variables_add_revision(known, revision);
    DOC_EACH(entry, doc_get(plugin, "env")) {
        AUTO_FREE char *name = text_printf("ARGOCD_ENV_%s", doc_str(entry, "name"));
        AUTO_FREE char *value = variables_expand(known, doc_str(entry, "value"));
        set_text(variables, name, value);
    }
    add_parameters(variables, doc_get(plugin, "parameters"));
}

Error *kube_version_numbers(const char *version, Buf *out)
{
    if (text_empty(version))
        return NULL;
    const char *start = version + strspn(version, " \t");
    start += *start == 'v';
    const char *end = start + strspn(start, "0123456789");
    size_t parts = end > start;
    for (; parts > 0 && end[0] == '.' && isdigit((unsigned char)end[1]); parts++)
        end += 1 + strspn(end + 1, "0123456789");
    if (parts < 2)
        return error_new(ERR_INVALID, "could not parse kubernetes version %s: expected a form like 1.33.0", version);
    buf_append(out, (Str){start, (size_t)(end - start)});
    return NULL;
}
