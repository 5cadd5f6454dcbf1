#include "controller/sibling_wait.h"

#include "base/clock.h"
#include "base/hash.h"
#include "sync/plan.h"

/* For how long, from its first use, the answer "clear" is believed. */
enum { CLEAR_FOR_MS = 2000 };

void sibling_wait_end(Pass *pass)
{
    SiblingWait *wait = &pass->owned->siblings;
    sibling_check_drop(&wait->check);
    map_drop(&wait->objects);
    wait->clear_since_ms = 0;
}

void sibling_wait_set_base(Pass *pass, const json_t *revisions)
{
    SiblingWait *wait = &pass->owned->siblings;
    json_decref(wait->base);
    wait->base = json_deep_copy(revisions);
}

static const json_t *base_of(Pass *pass)
{
    if (app_sync_status(pass->app) == SYNC_SYNCED && !doc_get(pass->record, "base"))
        return arena_json_take(&pass->arena, revisions_of(doc_get(pass->app, "status.sync")));
    const json_t *base = pass->owned->siblings.base ? pass->owned->siblings.base : doc_get(pass->record, "base");
    return base ? base : arena_json_take(&pass->arena, revisions_of(app_last_deployment(pass->app)));
}

static bool counts(const DeletionCandidate *candidate)
{
    return deletion_action(candidate->verdict) != DELETION_KEEP;
}

static bool covers(const SiblingWait *wait, const SiblingQuestion *question, uint64_t sources)
{
    if (!wait->check || wait->sources != sources ||
        (wait->clear_since_ms != 0 && clock_ms() - wait->clear_since_ms > CLEAR_FOR_MS))
        return false;
    for (size_t i = 0; i < question->count; i++)
        if (counts(&question->candidates[i]) &&
            !map_has(&wait->objects, doc_str(question->candidates[i].live, "metadata.uid")))
            return false;
    return true;
}

static void on_change(void *user)
{
    owned_wake(user, WANT_COMPARE, PRIORITY_URGENT);
}

static void start(Pass *pass, const SiblingQuestion *question)
{
    const Services *services = pass->services;
    SiblingWait *wait = &pass->owned->siblings;
    sibling_wait_end(pass);
    json_auto_t *objects = json_array();
    for (const DeletionCandidate *c = question->candidates; c < question->candidates + question->count; c++) {
        if (!counts(c))
            continue;
        map_put(&wait->objects, doc_str(c->live, "metadata.uid"), NULL);
        json_array_append_new(objects,
                              json_pack("{s:o,s:s,s:s,s:s}", "group", doc_string(object_group(c->live)), "kind",
                                        doc_str(c->live, "kind"), "namespace", doc_str(c->live, "metadata.namespace"),
                                        "name", doc_str(c->live, "metadata.name")));
    }
    wait->check = sibling_check_start(&(SiblingCheckSpec){.apps = services->apps,
                                                          .revisions = services->revisions,
                                                          .config = services->config,
                                                          .source = services->source,
                                                          .app = pass->owned->app,
                                                          .sources = question->sources,
                                                          .base_revisions = base_of(pass),
                                                          .own_revisions = question->own_revisions,
                                                          .objects = objects,
                                                          .known_broken = doc_str(pass->record, "brokenSibling"),
                                                          .cluster = pass->destination,
                                                          .is_cascade = question->is_cascade,
                                                          .on_change = on_change,
                                                          .user = pass->owned});
}

Error *sibling_wait_ask(Pass *pass, const SiblingQuestion *question, DeletionVerdict *out)
{
    SiblingWait *wait = &pass->owned->siblings;
    AUTO_FREE char *text = doc_dump(question->sources);
    uint64_t sources = hash_fast(str_of(text), question->is_cascade);
    if (!covers(wait, question, sources))
        start(pass, question);
    wait->sources = sources;
    TRY(sibling_check_settle(wait->check));
    DeletionVerdict verdict = sibling_check_verdict(wait->check);
    *out = (DeletionVerdict){verdict.reason, arena_text(&pass->arena, verdict.subject)};
    if (verdict.reason == REASON_NONE && wait->clear_since_ms == 0) {
        wait->clear_since_ms = clock_ms();
        sibling_wait_set_base(pass, sibling_check_revisions(wait->check));
        doc_remove(pass->record, "brokenSibling");
    }
    return NULL;
}

void sibling_wait_note(Pass *pass, bool waiting, DeletionVerdict verdict)
{
    if (!waiting) {
        doc_remove(pass->record, "base");
        doc_remove(pass->record, "brokenSibling");
        return;
    }
    if (!doc_get(pass->record, "base"))
        doc_set_copy(pass->record, "base", base_of(pass));
    if (verdict.reason == REASON_SIBLING_BROKEN)
        doc_set_str(pass->record, "brokenSibling", verdict.subject);
}
