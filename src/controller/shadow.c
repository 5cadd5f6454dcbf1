#include "controller/shadow.h"

#include "base/clock.h"
#include "base/log.h"
#include "compare/resource.h"
#include "compare/verdict.h"
#include "controller/comparison.h"
#include "controller/shadow_renders.h"
#include "report/changed_fields.h"

/* Argo CD takes a moment to write what it has seen, so a difference counts only once it has lasted. */
enum { CONFIRM_MS = 3000, RETRY_MS = 10000, OBJECTS_NAMED = 10 };

/* An object on which the two differ. */
typedef struct {
    const Resource *resource;
    const char *ours, *theirs;
    bool in_sync_status; /* as opposed to its health */
} Dispute;

typedef struct {
    Buf verdicts;      /* on the Application as a whole */
    const char *cause; /* why our comparison failed, if it did */
    const Comparison *comparison;
    Dispute disputes[OBJECTS_NAMED];
    size_t dispute_count; /* those past the array too */
} Findings;

static void findings_drop(Findings *findings)
{
    buf_drop(&findings->verdicts);
}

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

static void begin_aspect(Buf *out, const char *aspect)
{
    buf_printf(out, "%s%s: ", out->len > 0 ? "; " : "", aspect);
}

static void add_difference(Buf *out, const char *aspect, const char *ours, const char *theirs)
{
    if (text_is(ours, theirs))
        return;
    begin_aspect(out, aspect);
    buf_printf(out, "Flotilla %s, Argo CD %s", ours, theirs);
}

static void add_dispute(Findings *findings, Dispute dispute)
{
    if (text_is(dispute.ours, dispute.theirs))
        return;
    if (findings->dispute_count < OBJECTS_NAMED)
        findings->disputes[findings->dispute_count] = dispute;
    findings->dispute_count++;
}

static const char *key_text(Arena *arena, const json_t *resource)
{
    return arena_printf(arena, "%s/%s/%s/%s", doc_str(resource, "group"), doc_str(resource, "kind"),
                        doc_str(resource, "namespace"), doc_str(resource, "name"));
}

/* Argo CD keeps each object's health in Redis, unless it is told otherwise. Its verdict on the whole is then a bound.
 */
static void dispute_health(Findings *findings, const json_t *app, const Resource *resource, const json_t *theirs)
{
    HealthStatus ours = resource->health.status, their_worst = health_parse(doc_str(app, "status.health.status"));
    HealthStatus their_own = health_parse(doc_str(theirs, "health.status"));
    if (ours != HEALTH_NONE && their_own != HEALTH_NONE)
        add_dispute(findings, (Dispute){resource, health_name(ours), health_name(their_own)});
    else if (ours > their_worst)
        add_dispute(findings, (Dispute){resource, health_name(ours), "better"});
}

static void find_disputes(Pass *pass, const Verdict *verdict, Findings *findings)
{
    AUTO(map_drop) Map their_resources = {0};
    DOC_EACH(resource, app_resources(pass->app))
        map_put(&their_resources, key_text(&pass->arena, resource), resource);
    bool health_differs = verdict->health != health_parse(doc_str(pass->app, "status.health.status"));
    DOC_EACH(ours, verdict->resources) {
        const Resource *resource = &findings->comparison->resources[ours_index];
        const json_t *theirs = map_get(&their_resources, key_text(&pass->arena, ours));
        if (resource->target && doc_get(ours, "status"))
            add_dispute(findings, (Dispute){resource, sync_status_name(sync_status_of(ours)),
                                            theirs ? sync_status_name(sync_status_of(theirs)) : "lacks it", true});
        if (health_differs)
            dispute_health(findings, pass->app, resource, theirs);
    }
}

static PassResult find_differences(Pass *pass, Findings *findings)
{
    const json_t *status = doc_get(pass->app, "status");
    Buf *out = &findings->verdicts;
    findings->cause = pass->invalid;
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
    findings->cause = comparison_failure(comparison);
    if (comparison->failed)
        return pass_result(NULL);
    findings->comparison = comparison;
    if (app_sync_status(pass->app) != SYNC_UNKNOWN)
        find_disputes(pass, &verdict, findings);
    return pass->services->stock_source ? shadow_renders_compare(pass, &request) : pass_result(NULL);
}

