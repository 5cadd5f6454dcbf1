#include "controller/review.h"

#include "base/clock.h"
#include "controller/empty_sources.h"
#include "controller/sibling_wait.h"
#include "fleet/claims.h"
#include "sync/deletion_marks.h"
#include "sync/plan.h"

enum { CLUSTER_RECHECK_MS = 3000 };

/* One review on its way. */
typedef struct {
    Pass *pass;
    const Comparison *comparison;
    DeletionFacts facts;
    bool only_looking; /* no sync of this kind is due, so nobody need be asked */
    Review *out;
} Reviewer;

static const char *wanted_by_other(Pass *pass, LiveKey key)
{
    const App *app = pass->owned->app, *other = apps_wanting(pass->services->apps, app->cluster, key, app);
    return other ? arena_text(&pass->arena, other->key) : NULL;
}

static const char *contents_wanted(const Reviewer *r, const json_t *live)
{
    Pass *pass = r->pass;
    AUTO_FREE char *container = deletion_container(live);
    if (!container)
        return NULL;
    for (const Resource *own = r->comparison->resources; own < r->comparison->resources + r->comparison->count; own++) {
        AUTO_FREE char *kind = own->target ? text_printf("%s/%s", own->key.group, own->key.kind) : NULL;
        if (kind && (text_is(own->key.ns, container) || text_is(kind, container)))
            return own->key.name;
    }
    const App *app = pass->owned->app, *other = apps_wanting_in(pass->services->apps, app->cluster, container, app);
    return other ? arena_printf(&pass->arena, "objects of Application %s", other->key) : NULL;
}

static size_t descendants_of(Pass *pass, LiveKey key)
{
    if (!text_is(key.kind, "Application") || !text_is(key.group, "argoproj.io"))
        return 0;
    const App *child = apps_find(pass->services->apps, arena_printf(&pass->arena, "%s/%s", key.ns, key.name));
    return child && child != pass->owned->app ? apps_count_descendants(pass->services->apps, child) : 0;
}

static const char *why_unknown(Pass *pass, LiveKey key)
{
    AUTO(error_drop) Error *err = live_complete(pass->live);
    if (!err)
        err = live_kind_complete(pass->live, key.group, key.kind);
    return err ? arena_text(&pass->arena, err->message) : NULL;
}

/* A sync leaves hooks to their own delete policies. */
static bool is_candidate(const Reviewer *r, const Resource *resource)
{
    if (resource->target || !resource->live)
        return false;
    return r->facts.cause == BY_CASCADE ||
           (resource->self_referenced && !hook_is(resource->live) && !hook_is_skipped(resource->live));
}

static void gather(Reviewer *r)
{
    Pass *pass = r->pass;
    const Comparison *comparison = r->comparison;
    Review *out = r->out;
    *out = (Review){pass, .by_resource = ARENA_NEW(&pass->arena, DeletionCandidate *, comparison->count)};
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++)
        count += is_candidate(r, &comparison->resources[i]);
    out->candidates = ARENA_NEW(&pass->arena, DeletionCandidate, count);
    json_t *new_objects = arena_json_take(&pass->arena, json_array());
    for (size_t i = 0; count > 0 && i < comparison->count; i++) {
        const Resource *resource = &comparison->resources[i];
        if (resource->target && resource->live)
            r->facts.staying += 1 + descendants_of(pass, resource->key);
        else if (resource->target)
            json_array_append(new_objects, resource->target);
        if (!is_candidate(r, resource))
            continue;
        out->by_resource[i] = &out->candidates[out->count++];
        *out->by_resource[i] =
            (DeletionCandidate){.live = resource->live,
                                .mark_is_copied = !resource->self_referenced && !hook_is(resource->live),
                                .wanted_by = wanted_by_other(pass, resource->key),
                                .contents_wanted = contents_wanted(r, resource->live),
                                .unknown = why_unknown(pass, resource->key),
                                .descendants = descendants_of(pass, resource->key)};
    }
    r->facts.new_objects = new_objects;
    r->facts.app_uid = doc_str(pass->app, "metadata.uid");
    r->facts.max_prune = pass->options->max_prune;
    r->facts.allow_empty = app_sync_policy(pass->app).allow_empty;
    EmptySource empty = count > 0 ? empty_sources_find(pass, comparison) : (EmptySource){0};
    r->facts.empty_source = empty.description;
    r->facts.empty_source_is_plugin = empty.is_plugin;
}

