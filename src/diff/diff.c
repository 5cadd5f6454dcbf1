/* Argo CD predicts the result of a sync by patching locally and then running Kubernetes' defaulting code on it. We have
 * the schema but not that code, so a comparison has up to three stages, each dearer and rarer than the one before:
 * 1. live holds the whole target, and was last applied from it;
 * 2. read side by side under the schema, the two are the same, or differ for certain;
 * 3. the API server is asked what a sync would come to. Differences that it would leave as they are do not count. */
#include "base/doc.h"
#include "base/hash.h"
#include "diff/apply.h"
#include "diff/canonical.h"
#include "diff/differ.h"
#include "diff/fields.h"
#include "diff/merge.h"
#include "diff/value.h"

/* What the memo holds of an object. */
typedef enum {
    FACT_HARMLESS,    /* the last question whose answer was that a sync changes nothing */
    FACT_HELD_TARGET, /* the hash of the target that it was last found to hold without the server's word */
} Fact;

/* One object under comparison. */
typedef struct {
    Differ *differ;
    const json_t *target, *live;
    Original original;
    Schema *schema;
    const SchemaNode *type;
    Sides sides;
    uint64_t target_hash;
    Findings findings;
} Subject;

static void subject_drop(Subject *subject)
{
    original_drop(&subject->original);
    schema_drop(&subject->schema);
    sides_drop(&subject->sides);
}

void diff_drop(Diff *diff)
{
    json_decref(diff->normalized_live);
    json_decref(diff->predicted_live);
    *diff = (Diff){0};
}

static uint64_t fact_key(const Subject *s, Fact fact)
{
    return hash_fast(str_of(doc_str(s->live, "metadata.uid")), fact);
}

static void remember(const Subject *s, Fact fact, uint64_t value)
{
    memo_put(s->differ->lookups.memo, fact_key(s, fact), value);
}

static uint64_t recall(const Subject *s, Fact fact)
{
    return memo_get(s->differ->lookups.memo, fact_key(s, fact));
}

static Versions versions_of(const Sides *sides)
{
    return (Versions){sides->original, sides->target, sides->live};
}

static bool counts_webhooks(const Differ *differ)
{
    return differ->server_side_diff && differ->include_webhooks && differ->lookups.dry_run;
}

static bool target_was_applied(const Subject *s)
{
    return !s->sides.original || value_equal(s->sides.original, s->sides.target);
}

/* Stages 1 and 2. */
static Error *examine(Subject *s)
{
    s->original = apply_original(s->live, differ_applies_server_side(s->differ, s->target));
    TRY(sides_prepare(s->differ, s->original.object, s->target, s->live, &s->sides));
    s->target_hash = value_hash(s->sides.target, differ_hash(s->differ));
    if (!counts_webhooks(s->differ) && target_was_applied(s) && likeness_is_covered(s->sides.target, s->sides.live))
        return NULL;
    TRY(differ_schema(s->differ, doc_str(s->target, "apiVersion"), &s->schema));
    s->type = schema_kind(s->schema, doc_str(s->target, "kind"));
    TRY(sides_respell(s->differ, s->target, s->type, &s->sides));
    s->findings = likeness_of(s->type, versions_of(&s->sides), s->original.has_defaults);
    return NULL;
}

static json_t *without_bookkeeping(const json_t *object)
{
    json_t *result = value_share(object);
    value_remove_metadata(&result, "managedFields");
    value_remove_metadata(&result, "resourceVersion");
    value_remove_metadata(&result, "generation");
    value_remove_mark(&result, "annotations", LAST_APPLIED_ANNOTATION);
    return result;
}

/* It covers only the places that differ, so it stays the same while others change the rest of the object. */
static uint64_t question_of(const Subject *s)
{
    json_auto_t *whole = counts_webhooks(s->differ) ? without_bookkeeping(s->sides.live) : NULL;
    return value_hash(whole, s->target_hash ^ s->findings.hash) | 1;
}

static Error *dry_run_server_side(const Subject *s, json_t **answer)
{
    json_auto_t *body = canonical_data(s->target), *unused = value_share(s->live);
    differ_ignore_managers(s->differ, &body, &unused);
    value_remove_metadata(&body, "creationTimestamp");
    return s->differ->lookups.dry_run(s->differ->lookups.user, s->target, s->live, PATCH_APPLY, body, answer);
}

/* The ignored fields stay as they are, as the server might refuse to change one. */
static Error *dry_run_client_side(const Subject *s, json_t **answer)
{
    json_auto_t *target = NULL;
    TRY(diff_keep_ignored(s->differ, s->target, s->live, &target));
    Versions objects = {s->original.object, target, s->live};
    json_auto_t *merged = merge_three_way(s->type, objects), *reply = NULL;
    json_auto_t *patch = patch_between(s->live, merged, REQUIRE_IDENTITY), *nothing = json_array();
    TRY(s->differ->lookups.dry_run(s->differ->lookups.user, s->target, s->live, PATCH_JSON, patch ? patch : nothing,
                                   &reply));
    *answer = merge_keep_filled_nulls(s->type, objects, reply, reply);
    return NULL;
}

/* ServerSideDiff asks by a server-side apply, whichever way the object is applied. That is blind to what has left a
 * manifest that is applied client-side, and refuses some that such an apply takes, as one with a repeated key. */
