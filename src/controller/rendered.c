#include "controller/rendered.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sync/generated.h"

static void evict(KeptText *kept)
{
    Rendered *rendered = (Rendered *)kept;
    for (size_t i = 0; i < rendered->count; i++)
        buf_drop(&rendered->results[i]->manifests);
    rendered->evicted = true;
}

Rendered *rendered_new(size_t count)
{
    Rendered *rendered = NEW(Rendered);
    *rendered = (Rendered){.kept.evict = evict,
                           .count = count,
                           .results = mem_new(count + 1, sizeof(RenderResult *)),
                           .generated = mem_new(count + 1, sizeof(Generated))};
    return rendered;
}

Rendered *rendered_read(Rendered *rendered, PassBudget *budget)
{
    if (!rendered)
        return NULL;
    rendered->sharers++;
    rendered->kept.readers++;
    size_t bytes = 0;
    for (size_t i = 0; i < rendered->count; i++)
        bytes += rendered->results[i]->manifests.len;
    kept_text_use(&rendered->kept, budget, bytes);
    return rendered;
}

void rendered_release(Rendered **handle)
{
    if (*handle)
        (*handle)->kept.readers--;
    rendered_drop(handle);
}

bool rendered_restore(Rendered *rendered, Rendered *again)
{
    if (rendered->content != again->content)
        return false;
    for (size_t i = 0; i < rendered->count; i++) {
        rendered->results[i]->manifests = again->results[i]->manifests;
        again->results[i]->manifests = (Buf){0};
    }
    rendered->evicted = false;
    return true;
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
    kept_text_drop(&rendered->kept);
    for (size_t i = 0; i < rendered->count; i++) {
        render_result_drop(&rendered->results[i]);
        json_decref(rendered->generated[i].fields);
    }
    free(rendered->results);
    free(rendered->generated);
    mem_drop(handle);
}

void rendered_measure(Rendered *rendered)
{
    size_t bytes = 0, count = 0, largest = 0;
    rendered->content = 0;
    for (size_t i = 0; i < rendered->count; i++) {
        const RenderResult *result = rendered->results[i];
        rendered->content = hash_fast(buf_view(&result->manifests), rendered->content + result->source_type);
        bytes += result->manifests.len;
        Str manifest;
        for (size_t at = 0; render_result_next(result, &at, &manifest); count++)
            largest = MAX(largest, manifest.len);
    }
    rendered->cost = cost_of_manifests(bytes, count, largest);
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
