#include "sync/deletion.h"

#include <stdlib.h>

#include "base/map.h"
#include "model/tracking.h"
#include "sync/hook.h"
#include "sync/plan.h"

#define GO ((DeletionVerdict){REASON_NONE})

static const struct {
    DeletionAction action;
    const char *before, *after; /* around the subject */
} reasons[] = {
    [REASON_NONE] = {DELETION_GO, ""},
    [REASON_PRUNE_OFF] = {DELETION_KEEP, "requires pruning"},
    [REASON_OPTION] = {DELETION_KEEP, "no prune"},
    [REASON_HELM_KEEP] = {DELETION_KEEP, "helm.sh/resource-policy is keep"},
    [REASON_NEVER_OURS] = {DELETION_KEEP, "not the Application's to delete"},
    [REASON_WANTED] = {DELETION_KEEP, "wanted by Application "},
    [REASON_CONTENTS] = {DELETION_KEEP, "it holds ", ", which must stay"},
    [REASON_HOOK_NEEDS] = {DELETION_KEEP, "a PostDelete hook needs it"},
    [REASON_CLUSTER_UNKNOWN] = {DELETION_WAIT, "nothing is deleted until the cluster is fully known: "},
    [REASON_SIBLING_BEHIND] = {DELETION_WAIT, "Application ", " may want it, and has yet to be compared"},
    [REASON_SIBLING_OVERDUE] = {DELETION_HOLD, "Application ",
                                " may have taken objects over, and is slow to be compared"},
    [REASON_SIBLING_BROKEN] = {DELETION_HOLD, "Application ",
                               " may have taken objects over in the same commit, and cannot be rendered"},
    [REASON_EMPTY_SOURCE] = {DELETION_HOLD, "", " renders no objects"},
    [REASON_MASS] = {DELETION_HOLD, "the Application would lose more than half of its objects"},
    [REASON_CONFIRM_OPTION] = {DELETION_BLOCK, "its sync options ask for a confirmation"},
    [REASON_MAX_PRUNE] = {DELETION_BLOCK, "the sync would delete more than --max-prune allows"},
};

DeletionAction deletion_action(DeletionVerdict verdict)
{
    return reasons[verdict.reason].action;
}

char *deletion_describe(DeletionVerdict verdict)
{
    return text_printf("%s" STR_FMT STR_FMT, reasons[verdict.reason].before, STR_ARG(str_of(verdict.subject)),
                       STR_ARG(str_of(reasons[verdict.reason].after)));
}

static bool has_option(const DeletionFacts *facts, const DeletionCandidate *c, const char *value)
{
    return sync_option_is(c->live, facts->options, facts->cause == BY_CASCADE ? "Delete" : "Prune", value);
}

static bool is_never_ours(const DeletionFacts *facts, const DeletionCandidate *c)
{
    bool outlives = doc_is(c->live, "metadata.uid", facts->app_uid) || object_is_crd(c->live);
    return c->mark_is_copied || (facts->cause == BY_CASCADE && outlives);
}

static DeletionVerdict reason_to_keep(const DeletionFacts *facts, const DeletionCandidate *c)
{
    if (facts->cause != BY_CASCADE && !facts->prune)
        return (DeletionVerdict){REASON_PRUNE_OFF};
    if (is_never_ours(facts, c))
        return (DeletionVerdict){REASON_NEVER_OURS};
    if (has_option(facts, c, "false"))
        return (DeletionVerdict){REASON_OPTION};
    if (text_list_has(doc_annotation(c->live, "helm.sh/resource-policy"), "keep"))
        return (DeletionVerdict){REASON_HELM_KEEP};
    if (c->wanted_by)
        return (DeletionVerdict){REASON_WANTED, c->wanted_by};
    if (c->contents_wanted)
        return (DeletionVerdict){REASON_CONTENTS, c->contents_wanted};
    return c->hook_needs_it ? (DeletionVerdict){REASON_HOOK_NEEDS} : GO;
}

bool deletion_is_at_stake(const DeletionCandidate *c)
{
    return deletion_action(c->verdict) != DELETION_KEEP && !doc_get(c->live, "metadata.deletionTimestamp");
}

static bool is_new_loss(const DeletionCandidate *c)
{
    return deletion_is_at_stake(c) && !c->marks.in_mass && !c->marks.due && !c->marks.confirmed;
}

static char *kind_of(const json_t *object)
{
    return text_printf(STR_FMT "/%s", STR_ARG(object_api_group(object)), doc_str(object, "kind"));
}

static int lighter_first(const void *left, const void *right)
{
    size_t a = (*(const DeletionCandidate *const *)left)->descendants,
           b = (*(const DeletionCandidate *const *)right)->descendants;
    return (a > b) - (a < b);
}

/* Each new object is taken for one of the same kind under a new name. */
static size_t lost_without_renames(const DeletionFacts *facts, const DeletionCandidate *candidates, size_t count)
{
    json_auto_t *new_by_kind = json_object();
    DOC_EACH(object, facts->new_objects) {
        AUTO_FREE char *kind = kind_of(object);
        json_object_set_new(new_by_kind, kind,
                            json_integer(json_integer_value(json_object_get(new_by_kind, kind)) + 1));
    }
    AUTO(vec_drop) VEC(const DeletionCandidate *) losses = {0};
    for (size_t i = 0; i < count; i++)
        if (is_new_loss(&candidates[i]))
            vec_push(&losses, &candidates[i]);
    mem_sort(losses.items, losses.len, sizeof(DeletionCandidate *), lighter_first);
    size_t lost = 0;
    for (size_t i = 0; i < losses.len; i++) {
        AUTO_FREE char *kind = kind_of(losses.items[i]->live);
        json_t *left = json_object_get(new_by_kind, kind);
        if (json_integer_value(left) > 0)
            json_integer_set(left, json_integer_value(left) - 1);
        else
            lost += 1 + losses.items[i]->descendants;
    }
    return lost;
}

