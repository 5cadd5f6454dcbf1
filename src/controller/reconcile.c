#include "controller/reconcile.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "controller/app_metrics.h"
#include "controller/calm.h"
#include "controller/claims.h"
#include "controller/clusters.h"
#include "controller/holder.h"
#include "controller/manifests.h"
#include "controller/queue.h"
#include "controller/refresh.h"
#include "controller/shadow.h"
#include "controller/track.h"
#include "controller/validate.h"
#include "model/app.h"

Error *reconcile_postpone(Pass *pass, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    free(pass->entry->work->waiting);
    pass->entry->work->waiting = text_vprintf(format, args);
    va_end(args);
    return error_new(ERR_CANCELLED, "postponed");
}

static void pass_drop(Pass *pass)
{
    arena_drop(&pass->arena);
    cluster_view_drop(&pass->view);
    settings_drop((Settings **)&pass->settings);
    json_decref(pass->app);
    json_decref(pass->stored);
    json_decref(pass->events);
}

/* Sets *unchanged to the latest manifests, if they are the same as those that the status is about. */
static Error *probe(Pass *pass, const Rendered **unchanged)
{
    AppWork *work = pass->entry->work;
    if (pass->invalid || !work->latest || !pass->view->ready || text_is(pass->entry->sync, "Unknown"))
        return NULL;
    json_auto_t *sources = app_sources(pass->app), *revisions = json_array();
    const Rendered *rendered = NULL;
    Error *err = manifests_get(pass, &(CompareRequest){COMPARE_REFRESH}, sources, revisions, &rendered);
    if (error_is(err, ERR_CANCELLED))
        return err;
    if (error_discard(err) || rendered->content != work->compared_content)
        return NULL;
    claims_extend(pass->entry, revisions);
    *unchanged = rendered;
    return NULL;
}

static Error *act(Pass *pass, Error *(*step)(Pass *))
{
    pass->entry->work->acting = true;
    Error *err = step(pass);
    pass->entry->work->acting = false;
    pass->operated = !err;
    return err;
}

static Error *operate(Pass *pass, bool *ended)
{
    AppWork *work = pass->entry->work;
    bool automated = doc_bool(pass->app, "operation.initiatedBy.automated");
    TRY(holder_acquire(pass));
    TRY(act(pass, operation_step));
    *ended = !doc_get(pass->app, "operation");
    if (!*ended)
        return NULL;
    pass->ended_operation = arena_json_take(&pass->arena, json_incref(doc_get(pass->app, "status.operationState")));
    work->claims_since_ms = work->not_before_ms = 0;
    /* A person may have synced a commit that we have not seen, and we must not heal it away. */
    if (!automated)
        work->fresh_since_ms = work->resolved_since_ms = clock_ms();
    return NULL;
}

/* Refreshes after a step. If that must wait, what the step did is stored all the same. */
static Error *refresh_after(Pass *pass, bool poll)
{
    pass->entry->work->wanted |= poll ? WANT_POLL : 0;
    AUTO(error_drop) Error *err = refresh_app(pass, poll);
    if (error_is(err, ERR_CANCELLED) && pass->operated && !task_is_cancelled())
        TRY(pass_commit(pass));
    if (!err)
        pass->entry->work->wanted &= poll ? ~(unsigned)WANT_POLL : ~0U;
    return MOVE(err);
}

static Error *advance(Pass *pass, bool poll)
{
    bool ended = false;
    if (doc_get(pass->app, "operation"))
        TRY(operate(pass, &ended));
    if (!doc_get(pass->app, "operation") && app_is_deleted(pass->app)) {
        TRY(pass_commit(pass));
        TRY(act(pass, deletion_step));
        TRY(pass_commit(pass));
    }
    if (pass->gone)
        return NULL;
    bool had_operation = doc_get(pass->app, "operation") != NULL;
    TRY(refresh_after(pass, poll || ended));
    if (had_operation || !doc_get(pass->app, "operation"))
        return pass_commit(pass);

    /* Automated sync has staged an operation, whose first step stores it together with the status. */
    TRY(operate(pass, &ended));
    TRY(refresh_after(pass, ended));
    if (ended && doc_get(pass->app, "operation"))
        pass_again_in(pass, 0);
    return pass_commit(pass);
}

static bool is_calm(const Pass *pass, unsigned wanted)
{
    return wanted == WANT_POLL && calm_holds(pass->entry) && !pass->invalid &&
           !error_discard(live_complete(pass->live));
}