static Error *dry_run(const Subject *s, json_t **answer)
{
    if (s->original.server_side)
        return dry_run_server_side(s, answer);
    if (!s->differ->server_side_diff || !target_was_applied(s))
        return dry_run_client_side(s, answer);
    AUTO(error_drop) Error *err = dry_run_server_side(s, answer);
    return err && err->code > 0 ? dry_run_client_side(s, answer) : MOVE(err);
}

static Error *sides_of_answer(const Subject *s, const json_t *answer, Sides *sides)
{
    sides_drop(sides);
    TRY(sides_prepare(s->differ, s->original.object, s->target, answer, sides));
    return sides_respell(s->differ, s->target, s->type, sides);
}

/* Stage 3. */
static Error *ask_server(const Subject *s, Diff *out)
{
    json_auto_t *answer = NULL;
    TRY(dry_run(s, &answer));
    AUTO(sides_drop) Sides after = {0};
    TRY(sides_of_answer(s, answer, &after));
    Findings left = likeness_of(s->type, versions_of(&after), s->original.has_defaults);
    if (s->differ->server_side_diff && !s->differ->include_webhooks) {
        value_replace_take(&answer, fields_revert_foreign(answer, s->live, FIELD_MANAGER));
        TRY(sides_of_answer(s, answer, &after));
    }
    *out = (Diff){.normalized_live = without_bookkeeping(s->sides.live),
                  .predicted_live = without_bookkeeping(after.live),
                  .asked = true};
    if (counts_webhooks(s->differ))
        out->modified = !value_equal(out->normalized_live, out->predicted_live);
    else
        out->modified = left.hash != s->findings.hash;
    return NULL;
}

/* A server-side apply may merge a list that we would replace, or pass through a webhook that undoes it. That cannot be
 * the cause of a difference that came with a new target. */
static bool needs_server(const Subject *s)
{
    if (counts_webhooks(s->differ))
        return true;
    if (s->findings.likeness != LIKENESS_DIFFERENT)
        return s->findings.likeness == LIKENESS_UNSURE;
    uint64_t held = recall(s, FACT_HELD_TARGET);
    return s->differ->server_side_diff || (s->original.server_side && (!held || held == s->target_hash));
}

static Error *judge(const Subject *s, Diff *out)
{
    out->modified = s->findings.likeness != LIKENESS_SAME;
    if (!s->differ->lookups.dry_run || !needs_server(s))
        return NULL;
    if (recall(s, FACT_HARMLESS) == question_of(s)) {
        out->modified = false;
        return NULL;
    }
    AUTO(error_drop) Error *err = ask_server(s, out);
    if (!err && !out->modified)
        remember(s, FACT_HARMLESS, question_of(s));
    if (error_is(err, ERR_CANCELLED) || (s->differ->server_side_diff && !error_is(err, ERR_CONFLICT)))
        return error_wrap(MOVE(err), "server-side diff of %s %s", doc_str(s->target, "kind"),
                          doc_str(s->target, "metadata.name"));
    /* A change that the server refuses is still a change. */
    out->provisional = err && err->kind != ERR_INVALID;
    out->asked = true;
    return NULL;
}

static void remember_synced(const Subject *s)
{
    if (s->original.server_side)
        remember(s, FACT_HELD_TARGET, s->findings.likeness == LIKENESS_DIFFERENT ? 0 : s->target_hash);
}

Error *diff_compare(Differ *differ, const json_t *target, const json_t *live, Diff *out)
{
    if (!target || !live) {
        json_auto_t *only = value_share(target ? target : live);
        TRY(differ_normalize(differ, target ? target : live, &only));
        value_remove_metadata(&only, "managedFields");
        *out = target ? (Diff){true, NULL, value_share(only)} : (Diff){false, value_share(only), NULL};
        return NULL;
    }
    AUTO(subject_drop) Subject subject = {differ, target, live};
    AUTO(diff_drop) Diff diff = {0};
    TRY(examine(&subject));
    TRY(judge(&subject, &diff));
    if (!diff.normalized_live) {
        diff.normalized_live = value_share(subject.sides.live);
        value_remove_metadata(&diff.normalized_live, "managedFields");
    }
    if (!diff.modified) {
        remember_synced(&subject);
        value_replace_take(&diff.predicted_live, value_share(diff.normalized_live));
    } else if (!diff.predicted_live) {
        Versions objects = {subject.sides.original, subject.sides.target, diff.normalized_live};
        diff.predicted_live = merge_prediction(subject.type, objects);
    }
    *out = diff;
    diff = (Diff){0};
    return NULL;
}

Error *diff_note_written(Differ *differ, const json_t *target, const json_t *answer, bool server_side)
{
    AUTO(subject_drop) Subject subject = {differ, target, answer};
    TRY(examine(&subject));
    /* What differs for certain after a patch of our own making must show, in case the patch was wrong. */
    if (server_side != subject.original.server_side ||
        (subject.findings.likeness == LIKENESS_DIFFERENT && !server_side))
        return NULL;
    if (subject.findings.likeness != LIKENESS_SAME || counts_webhooks(differ))
        remember(&subject, FACT_HARMLESS, question_of(&subject));
    remember_synced(&subject);
    return NULL;
}

uint64_t diff_knowledge_of(const Differ *differ, const json_t *live)
{
    Subject subject = {(Differ *)differ, .live = live};
    return recall(&subject, FACT_HARMLESS) + recall(&subject, FACT_HELD_TARGET);
}
