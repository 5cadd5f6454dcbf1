#include "controller/shadow.h"

#include "base/clock.h"
#include "base/log.h"
#include "compare/verdict.h"
#include "controller/queue.h"
#include "model/app.h"

/* Argo CD takes a moment to write what it has seen, so a difference counts only once it has lasted. */
enum { CONFIRM_MS = 3000, RETRY_MS = 10000 };

static char *prunes_of(const json_t *resources)
{
    AUTO(strlist_drop) StrList names = {0};
    DOC_EACH(resource, resources)
        if (doc_bool(resource, "requiresPruning") && doc_is(resource, "status", "OutOfSync"))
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

static Error *find_differences(Pass *pass, Buf *out)
{
    const json_t *status = doc_get(pass->app, "status");
    if (pass->invalid) {
        add_difference(out, "sync", "Unknown", doc_str(status, "sync.status"));
        if (out->len > 0)
            buf_printf(out, " (%s)", pass->invalid);
        return NULL;
    }
    json_auto_t *revisions = app_one_or_many(doc_get(status, "sync"), "revision", "revisions");
    CompareRequest request = {COMPARE_REFRESH, .revisions = revisions,
                              .local_manifests = doc_get(status, "operationState.operation.sync.manifests")};
    Comparison *comparison = NULL;
    TRY(compare_app(pass, &request, &comparison));
    if (comparison_met_outage(comparison))
        queue_wake_in(pass->entry, WANT_POLL, RETRY_MS);
    Verdict verdict = verdict_reach(comparison, pass->options->persist_resource_health);
    AUTO_FREE char *our_prunes = prunes_of(verdict.resources);
    AUTO_FREE char *their_prunes = prunes_of(doc_get(status, "resources"));
    add_difference(out, "sync", doc_str(verdict.sync, "status"), doc_str(status, "sync.status"));
    add_difference(out, "health", health_name(verdict.health), doc_str(status, "health.status"));
    add_difference(out, "prune", our_prunes, their_prunes);
    if (out->len > 0 && comparison->failed)
        buf_printf(out, " (%s)", comparison_failure(comparison));
    return NULL;
}

Error *shadow_compare(Pass *pass)
{
    AppWork *work = pass->entry->work;
    /* Argo CD has no settled verdict yet, and its next write brings another pass. */
    if (!doc_get(pass->app, "status.sync.status") || (!pass->invalid && !app_compared_sources(pass->app)))
        return NULL;
    AUTO(buf_drop) Buf difference = {0};
    TRY(find_differences(pass, &difference));
    if (!text_is(work->difference, buf_text(&difference))) {
        if (work->difference_confirmed && difference.len == 0)
            log_app(LOG_INFO, pass->key, "shadow: agrees with Argo CD again");
        text_set(&work->difference, difference.len > 0 ? buf_text(&difference) : NULL);
        work->difference_confirmed = false;
        work->not_before_ms = clock_ms() + CONFIRM_MS;
    }
    if (!work->difference || work->difference_confirmed)
        return NULL;
    work->difference_confirmed = clock_ms() >= work->not_before_ms;
    if (work->difference_confirmed)
        log_app(LOG_WARN, pass->key, "shadow: differs from Argo CD in %s", work->difference);
    else
        pass_again_in(pass, work->not_before_ms - clock_ms());
    return NULL;
}
