#include "controller/empty_sources.h"

#include <inttypes.h>

#include "base/hash.h"

static char *id_of(const json_t *source)
{
    return text_printf("%" PRIx64, hash_fast(str_of(source_view(source).path), source_repo_hash(source)));
}

static SourceType type_of(const Comparison *comparison, size_t source)
{
    return source_type_parse(str_of(doc_str(json_array_get(comparison->source_types, source), "")));
}

/* The Namespace of managedNamespaceMetadata is a target that no source gave. */
static bool is_rendered(const Comparison *comparison, const Resource *resource)
{
    return resource->target &&
           !(text_is(resource->key.kind, "Namespace") && app_sync_policy(comparison->context.app).namespace_metadata &&
             text_is(resource->key.name, app_destination_namespace(comparison->context.app)));
}

static bool is_empty(const Comparison *comparison, size_t source)
{
    for (const Resource *r = comparison->resources; r < comparison->resources + comparison->count; r++)
        if (r->source == source && is_rendered(comparison, r))
            return false;
    return type_of(comparison, source) != SOURCE_NONE;
}

static bool has_any_target(const Comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++)
        if (is_rendered(comparison, &comparison->resources[i]))
            return true;
    return false;
}

EmptySource empty_sources_find(Pass *pass, const Comparison *comparison)
{
    EmptySource found = {0};
    bool has_others = has_any_target(comparison);
    DOC_EACH(source, comparison->sources) {
        AUTO_FREE char *id = id_of(source);
        if (found.is_plugin || !is_empty(comparison, source_index) ||
            (has_others && doc_array_has(doc_get(pass->record, "emptySources"), id)))
            continue;
        SourceView view = source_view(source);
        found =
            (EmptySource){arena_printf(&pass->arena, "%ssource %zu (%s)",
                                       has_others ? "" : "auto-sync will wipe out all resources: ", source_index + 1,
                                       *view.chart ? view.chart : view.path),
                          type_of(comparison, source_index) == SOURCE_PLUGIN};
    }
    return found;
}

void empty_sources_note(Pass *pass, const Comparison *comparison, bool anything_at_stake)
{
    json_auto_t *known = json_array();
    DOC_EACH(source, json_array_size(comparison->sources) > 1 ? comparison->sources : NULL) {
        AUTO_FREE char *id = id_of(source);
        if (is_empty(comparison, source_index) &&
            (!anything_at_stake || doc_array_has(doc_get(pass->record, "emptySources"), id)))
            json_array_append_new(known, json_string(id));
    }
    doc_set_take(pass->record, "emptySources", json_array_size(known) > 0 ? MOVE(known) : NULL);
}
