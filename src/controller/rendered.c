#include "controller/rendered.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sync/generated.h"

static Remnant remnant_of(const RenderResult *result, const json_t *fields)
{
    Remnant remnant = {hash_fast(buf_view(&result->manifests), 0)};
    Str manifest;
    /* The fields are in the order of their objects. */
    for (size_t at = 0, place = 0, field = 0;
         field < json_array_size(fields) && render_result_next(result, &at, &manifest); place++) {
        size_t first = field;
        while (field < json_array_size(fields) && (size_t)doc_int(json_array_get(fields, field), "object") == place)
            field++;
        buf_append(&remnant.lines, field > first ? manifest : STR(""));
        buf_add_char(&remnant.lines, '\n');
    }
    return remnant;
}

static void evict(KeptText *kept)
{
    Rendered *rendered = (Rendered *)kept;
    rendered->evicted = mem_new(rendered->count, sizeof(Remnant));
    for (size_t i = 0; i < rendered->count; i++) {
        rendered->evicted[i] = remnant_of(rendered->results[i], rendered->generated[i].fields);
        buf_drop(&rendered->results[i]->manifests);
    }
}

static void drop_remnants(Rendered *rendered)
{
    for (size_t i = 0; rendered->evicted && i < rendered->count; i++)
        buf_drop(&rendered->evicted[i].lines);
    mem_drop(&rendered->evicted);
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

bool rendered_recover(const Rendered *rendered, size_t source, const RenderResult *again, Buf *out)
{
    const Remnant *remnant = &rendered->evicted[source];
    Str spared = buf_view(&remnant->lines), manifest;
    for (size_t at = 0; render_result_next(again, &at, &manifest);) {
        Str line;
        buf_append(out, str_next(&spared, '\n', &line) && line.len > 0 ? line : manifest);
        buf_add_char(out, '\n');
    }
    return hash_fast(buf_view(out), 0) == remnant->hash;
}

bool rendered_restore(Rendered *rendered, const Rendered *again)
{
    bool same = true;
    for (size_t i = 0; same && i < rendered->count; i++)
        same = rendered_recover(rendered, i, again->results[i], &rendered->results[i]->manifests);
    for (size_t i = 0; !same && i < rendered->count; i++)
        buf_drop(&rendered->results[i]->manifests);
    if (same)
        drop_remnants(rendered);
    return same;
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
    drop_remnants(rendered);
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
