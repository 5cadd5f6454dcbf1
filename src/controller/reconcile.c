#include "controller/reconcile.h"

#include "base/clock.h"
#include "controller/cascade.h"
#include "controller/manifests.h"
#include "controller/operation.h"
#include "controller/operation_owner.h"
#include "controller/publish.h"
#include "controller/recheck.h"
#include "controller/refresh.h"
#include "controller/reserve.h"
#include "controller/shadow.h"
#include "controller/status.h"
#include "controller/validate.h"

enum {
    /* Other shards wait for the new revision before they prune, and commits may keep coming. */
    LONGEST_YIELD_MS = 10000,
    SLOW_PROBE_MS = 1000,
};

/* A pass, and how far it has got. */
typedef struct {
    Pass pass;
    PassFacts facts;
    const json_t *probed; /* the revisions that the probe found */
    int operations;       /* how many steps of one it has taken */
    bool poll;            /* the next refresh is to move reconciledAt */
} Run;

static void run_drop(Run *run)
{
    pass_drop(&run->pass);
}

static PassResult probe(Run *run)
{
    Pass *pass = &run->pass;
    Owned *owned = pass->owned;
    if (!owned->renders.latest || owned->app->sync == SYNC_UNKNOWN)
        return pass_result(NULL);
    int64_t began_ms = clock_ms(), *yielding_since_ms = &owned->schedule.yielding_since_ms;
    Obtained obtained;
    PASS_TRY(manifests_get(pass, &(ManifestsRequest){0}, &obtained));
    run->facts.same_manifests = obtained.rendered && obtained.rendered->content == owned->renders.compared;
    run->facts.may_yield = clock_ms() - began_ms < SLOW_PROBE_MS &&
                           (*yielding_since_ms == 0 || began_ms - *yielding_since_ms < LONGEST_YIELD_MS);
    run->probed = obtained.revisions;
    if (run->facts.same_manifests)
        apps_extend_claims(owned->app, obtained.revisions);
    return pass_result(NULL);
}

static PassResult yield(Run *run)
{
    Owned *owned = run->pass.owned;
    unsigned wanted = run->facts.wanted;
    if (owned->schedule.yielding_since_ms == 0)
        owned->schedule.yielding_since_ms = clock_ms();
    owned_wake(owned, (wanted & ~(unsigned)WANT_PROBE) | WANT_POLL,
               wanted == WANT_PROBE ? PRIORITY_BACKGROUND : PRIORITY_NORMAL);
    return pass_result(NULL);
}

static PassResult confirm(Run *run)
{
    Pass *pass = &run->pass;
    PASS_TRY(pass_result(publish_check(pass)));
    if (known_synced_holds(&pass->owned->known_synced, pass->owned->app->edit_mark))
        refresh_confirm(pass, run->probed);
    return pass_result(NULL);
}

/* A render may take long and may be interrupted, and so may any other wait. So what is staged is stored first. */
static PassResult storing_before_waits(Run *run, PassResult (*step)(Run *))
{
    Pass *pass = &run->pass;
    pass->may_render = false;
    PassResult result = step(run);
    pass->may_render = true;
    if (result.outcome != PASS_WAIT)
        return result;
    PASS_TRY(pass_result(status_store(pass)));
    return result.reason.kind == WAIT_SOURCE ? step(run) : result;
}

static PassResult step_operation(Run *run)
{
    Owned *owned = run->pass.owned;
    owned->writing = true;
    PassResult result = operation_step(&run->pass);
    owned->writing = false;
    return result;
}

static PassResult operate(Run *run)
{
    Pass *pass = &run->pass;
    known_synced_begin_comparison(&pass->owned->known_synced);
    PASS_TRY(operation_owner_acquire(pass));
    PASS_TRY(storing_before_waits(run, step_operation));
    run->operations++;
    run->poll |= !app_operation(pass->app);
    return pass_result(NULL);
}

static PassResult delete_app(Run *run)
{
    Pass *pass = &run->pass;
    for (bool stage_ended = true;;) {
        PASS_TRY(pass_result(status_store(pass)));
        if (pass->gone || !stage_ended)
            return pass_result(NULL);
        pass->owned->writing = true;
        PassResult result = cascade_step(pass, &stage_ended);
        pass->owned->writing = false;
        PASS_TRY(result);
    }
}

static PassResult step_refresh(Run *run)
{
    return refresh_app(&run->pass, run->poll);
}

static PassResult refresh(Run *run)
{
    Pass *pass = &run->pass;
    bool had_operation = app_operation(pass->app) != NULL;
    PASS_TRY(pass_result(publish_check(pass)));
    known_synced_begin_comparison(&pass->owned->known_synced);
    PASS_TRY(run->operations > 0 ? storing_before_waits(run, step_refresh) : step_refresh(run));
    run->poll = false;
    bool started = !had_operation && app_operation(pass->app);
    /* Two operations are enough for one pass: the rest of the queue waits. */
    run->facts.sync_started = started && run->operations < 2;
    if (started && !run->facts.sync_started)
        pass_again_in(pass, 0);
    return pass_result(NULL);
}

