#include "controller/shadow_renders.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/redact.h"
#include "report/changed_fields.h"
#include "report/render_differences.h"

enum { OBJECTS_NAMED = 10, RETRY_MS = 10000 };

static Error *compare_sources(Pass *pass, const Obtained *obtained, json_t *differences)
{
    ManifestSource *stock = pass->services->stock_source;
    for (size_t i = 0; i < obtained->rendered->count; i++) {
        RenderRequest request = obtained->requests[i];
        request.on_wait = NULL;
        request.no_cache = false;
        AUTO(render_result_drop) RenderResult *theirs = NULL;
        TRY(stock->generate(stock, &request, &theirs));
        TRY(render_differences_find(pass->settings, obtained->rendered->results[i], theirs, differences));
    }
    return NULL;
}

static char *describe(const json_t *differences, bool with_fields)
{
    AUTO(buf_drop) Buf text = {0};
    size_t count = json_array_size(differences);
    for (size_t i = 0; i < MIN(count, (size_t)OBJECTS_NAMED); i++) {
        const json_t *object = json_array_get(differences, i);
        const char *ns = doc_str(object, "namespace");
        buf_printf(&text, "%s%s %s%s%s", i > 0 ? ", " : "", doc_str(object, "kind"), ns, *ns ? "/" : "",
                   doc_str(object, "name"));
        if (doc_get(object, "only")) {
            buf_printf(&text, " (only from %s)", doc_str(object, "only"));
        } else if (with_fields) {
            buf_add(&text, " (");
            changed_fields_write(&text, doc_get(object, "fields"));
            buf_add(&text, ")");
        }
    }
    if (count > OBJECTS_NAMED)
        buf_printf(&text, " and %zu more", count - OBJECTS_NAMED);
    return count > 0 ? buf_take(&text) : NULL;
}

PassResult shadow_renders_compare(Pass *pass, const ManifestsRequest *request)
{
    ShadowDifference *difference = &pass->owned->report.difference;
    Obtained obtained;
    PASS_TRY(manifests_read(pass, request, &obtained));
    uint64_t mark = obtained.rendered ? (obtained.rendered->inputs + obtained.rendered->content) | 1 : 0;
    if (mark != 0 && mark == difference->renders_compared)
        return pass_result(NULL);
    json_auto_t *differences = json_array();
    AUTO(error_drop) Error *err = obtained.rendered ? compare_sources(pass, &obtained, differences) : NULL;
    if (error_is(err, ERR_CANCELLED))
        return pass_result(MOVE(err));
    free(difference->renders);
    free(difference->render_details);
    difference->renders = err ? text_dup("Argo CD's repo-server gave none") : describe(differences, false);
    /* Argo CD's repo-server passes on all that its tools print. */
    AUTO_FREE char *cause = err ? redact_quoted_input(str_of(err->message)) : NULL;
    difference->render_details = err ? text_printf("%s (%s)", difference->renders, cause) : describe(differences, true);
    difference->renders_compared = err ? 0 : mark;
    if (err)
        owned_wake_in(pass->owned, WANT_COMPARE, RETRY_MS);
    else if (obtained.rendered && !difference->renders)
        log_app(LOG_INFO, pass->key, "shadow: renders the same as Argo CD's repo-server");
    return pass_result(NULL);
}