static Error *attend(Pass *pass, unsigned wanted)
{
    AppEntry *entry = pass->entry;
    const Rendered *unchanged = NULL;
    if ((wanted & WANT_PROBE) && !entry->operating && !entry->deleted)
        TRY(probe(pass, &unchanged));
    /* Others may have real work to do for this commit. */
    if (unchanged) {
        queue_wake(entry, (wanted & ~(unsigned)WANT_PROBE) | WANT_POLL,
                   wanted == WANT_PROBE ? LANE_BACKGROUND : LANE_NORMAL);
        return NULL;
    }
    TRY(refresh_check_published(pass));
    if (is_calm(pass, wanted))
        TRY(probe(pass, &unchanged));
    /* The probe may have waited. */
    if (unchanged && is_calm(pass, wanted))
        return calm_confirm(pass, unchanged);

    pass_begin_edits(pass);
    if (wanted == WANT_TREE && !pass->invalid && pass->view->ready) {
        TRY(refresh_tree(pass));
        return pass_commit(pass);
    }
    pass->tree_changed = wanted & WANT_TREE;
    calm_begin(entry);
    TRY(advance(pass, wanted & (WANT_POLL | WANT_PROBE)));
    calm_settle(pass);
    if (!doc_get(pass->app, "operation")) {
        rendered_drop(&entry->work->pinned);
        /* Also when somebody removed the operation: the next prune must wait for the others anew. */
        entry->work->claims_since_ms = 0;
    }
    return NULL;
}

/* A second request for a refresh, made while the annotation of the first was still there, left no trace. */
static void look_for_unseen_request(Pass *pass)
{
    for (uint32_t i = 0; i < pass->entry->source_count; i++)
        track_hint(pass->controller, pass->entry->sources[i].repo, 0);
}

static Error *run(Pass *pass, unsigned wanted)
{
    TRY(pass_load(pass));
    if (!validate_app(pass))
        return NULL;
    if (pass->options->shadow)
        return shadow_compare(pass);
    bool asked = doc_annotation(pass->app, REFRESH_ANNOTATION) != NULL;
    TRY(attend(pass, wanted));
    if (asked)
        look_for_unseen_request(pass);
    return NULL;
}

/* The status that would not fit is dropped, so the cause has to be stored without it. */
static void report_oversize(Pass *pass)
{
    if (!pass->stored)
        return;
    json_auto_t *app = json_deep_copy(pass->stored);
    const char *message = arena_printf(
        &pass->arena,
        "the status of this Application, with its %zu objects, is too large to store: split it into several",
        json_array_size(doc_get(pass->app, "status.resources")));
    app_set_condition(app, "ComparisonError", message, clock_wall_s());
    doc_set_str(app, "status.sync.status", "Unknown");
    bool asked = json_object_del(doc_get(app, "metadata.annotations"), REFRESH_ANNOTATION) == 0;
    json_auto_t *patch = doc_merge_diff(pass->stored, app);
    if (json_object_size(patch) == 0 || error_discard(pass_commit_patch(pass, patch)) || !asked)
        return;
    pass->entry->work->hard_refresh_begun = false;
    look_for_unseen_request(pass);
}

Error *reconcile(AppEntry *entry)
{
    Controller *controller = entry->controller;
    AppWork *work = entry->work;
    AUTO(pass_drop)
    Pass pass = {.controller = controller,
                 .entry = entry,
                 .options = controller->options,
                 .settings = settings_ref(controller->config.settings),
                 .key = entry->key,
                 .instance = entry->instance,
                 .slot = work->task_slot,
                 .events = json_array(),
                 .not_before_ms = &work->not_before_ms};
    unsigned wanted = work->wanted;
    work->wanted = 0;
    text_set(&work->waiting, NULL);
    int64_t began = clock_ms();
    Error *err = wanted ? run(&pass, wanted) : NULL;
    /* The summary that went with it was not stored. */
    if (err && pass.commit_failed)
        work->wanted |= WANT_TREE;
    if (err)
        work->wanted |= wanted;
    else if (wanted & (WANT_COMPARE | WANT_POLL))
        app_metrics_reconciled(&pass, clock_ms() - began);
    if (pass.commit_failed && error_is(err, ERR_TOO_LARGE))
        report_oversize(&pass);
    if (pass.commit_failed && error_is(err, ERR_NOT_FOUND))
        error_drop(&err);
    return err;
}
