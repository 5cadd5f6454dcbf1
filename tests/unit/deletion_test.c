/* The deletion policy, what it remembers, and what PostDelete hooks need. */
#include "sync/deletion.h"

#include <stdlib.h>

#include "base/arena.h"
#include "sync/deletion_marks.h"
#include "sync/hook_needs.h"
#include "unit/check.h"

#define OPTION(text) "{'metadata': {'annotations': {'argocd.argoproj.io/sync-options': '" text "'}}}"
#define HELM_KEEP "{'metadata': {'annotations': {'helm.sh/resource-policy': 'keep'}}}"
#define CRD "{'apiVersion': 'apiextensions.k8s.io/v1', 'kind': 'CustomResourceDefinition'}"
#define AUTOMATED BY_AUTOMATED_SYNC, .prune = true, .max_prune = MAX_PRUNE_DEFAULT
#define MANUAL BY_MANUAL_SYNC, .prune = true, .max_prune = MAX_PRUNE_DEFAULT
#define CASCADE BY_CASCADE, .max_prune = MAX_PRUNE_DEFAULT

enum { MOST = 64 };

typedef struct {
    Arena arena;
    DeletionCandidate items[MOST];
    size_t count;
} Candidates;

static void candidates_drop(Candidates *c)
{
    arena_drop(&c->arena);
}

static DeletionCandidate *add(Candidates *c, const char *changes)
{
    const char *name = arena_printf(&c->arena, "m%zu", c->count);
    json_t *live = json_pack("{s:s,s:s,s:{s:s,s:s,s:s}}", "apiVersion", "v1", "kind", "ConfigMap", "metadata", "name",
                             name, "uid", name, "namespace", "web");
    json_auto_t *patch = test_json(changes ? changes : "{}");
    doc_merge_apply(live, patch);
    c->items[c->count] = (DeletionCandidate){arena_json_take(&c->arena, live)};
    return &c->items[c->count++];
}

static void add_many(Candidates *c, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(c, NULL);
}