/* An automated sync may be at a commit that is no longer the last. A person's sync or rollback is meant as it is. */
static void note_wanted_again(const Reviewer *r)
{
    Pass *pass = r->pass;
    AUTO(map_drop) Map wanted = {0};
    DOC_EACH(entry, r->out->count > 0 ? app_resources(pass->app) : NULL) {
        LiveKey key = live_key_of(entry);
        if (resource_is_wanted(entry))
            map_put(&wanted, arena_printf(&pass->arena, "%s/%s/%s/%s", key.group, key.kind, key.ns, key.name), NULL);
    }
    for (size_t i = 0; i < r->comparison->count; i++) {
        LiveKey key = r->comparison->resources[i].key;
        if (r->out->by_resource[i] &&
            map_has(&wanted, arena_printf(&pass->arena, "%s/%s/%s/%s", key.group, key.kind, key.ns, key.name)))
            r->out->by_resource[i]->wanted_by = pass->key;
    }
}

static bool any_with(const Review *review, bool (*test)(const DeletionCandidate *))
{
    for (size_t i = 0; i < review->count; i++)
        if (test(&review->candidates[i]))
            return true;
    return false;
}

static bool turns_on_siblings(const DeletionCandidate *c)
{
    bool stays_held =
        c->verdict.reason == REASON_EMPTY_SOURCE || (c->verdict.reason == REASON_MASS && c->marks.in_mass);
    return deletion_is_at_stake(c) && !stays_held;
}

static bool has_marks(const DeletionCandidate *c)
{
    return deletion_marks_any(c->marks);
}

static bool cluster_is_unknown(const DeletionCandidate *c)
{
    return c->verdict.reason == REASON_CLUSTER_UNKNOWN;
}

static Error *ask_siblings(Reviewer *r)
{
    Pass *pass = r->pass;
    Review *out = r->out;
    bool is_cascade = r->facts.cause == BY_CASCADE;
    json_auto_t *sources = is_cascade ? app_sources(pass->app) : json_incref(r->comparison->sources);
    SiblingQuestion question = {sources, r->facts.cause == BY_AUTOMATED_SYNC ? r->comparison->revisions : NULL,
                                is_cascade, out->candidates, out->count};
    TRY(sibling_wait_ask(pass, &question, &r->facts.siblings));
    /* What they want counts as it is after their answer. */
    for (size_t i = 0; i < r->comparison->count; i++) {
        DeletionCandidate *c = out->by_resource[i];
        if (c && !c->wanted_by)
            c->wanted_by = wanted_by_other(pass, r->comparison->resources[i].key);
        if (c)
            c->contents_wanted = contents_wanted(r, c->live);
    }
    return NULL;
}

/* *is_mass is as deletion_decide's result. */
static Error *decide(Reviewer *r, bool *is_mass)
{
    Pass *pass = r->pass;
    Review *out = r->out;
    *is_mass = deletion_decide(&r->facts, out->candidates, out->count);
    if (r->only_looking || !any_with(out, turns_on_siblings)) {
        sibling_wait_end(pass);
    } else {
        TRY(ask_siblings(r));
        *is_mass = deletion_decide(&r->facts, out->candidates, out->count);
    }
    deletion_marks_list(deletion_approval_s(pass->app), clock_wall_s(), out->candidates, out->count);
    AUTO_FREE char *held = deletion_held_message(pass->app, out->candidates, out->count);
    out->held = held ? arena_text(&pass->arena, held) : NULL;
    if (!r->only_looking && any_with(out, cluster_is_unknown))
        pass_again_in(pass, CLUSTER_RECHECK_MS);
    return NULL;
}

static void load_marks(const Reviewer *r)
{
    deletion_marks_load(doc_get(r->pass->record, "deletions"), deletion_approval_s(r->pass->app), r->out->candidates,
                        r->out->count);
}

static void save_marks(const Reviewer *r)
{
    doc_set_take(r->pass->record, "deletions", deletion_marks_save(r->out->candidates, r->out->count));
    sibling_wait_note(r->pass, any_with(r->out, has_marks), r->facts.siblings);
}

Error *review_for_refresh(Pass *pass, const Comparison *comparison, Review *out)
{
    SyncPolicy policy = app_sync_policy(pass->app);
    Reviewer r = {pass,
                  comparison,
                  {policy.prune ? BY_AUTOMATED_SYNC : BY_MANUAL_SYNC, .prune = true, .options = policy.options},
                  .only_looking = !policy.prune,
                  .out = out};
    gather(&r);
    load_marks(&r);
    TRY(decide(&r, &(bool){false}));
    save_marks(&r);
    if (json_array_size(comparison->source_types) > 0)
        empty_sources_note(pass, comparison, any_with(out, deletion_is_at_stake));
    if (!any_with(out, deletion_is_at_stake))
        review_note_base(pass, comparison->revisions);
    return NULL;
}

/* Once its writes have made the new objects, a rename looks like a loss. So the first verdict is remembered wherever a
 * second could differ. An object that another Application wants is still ours to prune if that one lets go of it. */
