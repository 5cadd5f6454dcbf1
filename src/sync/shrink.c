#include "sync/shrink.h"

#include <string.h>

enum { LONG_MESSAGE_SIZE = 256, SHORT_MESSAGE_SIZE = 200, FEW_RESULTS = 100 };

static bool is_routine(const json_t *result)
{
    return !doc_get(result, "hookType") && !doc_is(result, "hookPhase", "Failed") &&
           !doc_is(result, "hookPhase", "Error") &&
           (doc_is(result, "status", "Synced") || doc_is(result, "status", "Pruned"));
}

static bool drop_details(json_t *results)
{
    bool changed = false;
    DOC_EACH(result, results) {
        changed |= json_object_del(result, "images") == 0;
        const char *message = doc_str(result, "message");
        if (is_routine(result)) {
            changed |= json_object_del(result, "message") == 0;
        } else if (strlen(message) > LONG_MESSAGE_SIZE) {
            doc_set_take(result, "message", doc_string((Str){message, SHORT_MESSAGE_SIZE}));
            changed = true;
        }
    }
    return changed;
}

static bool drop_results(json_t *state)
{
    const json_t *results = doc_get(state, "syncResult.resources");
    json_auto_t *kept = json_array();
    DOC_EACH(result, results)
        if (!is_routine(result) && json_array_size(kept) < FEW_RESULTS)
            json_array_append(kept, result);
    if (json_array_size(kept) == json_array_size(results))
        return false;
    doc_set_copy(state, "syncResult.resources", json_array_size(kept) > 0 ? kept : NULL);
    return true;
}

bool operation_shrink(json_t *state)
{
    if (drop_details(doc_get(state, "syncResult.resources")))
        return true;
    /* Once an attempt has ended, its results are only for people. */
    return doc_get(state, "finishedAt") && drop_results(state);
}
