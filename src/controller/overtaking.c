#include "controller/overtaking.h"

#include "base/clock.h"
#include "base/log.h"
#include "controller/comparison.h"
#include "controller/manifests.h"
#include "sync/state.h"

/* A result has the destination's namespace even if its kind has none. */
static const json_t *target_of(const Comparison *comparison, const json_t *result)
{
    for (const Resource *r = comparison->resources; r < comparison->resources + comparison->count; r++)
        if (doc_is(result, "name", r->key.name) && doc_is(result, "kind", r->key.kind) &&
            text_is(doc_str(result, "group"), r->key.group) &&
            (text_empty(r->key.ns) || doc_is(result, "namespace", r->key.ns)))
            return r->target;
    return NULL;
}

static bool changes_what_is_awaited(const json_t *state, const Comparison *pinned, const Comparison *latest)
{
    DOC_EACH(result, doc_get(state, "syncResult.resources")) {
        const json_t *before = overtake_awaits(result) ? target_of(pinned, result) : NULL;
        const json_t *after = before ? target_of(latest, result) : NULL;
        if (before && !after)
            return true;
        Str text = before ? comparison_manifest(pinned, before) : STR("");
        if (before && !(text.len > 0 ? str_eq(text, comparison_manifest(latest, after)) : json_equal(before, after)))
            return true;
    }
    return false;
}

PassResult overtaking_consider(Pass *pass, const Comparison *latest, OvertakeChance *out)
{
    *out = OVERTAKE_NEVER;
    const json_t *state = app_operation_state(pass->app), *result = doc_get(state, "syncResult");
    /* In the pause after a wave, nobody has looked at its health yet. */
    bool awaits_health = pass->outlook.kind == WAIT_HEALTH && pass->owned->pacing.not_before_ms <= clock_ms();
    Overtaking overtaking = overtake_judge(state, awaits_health, clock_wall_ms());
    if (overtaking.chance == OVERTAKE_NEVER || latest->failed ||
        operation_is_of(state, latest->sources, latest->revisions))
        return pass_result(NULL);
    if (overtaking.wait_ms > 0) {
        pass_again_in(pass, overtaking.wait_ms);
        return pass_result(NULL);
    }
    ManifestsRequest request = {.for_operation = true,
                                .sources = arena_json_take(&pass->arena, sources_of(result)),
                                .revisions = arena_json_take(&pass->arena, revisions_of(result)),
                                .prunes_nothing = true};
    Obtained obtained;
    PASS_TRY(manifests_get(pass, &request, &obtained));
    if (obtained.rendered && obtained.rendered->content == latest->content)
        return pass_result(NULL);
    if (overtaking.chance == OVERTAKE_IF_CHANGED) {
        Comparison *pinned = NULL;
        PASS_TRY(comparison_make(pass, &request, &pinned));
        if (pinned->failed || !changes_what_is_awaited(state, pinned, latest))
            return pass_result(NULL);
    }
    *out = overtaking.chance;
    return pass_result(NULL);
}

void overtaking_stage(Pass *pass, const Comparison *latest, OvertakeChance chance)
{
    AUTO(strlist_drop) StrList revisions = doc_to_strlist(latest->revisions);
    AUTO_FREE char *text = strlist_join(&revisions, ", ");
    log_app(LOG_INFO, pass->key, "the manifests at %s take over from the sync that is stuck", text);
    overtake_mark(app_operation_state(pass->app), chance, text);
    pass_again_in(pass, 0);
}
