#include "controller/rendered.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sync/generated.h"

Rendered *rendered_new(size_t count)
{
    Rendered *rendered = NEW(Rendered);
    *rendered = (Rendered){.count = count,
                           .results = mem_new(count + 1, sizeof(RenderResult *)),
                           .generated = mem_new(count + 1, sizeof(Generated))};
    return rendered;
}

Rendered *rendered_ref(Rendered *rendered)
{
    rendered->sharers++;
    return rendered;
}

void rendered_drop(Rendered **handle)
{
    if (*handle && (*handle)->sharers > 0) {
        MOVE(*handle)->sharers--;
        return;
    }
    Rendered *rendered = *handle;
    if (!rendered)
        return;
    for (size_t i = 0; i < rendered->count; i++) {
        render_result_drop(&rendered->results[i]);
        json_decref(rendered->generated[i].fields);
    }
    free(rendered->results);
    free(rendered->generated);
    mem_drop(handle);
}

void rendered_hash_content(Rendered *rendered)
{
    rendered->content = 0;
    for (size_t i = 0; i < rendered->count; i++) {
        const RenderResult *result = rendered->results[i];
        rendered->content = hash_fast(buf_view(&result->manifests), rendered->content + result->source_type);
    }
}

StrList rendered_generated_fields(const Rendered *rendered)
{
    StrList all = {0};
    for (size_t i = 0; rendered && i < rendered->count; i++) {
        AUTO(strlist_drop) StrList fields = generated_describe(rendered->generated[i].fields);
        strlist_extend(&all, &fields);
    }
    return all;
}

bool rendered_can_try(const Rendered *rendered, size_t source)
{
    const RenderResult *result = rendered->results[source];
    /* Argo CD's repo-server, which gives no reason, would keep the new values for whoever asks next. */
    return result->source_type == SOURCE_HELM && *result->reason && !rendered->generated[source].fields;
}

void renders_drop(Renders *renders)
{
    rendered_drop(&renders->latest);
    rendered_drop(&renders->pinned);
}