typedef struct {
    bool mass;       /* the new losses make a mass deletion, or add to one that is held */
    bool over_limit; /* of --max-prune N */
} Extent;

static Extent measure(const DeletionFacts *facts, const DeletionCandidate *candidates, size_t count)
{
    if (facts->cause != BY_AUTOMATED_SYNC || facts->max_prune == MAX_PRUNE_OFF)
        return (Extent){0};
    size_t before = 0, staying = facts->staying, at_stake = 0;
    bool standing = false;
    for (const DeletionCandidate *c = candidates; c < candidates + count; c++) {
        at_stake += deletion_is_at_stake(c);
        standing |= deletion_is_at_stake(c) && c->marks.in_mass && !c->marks.confirmed;
        if (is_new_loss(c) && c->marks.suspected)
            staying = MIN(staying, c->marks.staying);
        if (is_new_loss(c) || deletion_action(c->verdict) == DELETION_KEEP)
            before += 1 + c->descendants;
    }
    if (facts->max_prune >= 0)
        return (Extent){.over_limit = at_stake > (size_t)facts->max_prune};
    size_t lost = lost_without_renames(facts, candidates, count);
    return (Extent){.mass = standing ? lost > 0 : lost > MASS_DELETION_FLOOR && 2 * lost > before + staying};
}

static bool empty_source_counts(const DeletionFacts *facts)
{
    /* A person can see that a directory is empty, but not that a plugin has failed in silence. */
    bool applies =
        facts->cause == BY_AUTOMATED_SYNC || (facts->cause == BY_MANUAL_SYNC && facts->empty_source_is_plugin);
    return facts->empty_source && !facts->allow_empty && applies;
}

static DeletionVerdict reason_to_delay(const DeletionFacts *facts, Extent extent, const DeletionCandidate *c)
{
    bool confirmed = c->marks.confirmed;
    bool mass_rule = facts->cause == BY_AUTOMATED_SYNC && facts->max_prune == MAX_PRUNE_DEFAULT;
    if (!confirmed && empty_source_counts(facts))
        return (DeletionVerdict){REASON_EMPTY_SOURCE, facts->empty_source};
    if (!confirmed && mass_rule && c->marks.in_mass)
        return (DeletionVerdict){REASON_MASS};
    if (!confirmed && !facts->approved && extent.over_limit)
        return (DeletionVerdict){REASON_MAX_PRUNE};
    bool adds_to_mass = extent.mass && is_new_loss(c);
    if (!confirmed && !facts->approved && !adds_to_mass && has_option(facts, c, "confirm"))
        return (DeletionVerdict){REASON_CONFIRM_OPTION};
    if (c->unknown)
        return (DeletionVerdict){REASON_CLUSTER_UNKNOWN, c->unknown};
    /* Before the mass rule, since what a sibling turns out to want is a move and no loss. */
    if (deletion_action(facts->siblings) == DELETION_WAIT || (!confirmed && facts->siblings.reason != REASON_NONE))
        return facts->siblings;
    return adds_to_mass ? (DeletionVerdict){REASON_MASS} : GO;
}

char *deletion_container(const json_t *live)
{
    if (object_is_kind(live, "", "Namespace"))
        return text_dup(doc_str(live, "metadata.name"));
    return object_is_crd(live) ? text_printf("%s/%s", doc_str(live, "spec.group"), doc_str(live, "spec.names.kind"))
                               : NULL;
}

static void protect_contents(DeletionCandidate *candidates, size_t count)
{
    AUTO(map_drop) Map protected = {0};
    for (DeletionCandidate *c = candidates; c < candidates + count; c++) {
        AUTO_FREE char *kind = kind_of(c->live);
        const char *containers[] = {doc_str(c->live, "metadata.namespace"), kind};
        bool protects = deletion_action(c->verdict) != DELETION_GO && !c->mark_is_copied;
        /* What stays for good counts before what stays for now. */
        bool lasts = deletion_action(c->verdict) == DELETION_KEEP && c->verdict.reason != REASON_HOOK_NEEDS;
        for (size_t i = 0; protects && i < COUNT(containers); i++)
            if (lasts || !map_has(&protected, containers[i]))
                map_put(&protected, containers[i], c);
    }
    for (DeletionCandidate *c = candidates; c < candidates + count; c++) {
        AUTO_FREE char *container = deletion_container(c->live);
        const DeletionCandidate *inner = container ? map_get(&protected, container) : NULL;
        if (!inner)
            continue;
        bool for_now = deletion_action(inner->verdict) != DELETION_KEEP || inner->verdict.reason == REASON_HOOK_NEEDS;
        if (!for_now && (deletion_is_at_stake(c) || c->verdict.reason == REASON_HOOK_NEEDS))
            c->verdict = (DeletionVerdict){REASON_CONTENTS, doc_str(inner->live, "metadata.name")};
        else if (for_now && deletion_is_at_stake(c) && deletion_action(c->verdict) == DELETION_GO)
            c->verdict = inner->verdict;
    }
}

bool deletion_decide(const DeletionFacts *facts, DeletionCandidate *candidates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        candidates[i].verdict = reason_to_keep(facts, &candidates[i]);
    Extent extent = measure(facts, candidates, count);
    for (size_t i = 0; i < count; i++)
        if (deletion_is_at_stake(&candidates[i]))
            candidates[i].verdict = reason_to_delay(facts, extent, &candidates[i]);
    protect_contents(candidates, count);
    return extent.mass;
}