static void note_progress(Review *review, bool is_mass, size_t staying)
{
    size_t weight = 0;
    for (size_t i = 0; i < review->count; i++)
        weight += 1 + review->candidates[i].descendants;
    bool may_look_like_mass = weight > MASS_DELETION_FLOOR || any_with(review, has_marks);
    for (DeletionCandidate *c = review->candidates; c < review->candidates + review->count; c++) {
        c->marks.due |= may_look_like_mass && !is_mass && deletion_is_at_stake(c) && turns_on_siblings(c);
        c->marks.postponed |= c->verdict.reason == REASON_WANTED;
        if (is_mass && deletion_is_at_stake(c) && !c->marks.suspected) {
            c->marks.suspected = true;
            c->marks.staying = staying;
        }
    }
}

Error *review_for_operation(Pass *pass, const Comparison *comparison, const json_t *state, Review *out)
{
    SyncRequest request = operation_request(state);
    Reviewer r = {pass,
                  comparison,
                  {request.automated ? BY_AUTOMATED_SYNC : BY_MANUAL_SYNC, .prune = request.prune,
                   .options = request.options.list,
                   .approved = deletion_approval_s(pass->app) >= operation_started_s(state)},
                  .only_looking = request.dry_run,
                  .out = out};
    gather(&r);
    if (request.automated)
        note_wanted_again(&r);
    load_marks(&r);
    bool is_mass = false;
    TRY(decide(&r, &is_mass));
    if (request.automated)
        note_progress(out, is_mass, r.facts.staying);
    if (request.prune && !request.dry_run)
        save_marks(&r);
    return NULL;
}

static void keep_only_spared(Reviewer *r)
{
    Review *out = r->out;
    size_t kept = 0;
    for (size_t i = 0; i < r->comparison->count; i++) {
        const DeletionCandidate *c = out->by_resource[i];
        out->by_resource[i] = c && c->marks.spared ? memmove(&out->candidates[kept++], c, sizeof *c) : NULL;
    }
    out->count = kept;
}

Error *review_for_cascade(Pass *pass, const Comparison *tracked, const HookNeeds *needs, Review *out)
{
    int64_t deleted_s = 0;
    time_parse(doc_str(pass->app, "metadata.deletionTimestamp"), &deleted_s);
    Reviewer r = {pass,
                  tracked,
                  {BY_CASCADE, .options = app_sync_policy(pass->app).options,
                   .approved = deletion_approval_s(pass->app) >= deleted_s},
                  .out = out};
    gather(&r);
    load_marks(&r);
    if (!needs)
        keep_only_spared(&r);
    for (size_t i = 0; needs && i < out->count; i++)
        out->candidates[i].hook_needs_it =
            !hook_is(out->candidates[i].live) && hook_needs_has(needs, out->candidates[i].live);
    TRY(decide(&r, &(bool){false}));
    for (size_t i = 0; needs && i < out->count; i++)
        out->candidates[i].marks.spared = out->candidates[i].verdict.reason == REASON_HOOK_NEEDS;
    save_marks(&r);
    return NULL;
}

void review_postpone_waiting(Review *review)
{
    for (DeletionCandidate *c = review->candidates; c < review->candidates + review->count; c++)
        c->marks.postponed |= deletion_action(c->verdict) == DELETION_WAIT;
    doc_set_take(review->pass->record, "deletions", deletion_marks_save(review->candidates, review->count));
    sibling_wait_note(review->pass, true, (DeletionVerdict){REASON_NONE});
}

bool review_has_spared(const Pass *pass)
{
    DOC_EACH(group, doc_get(pass->record, "deletions"))
        if (doc_bool(group, "spared"))
            return true;
    return false;
}

void review_note_base(Pass *pass, const json_t *revisions)
{
    sibling_wait_set_base(pass, revisions);
}

DeletionVerdict review_verdict(const Review *review, size_t resource)
{
    const DeletionCandidate *candidate = review->by_resource ? review->by_resource[resource] : NULL;
    return candidate ? candidate->verdict : (DeletionVerdict){REASON_PRUNE_OFF};
}

void review_recheck(const Review *review, const json_t *live, DeletionVerdict *verdict)
{
    Pass *pass = review->pass;
    LiveKey key = {arena_copy(&pass->arena, object_group(live)), doc_str(live, "kind"),
                   doc_str(live, "metadata.namespace"), doc_str(live, "metadata.name")};
    const char *other = deletion_action(*verdict) == DELETION_GO ? wanted_by_other(pass, key) : NULL;
    if (other)
        *verdict = (DeletionVerdict){REASON_WANTED, other};
}

Wait review_wait(const Review *review)
{
    if (review->held)
        return (Wait){WAIT_CONFIRMATION, review->held};
    for (const DeletionCandidate *c = review->candidates; c < review->candidates + review->count; c++)
        if (deletion_action(c->verdict) == DELETION_WAIT)
            return (Wait){cluster_is_unknown(c) ? WAIT_RETRY : WAIT_SIBLING, c->verdict.subject};
    return (Wait){0};
}