/* While a rollout goes on, its end will store the status anyway, and other Applications need the API server now. */
static void put_off_summary(Pass *pass)
{
    Owned *owned = pass->owned;
    if (owned->app->health != HEALTH_PROGRESSING || queue_pass_priority(owned->item) == PRIORITY_BACKGROUND ||
        queue_length(pass->services->queue, PRIORITY_NORMAL) == 0)
        return;
    if (!status_unstage_lone_summary(pass))
        return;
    owned->published.said_app_of_apps = false;
    owned_wake(owned, WANT_TREE, PRIORITY_BACKGROUND);
}

static PassResult store(Run *run)
{
    Pass *pass = &run->pass;
    Owned *owned = pass->owned;
    put_off_summary(pass);
    PASS_TRY(pass_result(status_store(pass)));
    if (run->facts.wanted == WANT_TREE && run->facts.comparable)
        return pass_result(NULL);
    known_synced_settle(&owned->known_synced, pass->found_synced, owned->app->edit_mark);
    owned->schedule.yielding_since_ms = 0;
    if (!app_operation(pass->app))
        rendered_drop(&owned->renders.pinned);
    return pass_result(NULL);
}

static PassResult rebuild_tree(Run *run)
{
    return pass_result(publish_tree(&run->pass, app_resources(run->pass.app)));
}

static const PassFacts *facts_of(Run *run)
{
    const Pass *pass = &run->pass;
    PassFacts *facts = &run->facts;
    facts->comparable = !pass->invalid && cluster_is_listed(pass->cluster);
    facts->known_synced = facts->comparable &&
                          known_synced_holds(&pass->owned->known_synced, pass->owned->app->edit_mark) &&
                          !error_discard(live_complete(pass->live));
    facts->has_operation = app_operation(pass->app) != NULL;
    facts->deleted = app_is_deleted(pass->app);
    facts->gone = pass->gone;
    return facts;
}

static PassResult take_steps(Run *run)
{
    static PassResult (*const steps[])(Run *) = {
        [PASS_PROBE] = probe,     [PASS_YIELD] = yield,       [PASS_CONFIRM] = confirm, [PASS_TREE] = rebuild_tree,
        [PASS_OPERATE] = operate, [PASS_DELETE] = delete_app, [PASS_REFRESH] = refresh, [PASS_STORE] = store,
    };
    Pass *pass = &run->pass;
    PASS_TRY(reserve_for_application(pass));
    PASS_TRY(pass_result(status_load(pass)));
    if (!validate_app(pass))
        return pass_result(NULL);
    if (pass->options->shadow)
        return shadow_compare(pass);
    bool asked = app_refresh_request(pass->app) != REFRESH_NONE;
    for (PassStep step = PASS_BEGIN; (step = pass_order_next(step, facts_of(run))) != PASS_END;)
        PASS_TRY(steps[step](run));
    /* A second request, made while the annotation of the first was still there, left no trace. */
    for (uint32_t i = 0; asked && i < pass->owned->app->source_count; i++)
        revisions_hint(pass->services->revisions, pass->owned->app->sources[i].repo, 0);
    return pass_result(NULL);
}

void reconcile(Owned *owned)
{
    unsigned wanted = owned_take_wanted(owned);
    json_auto_t *updated = MOVE(owned->schedule.updated);
    if (wanted == 0 || (wanted == WANT_OBJECTS && recheck_status_holds(owned, updated)))
        return;
    AUTO(run_drop)
    Run run = {pass_new(owned), {wanted}, .poll = wanted & (WANT_POLL | WANT_PROBE)};
    Pass *pass = &run.pass;
    pass->tree_changed = wanted & WANT_TREE;
    int64_t began_ms = clock_ms();
    PassResult result = take_steps(&run);
    AUTO(error_drop) Error *err = result.error;

    /* The keys are gone, so another try compares everything. */
    wanted |= wanted & WANT_OBJECTS ? WANT_COMPARE : 0;
    /* After a failed store, the summary that went with it is lost too. */
    if (result.outcome != PASS_DONE)
        owned_still_want(owned, wanted | (run.poll ? WANT_POLL : 0) | (pass->store_failed ? WANT_TREE : 0));
    else if (wanted & (WANT_COMPARE | WANT_POLL))
        metrics_note_pass(pass->app, pass->destination.server, clock_ms() - began_ms);
    if (result.outcome != PASS_DONE || wanted != WANT_TREE)
        kept_wait_set(&owned->report.wait, result.outcome == PASS_WAIT ? result.reason : pass->outlook);
    bool vanished = pass->store_failed && error_is(err, ERR_NOT_FOUND);
    if (result.outcome != PASS_WAIT && !vanished && !error_is(err, ERR_CANCELLED))
        owned_note_result(owned, err, err && error_discard(pass_may_write(pass)));
}