/* Argo CD's status does not say where it sees a difference. So if we see none, these are the fields that are not
 * spelt as in Git. */
static Error *add_fields(Buf *out, const Comparison *comparison, const Resource *resource)
{
    AUTO(shown_drop) Shown shown = {0};
    AUTO(error_drop) Error *err = resource_show(comparison, resource, &shown);
    if (err)
        return error_is(err, ERR_CANCELLED) ? MOVE(err) : NULL;
    ChangedFieldsQuery query = {shown.diff.normalized_live, shown.diff.predicted_live};
    if (!resource->modified)
        query = (ChangedFieldsQuery){shown.live, shown.target, .only_wanted = true};
    json_auto_t *fields = changed_fields_find(&query);
    if (json_array_size(fields) > 0)
        buf_add(out, resource->modified ? ", in " : ", perhaps in ");
    changed_fields_write(out, fields);
    buf_add(out, shown.live ? "" : ", as it does not exist");
    return NULL;
}

/* The details, which are fields and the words of tools, are for the log alone. */
static Error *describe(const Pass *pass, const Findings *findings, bool with_details, Buf *out)
{
    buf_append(out, buf_view(&findings->verdicts));
    if (findings->dispute_count > 0)
        begin_aspect(out, "objects");
    for (size_t i = 0; i < MIN(findings->dispute_count, (size_t)OBJECTS_NAMED); i++) {
        const Dispute *dispute = &findings->disputes[i];
        LiveKey key = dispute->resource->key;
        buf_printf(out, "%s%s %s%s%s (Flotilla %s, Argo CD %s", i > 0 ? ", " : "", key.kind, key.ns, *key.ns ? "/" : "",
                   key.name, dispute->ours, dispute->theirs);
        if (with_details && dispute->in_sync_status)
            TRY(add_fields(out, findings->comparison, dispute->resource));
        buf_add(out, ")");
    }
    if (findings->dispute_count > OBJECTS_NAMED)
        buf_printf(out, " and %zu more", findings->dispute_count - OBJECTS_NAMED);
    const ShadowDifference *difference = &pass->owned->report.difference;
    if (findings->comparison && difference->renders) {
        begin_aspect(out, "manifests");
        buf_add(out, with_details ? difference->render_details : difference->renders);
    }
    if (with_details && findings->cause)
        buf_printf(out, " (%s)", findings->cause);
    return NULL;
}

PassResult shadow_compare(Pass *pass)
{
    ShadowDifference *difference = &pass->owned->report.difference;
    Pacing *pacing = &pass->owned->pacing;
    /* Argo CD has no settled verdict yet, and its next write brings another pass. */
    if (!doc_get(pass->app, "status.sync.status") || (!pass->invalid && !app_compared_sources(pass->app)))
        return pass_result(NULL);
    AUTO(findings_drop) Findings findings = {0};
    PASS_TRY(find_differences(pass, &findings));
    AUTO(buf_drop) Buf verdicts = {0};
    PASS_TRY(pass_result(describe(pass, &findings, false, &verdicts)));
    if (!text_is(difference->verdicts, buf_text(&verdicts))) {
        if (difference->confirmed && verdicts.len == 0)
            log_app(LOG_INFO, pass->key, "shadow: agrees with Argo CD again");
        text_set(&difference->verdicts, verdicts.len > 0 ? buf_text(&verdicts) : NULL);
        difference->confirmed = false;
        pacing->not_before_ms = clock_ms() + CONFIRM_MS;
    }
    if (!difference->verdicts || difference->confirmed)
        return pass_result(NULL);
    if (clock_ms() < pacing->not_before_ms) {
        pass_again_in(pass, pacing->not_before_ms - clock_ms());
        return pass_result(NULL);
    }
    AUTO(buf_drop) Buf details = {0};
    PASS_TRY(pass_result(describe(pass, &findings, true, &details)));
    difference->confirmed = true;
    log_app(LOG_WARN, pass->key, "shadow: differs from Argo CD in %s", buf_text(&details));
    return pass_result(NULL);
}