static void one_object_follows_the_table(void **state)
{
    (void)state;
    static const struct {
        DeletionReason want;
        DeletionFacts facts;
        const char *live;
        DeletionCandidate known;
    } cases[] = {
        {REASON_NONE, {AUTOMATED}},
        {REASON_NONE, {CASCADE}},
        {REASON_PRUNE_OFF, {BY_MANUAL_SYNC}},
        {REASON_OPTION, {MANUAL}, OPTION("Prune=false")},
        {REASON_NONE, {CASCADE}, OPTION("Prune=false")},
        {REASON_OPTION, {CASCADE}, OPTION("Delete=false")},
        {REASON_NONE, {AUTOMATED}, OPTION("Delete=false")},
        {REASON_HELM_KEEP, {AUTOMATED}, HELM_KEEP},
        {REASON_HELM_KEEP, {MANUAL}, HELM_KEEP, {.marks.confirmed = true}},
        {REASON_HELM_KEEP, {CASCADE}, HELM_KEEP},
        {REASON_NEVER_OURS, {CASCADE}, CRD},
        {REASON_NEVER_OURS, {CASCADE, .app_uid = "m0"}},
        {REASON_NEVER_OURS, {CASCADE}, .known.mark_is_copied = true},
        {REASON_WANTED, {AUTOMATED}, .known.wanted_by = "b"},
        {REASON_WANTED, {CASCADE, .approved = true}, .known = {.wanted_by = "b", .marks.confirmed = true}},
        {REASON_CONTENTS, {MANUAL}, .known.contents_wanted = "db"},
        {REASON_HOOK_NEEDS, {CASCADE}, .known.hook_needs_it = true},
        {REASON_CLUSTER_UNKNOWN, {MANUAL}, .known = {.unknown = "listing", .marks.confirmed = true}},
        {REASON_SIBLING_BEHIND, {CASCADE, .siblings = {REASON_SIBLING_BEHIND}}},
        {REASON_SIBLING_BEHIND, {AUTOMATED, .siblings = {REASON_SIBLING_BEHIND}}, .known.marks.confirmed = true},
        {REASON_SIBLING_BROKEN, {MANUAL, .approved = true, .siblings = {REASON_SIBLING_BROKEN}}},
        {REASON_NONE, {AUTOMATED, .siblings = {REASON_SIBLING_BROKEN}}, .known.marks.confirmed = true},
        {REASON_NONE, {AUTOMATED, .siblings = {REASON_SIBLING_OVERDUE}}, .known.marks.confirmed = true},
        {REASON_EMPTY_SOURCE, {AUTOMATED, .empty_source = "s"}},
        {REASON_EMPTY_SOURCE, {BY_AUTOMATED_SYNC, .prune = true, .max_prune = MAX_PRUNE_OFF, .empty_source = "s"}},
        {REASON_NONE, {AUTOMATED, .empty_source = "s", .allow_empty = true}},
        {REASON_NONE, {AUTOMATED, .empty_source = "s"}, .known.marks.confirmed = true},
        {REASON_NONE, {MANUAL, .empty_source = "s"}},
        {REASON_EMPTY_SOURCE, {MANUAL, .empty_source = "s", .empty_source_is_plugin = true}},
        {REASON_CONFIRM_OPTION, {MANUAL, .siblings = {REASON_SIBLING_BEHIND}}, OPTION("Prune=confirm")},
        {REASON_NONE, {MANUAL, .approved = true}, OPTION("Prune=confirm")},
        {REASON_CONFIRM_OPTION, {CASCADE}, OPTION("Delete=confirm")},
        {REASON_MAX_PRUNE, {BY_AUTOMATED_SYNC, .prune = true, .max_prune = 0}},
        {REASON_NONE, {BY_AUTOMATED_SYNC, .prune = true, .max_prune = 1}},
        {REASON_NONE, {BY_AUTOMATED_SYNC, .prune = true, .max_prune = 0, .approved = true}},
        {REASON_NONE, {BY_MANUAL_SYNC, .prune = true, .max_prune = 0}},
        {REASON_NONE, {AUTOMATED, .empty_source = "s"}, "{'metadata': {'deletionTimestamp': 'now'}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(candidates_drop) Candidates c = {0};
        json_t *live = add(&c, cases[i].live)->live;
        c.items[0] = cases[i].known;
        c.items[0].live = live;
        deletion_decide(&cases[i].facts, c.items, 1);
        if (c.items[0].verdict.reason != cases[i].want)
            fail_msg("row %zu: got reason %d", i, c.items[0].verdict.reason);
    }
}

static void a_mass_deletion_is_over_half_and_over_ten(void **state)
{
    (void)state;
    static const struct {
        bool held;
        size_t leaving, staying, new_alike, new_other, moved, descendants;
        int64_t max_prune;
    } cases[] = {
        {true, 36, 4},
        {true, 11, 10},
        {false, 11, 11},
        {false, 10, 0},
        {false, 40, 0, .new_alike = 40},
        {false, 40, 0, .new_alike = 29},
        {true, 40, 0, .new_alike = 19},
        {true, 40, 0, .new_other = 40},
        {false, 36, 4, .moved = 25},
        {true, 1, 5, .descendants = 10},
        {false, 1, 5, .descendants = 9},
        {false, 1, 5, .new_alike = 1, .descendants = 50},
        {false, 36, 4, .max_prune = MAX_PRUNE_OFF},
        {false, 36, 4, .max_prune = 36},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(candidates_drop) Candidates c = {0};
        add_many(&c, cases[i].leaving);
        c.items[0].descendants = cases[i].descendants;
        for (size_t k = 0; k < cases[i].moved; k++)
            c.items[c.count - 1 - k].wanted_by = "b";
        json_auto_t *new_objects = json_array();
        for (size_t k = 0; k < cases[i].new_alike + cases[i].new_other; k++)
            json_array_append_new(new_objects, json_pack("{s:s,s:s}", "apiVersion", "v1", "kind",
                                                         k < cases[i].new_alike ? "ConfigMap" : "Secret"));
        DeletionFacts facts = {AUTOMATED, .staying = cases[i].staying, .new_objects = new_objects};
        facts.max_prune = cases[i].max_prune ? cases[i].max_prune : MAX_PRUNE_DEFAULT;
        deletion_decide(&facts, c.items, c.count);
        if (c.items[0].verdict.reason != (cases[i].held ? REASON_MASS : REASON_NONE))
            fail_msg("row %zu: got reason %d", i, c.items[0].verdict.reason);
    }
}

static void a_namespace_stays_with_what_is_in_it(void **state)
{
    (void)state;
    static const struct {
        const char *inner;
        bool hook_needs_inner;
        DeletionReason want;
    } cases[] = {
        {"{}", false, REASON_NONE},
        {HELM_KEEP, false, REASON_CONTENTS},
        {OPTION("Delete=false"), false, REASON_CONTENTS},
        {OPTION("Delete=confirm"), false, REASON_CONFIRM_OPTION},
        {"{}", true, REASON_HOOK_NEEDS},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(candidates_drop) Candidates c = {0};
        add(&c, "{'kind': 'Namespace', 'metadata': {'name': 'web', 'namespace': null}}");
        add(&c, cases[i].inner)->hook_needs_it = cases[i].hook_needs_inner;
        deletion_decide(&(DeletionFacts){CASCADE}, c.items, c.count);
        assert_int_equal(c.items[0].verdict.reason, cases[i].want);
    }
}

static void a_crd_stays_with_its_objects(void **state)
{
    (void)state;
    static const struct {
        const char *inner;
        DeletionReason want;
    } cases[] = {
        {"{'apiVersion': 'a.io/v1', 'kind': 'Db'}", REASON_NONE},
        {"{'apiVersion': 'a.io/v1', 'kind': 'Db', 'metadata': {'annotations': {'helm.sh/resource-policy': 'keep'}}}",
         REASON_CONTENTS},
        {HELM_KEEP, REASON_NONE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(candidates_drop) Candidates c = {0};
        json_t *crd = add(&c, CRD)->live;
        doc_set_take(crd, "spec", test_json("{'group': 'a.io', 'names': {'kind': 'Db'}}"));
        add(&c, cases[i].inner);
        deletion_decide(&(DeletionFacts){MANUAL}, c.items, c.count);
        assert_int_equal(c.items[0].verdict.reason, cases[i].want);
    }
}

static void what_a_sync_made_while_it_waited_does_not_excuse_a_mass_deletion(void **state)
{
    (void)state;
    AUTO(candidates_drop) Candidates c = {0};
    add_many(&c, 20);
    for (size_t i = 0; i < c.count; i++)
        c.items[i].marks = (DeletionMarks){.suspected = true, .staying = 2};
    json_auto_t *stored = deletion_marks_save(c.items, c.count);
    deletion_marks_load(stored, 0, c.items, c.count);
    assert_true(deletion_decide(&(DeletionFacts){AUTOMATED, .staying = 27}, c.items, c.count));
    deletion_marks_load(stored, 0, c.items, c.count - 1);
    assert_false(deletion_decide(&(DeletionFacts){AUTOMATED, .staying = 28}, c.items, c.count - 1));
}

/* One pass over the first `count` candidates, which replaces *stored. Returns how many may go. */
static size_t review(Candidates *c, size_t count, json_t **stored, int64_t approval_s, int64_t now_s)
{
    deletion_marks_load(*stored, approval_s, c->items, count);
    deletion_decide(&(DeletionFacts){AUTOMATED, .staying = 40 - count}, c->items, count);
    deletion_marks_list(approval_s, now_s, c->items, count);
    json_decref(*stored);
    *stored = deletion_marks_save(c->items, count);
    size_t free_to_go = 0;
    for (size_t i = 0; i < count; i++)
        free_to_go += deletion_action(c->items[i].verdict) == DELETION_GO;
    return free_to_go;
}

static void a_confirmation_covers_what_was_listed(void **state)
{
    (void)state;
    AUTO(candidates_drop) Candidates c = {0};
    json_auto_t *stored = NULL, *app = test_json("{'metadata': {'name': 'web', 'namespace': 'argocd'}}");
    add_many(&c, 32);
    assert_int_equal(review(&c, 30, &stored, 0, 100), 0);
    AUTO_FREE char *message = deletion_held_message(app, c.items, 30);
    assert_non_null(strstr(message, "of 30 objects"));
    assert_non_null(
        strstr(message, "web -n argocd --overwrite argocd.argoproj.io/deletion-approved=1970-01-01T00:01:40Z`"));
    assert_int_equal(review(&c, 32, &stored, 0, 100), 0);
    assert_int_equal(review(&c, 32, &stored, 99, 200), 0);
    assert_int_equal(review(&c, 32, &stored, 100, 200), 30);
    /* An ApplicationSet may take the annotation away again. */
    assert_int_equal(review(&c, 32, &stored, 0, 200), 30);
    assert_int_equal(review(&c, 32, &stored, 101, 200), 32);
}

static void an_approval_from_before_covers_nothing(void **state)
{
    (void)state;
    AUTO(candidates_drop) Candidates c = {0};
    json_auto_t *stored = NULL;
    add_many(&c, 30);
    assert_int_equal(review(&c, 30, &stored, 5000, 100), 0);
    assert_int_equal(review(&c, 30, &stored, 5000, 6000), 0);
}

static void restoring_files_has_the_rest_judged_anew(void **state)
{
    (void)state;
    AUTO(candidates_drop) Candidates c = {0};
    json_auto_t *stored = NULL;
    add_many(&c, 36);
    assert_int_equal(review(&c, 36, &stored, 0, 100), 0);
    assert_int_equal(review(&c, 30, &stored, 0, 101), 0);
    assert_int_equal(review(&c, 6, &stored, 0, 102), 6);
    assert_int_equal(review(&c, 0, &stored, 0, 103), 0);
    assert_null(stored);
}

static void a_hook_needs_what_its_pod_refers_to(void **state)
{
    (void)state;
    AUTO(hook_needs_drop) HookNeeds needs = {0};
    json_auto_t *hook = test_json("{'kind': 'Job', 'metadata': {'namespace': 'web'}, 'spec': {'template': {'spec': "
                                  "{'serviceAccountName': 'sweeper', "
                                  "'volumes': [{'secret': {'secretName': 'key'}}, {'persistentVolumeClaim': "
                                  "{'claimName': 'data'}}], 'containers': "
                                  "[{'name': 'other', 'envFrom': [{'configMapRef': {'name': 'env'}}]}]}}}}");
    json_auto_t *objects = test_json(
        "[{'kind': 'Namespace', 'metadata': {'name': 'web'}, 'needed': true},"
        " {'kind': 'ServiceAccount', 'metadata': {'name': 'sweeper', 'namespace': 'web'}, 'needed': true, "
        "'imagePullSecrets': [{'name': 'pull'}]},"
        " {'kind': 'Secret', 'metadata': {'name': 'pull', 'namespace': 'web'}, 'needed': true},"
        " {'kind': 'Secret', 'metadata': {'name': 'key', 'namespace': 'web'}, 'needed': true},"
        " {'kind': 'Secret', 'metadata': {'name': 'key', 'namespace': 'elsewhere'}},"
        " {'kind': 'ConfigMap', 'metadata': {'name': 'env', 'namespace': 'web'}, 'needed': true},"
        " {'kind': 'ConfigMap', 'metadata': {'name': 'other', 'namespace': 'web'}},"
        " {'kind': 'PersistentVolumeClaim', 'metadata': {'name': 'data', 'namespace': 'web'}, 'needed': true},"
        " {'kind': 'ClusterRole', 'metadata': {'name': 'sweep'}, 'needed': true},"
        " {'kind': 'RoleBinding', 'metadata': {'name': 'b', 'namespace': 'web'}, 'needed': true, 'roleRef': {'kind': "
        "'ClusterRole', 'name': 'sweep'}, 'subjects': [{'kind': 'ServiceAccount', 'name': 'sweeper'}]},"
        " {'kind': 'RoleBinding', 'metadata': {'name': 'c', 'namespace': 'web'}, 'subjects': [{'kind': "
        "'ServiceAccount', 'name': 'app'}]}]");
    hook_needs_add(&needs, hook);
    DOC_EACH(object, objects)
        hook_needs_follow(&needs, object);
    DOC_EACH(object, objects)
        if (hook_needs_has(&needs, object) != doc_bool(object, "needed"))
            fail_msg("%s %s", doc_str(object, "kind"), doc_str(object, "metadata.name"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_object_follows_the_table),
        cmocka_unit_test(a_mass_deletion_is_over_half_and_over_ten),
        cmocka_unit_test(a_namespace_stays_with_what_is_in_it),
        cmocka_unit_test(a_crd_stays_with_its_objects),
        cmocka_unit_test(what_a_sync_made_while_it_waited_does_not_excuse_a_mass_deletion),
        cmocka_unit_test(a_confirmation_covers_what_was_listed),
        cmocka_unit_test(an_approval_from_before_covers_nothing),
        cmocka_unit_test(restoring_files_has_the_rest_judged_anew),
        cmocka_unit_test(a_hook_needs_what_its_pod_refers_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
