#include "controller/shadow.h"

#include "base/clock.h"
#include "base/log.h"
#include "compare/verdict.h"
#include "controller/comparison.h"

/* Argo CD takes a moment to write what it has seen, so a difference counts only once it has lasted. */
enum { CONFIRM_MS = 3000, RETRY_MS = 10000 };

static char *prunes_of(const json_t *resources)
{
    AUTO(strlist_drop) StrList names = {0};
    DOC_EACH(resource, resources)
        if (doc_bool(resource, "requiresPruning") && sync_status_of(resource) == SYNC_OUT_OF_SYNC)
            strlist_addf(&names, "%s %s/%s", doc_str(resource, "kind"), doc_str(resource, "namespace"),
                         doc_str(resource, "name"));
    strlist_sort_unique(&names);
    return names.len > 0 ? strlist_join(&names, ", ") : text_dup("nothing");
}

static void add_difference(Buf *out, const char *aspect, const char *ours, const char *theirs)
{
    if (!text_is(ours, theirs))
        buf_printf(out, "%s%s: Flotilla %s, Argo CD %s", out->len > 0 ? "; " : "", aspect, ours, theirs);
}

/* *cause is why our comparison failed, if it did. It may quote a tool's output, so it is for the log alone. */
static PassResult find_differences(Pass *pass, Buf *out, const char **cause)
{
    const json_t *status = doc_get(pass->app, "status");
    *cause = pass->invalid;
    if (pass->invalid) {
        add_difference(out, "sync", sync_status_name(SYNC_UNKNOWN), doc_str(status, "sync.status"));
        return pass_result(NULL);
    }
    json_auto_t *revisions = revisions_of(doc_get(status, "sync"));
    ManifestsRequest request = {.revisions = revisions,
                                .local_manifests = operation_request(app_operation_state(pass->app)).local_manifests};
    Comparison *comparison = NULL;
    PASS_TRY(comparison_make(pass, &request, &comparison));
    if (comparison_met_outage(comparison))
        owned_wake_in(pass->owned, WANT_POLL, RETRY_MS);
    Verdict verdict = verdict_reach(comparison, false);
    AUTO_FREE char *our_prunes = prunes_of(verdict.resources);
    AUTO_FREE char *their_prunes = prunes_of(app_resources(pass->app));
    add_difference(out, "sync", doc_str(verdict.sync, "status"), doc_str(status, "sync.status"));
    add_difference(out, "health", health_name(verdict.health), doc_str(status, "health.status"));
    add_difference(out, "prune", our_prunes, their_prunes);
    *cause = comparison_failure(comparison);
    return pass_result(NULL);
}

PassResult shadow_compare(Pass *pass)
{
    ShadowDifference *difference = &pass->owned->report.difference;
    Pacing *pacing = &pass->owned->pacing;
    /* Argo CD has no settled verdict yet, and its next write brings another pass. */
    if (!doc_get(pass->app, "status.sync.status") || (!pass->invalid && !app_compared_sources(pass->app)))
        return pass_result(NULL);
    AUTO(buf_drop) Buf verdicts = {0};
    const char *cause = NULL;
    PASS_TRY(find_differences(pass, &verdicts, &cause));
    if (!text_is(difference->verdicts, buf_text(&verdicts))) {
        if (difference->confirmed && verdicts.len == 0)
            log_app(LOG_INFO, pass->key, "shadow: agrees with Argo CD again");
        text_set(&difference->verdicts, verdicts.len > 0 ? buf_text(&verdicts) : NULL);
        difference->confirmed = false;
        pacing->not_before_ms = clock_ms() + CONFIRM_MS;
    }
    if (!difference->verdicts || difference->confirmed)
        return pass_result(NULL);
    difference->confirmed = clock_ms() >= pacing->not_before_ms;
    if (!difference->confirmed)
        pass_again_in(pass, pacing->not_before_ms - clock_ms());
    else if (cause)
        log_app(LOG_WARN, pass->key, "shadow: differs from Argo CD in %s (%s)", difference->verdicts, cause);
    else
        log_app(LOG_WARN, pass->key, "shadow: differs from Argo CD in %s", difference->verdicts);
    return pass_result(NULL);
}
