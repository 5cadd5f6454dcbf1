/* Task order, and the step decision. */
#include "sync/result.h"
#include "sync/step.h"
#include "unit/check.h"

#define STARTED "2030-01-01T00:00:00Z"

typedef struct {
    Arena arena;
    SyncPair pairs[32];
    SyncInput input;
} Fixture;

static void fixture_drop(Fixture *f)
{
    arena_drop(&f->arena);
}

static void fixture_init(Fixture *f, const char *request)
{
    json_t *operation = arena_json_take(
        &f->arena, json_pack("{s:o,s:{s:b}}", "sync", test_json(request), "initiatedBy", "automated", true));
    f->input = (SyncInput){
        .state = arena_json_take(&f->arena, operation_state_new(operation, 0)),
        .app = arena_json_take(&f->arena, test_json("{'spec': {'destination': {'namespace': 'web'}}}")),
        .pairs = f->pairs,
        .hooks = arena_json_take(&f->arena, json_array()),
    };
    doc_set_str(f->input.state, "startedAt", STARTED);
    operation_begin_attempt(f->input.state, f->input.app);
}

static json_t *object(Fixture *f, const char *kind, const char *name, int wave, const char *hook)
{
    json_t *made = json_pack("{s:s,s:s,s:{s:s,s:{s:s,s:s*}}}", "apiVersion", "v1", "kind", kind, "metadata", "name",
                             name, "annotations", "argocd.argoproj.io/sync-wave", arena_printf(&f->arena, "%d", wave),
                             "argocd.argoproj.io/hook", hook);
    if (hook)
        json_array_append((json_t *)f->input.hooks, made);
    return arena_json_take(&f->arena, made);
}

static void pair(Fixture *f, json_t *target, json_t *live)
{
    f->pairs[f->input.pair_count++] = (SyncPair){target, live, true};
}

static const char *names(Fixture *f, SyncTasks tasks)
{
    const char *text = "";
    for (size_t i = 0; i < tasks.count; i++)
        text = arena_printf(&f->arena, "%s%s%s", text, i ? " " : "", tasks.items[i]->name);
    return text;
}

static void tasks_sort_by_phase_wave_kind_and_name(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = {0};
    fixture_init(&f, "{'revision': 'ABCDEF123456'}");
    pair(&f, object(&f, "Widget", "custom", 0, NULL), NULL);
    pair(&f, object(&f, "Service", "b", 0, NULL), NULL);
    pair(&f, object(&f, "Service", "a", 0, NULL), NULL);
    pair(&f, object(&f, "Secret", "secret", 0, NULL), NULL);
    pair(&f, object(&f, "Pod", "early", -1, NULL), NULL);
    pair(&f, object(&f, "Namespace", "web", 9, NULL), NULL);
    pair(&f, NULL, object(&f, "Pod", "made-first", 1, NULL));
    pair(&f, NULL, object(&f, "Pod", "made-last", 2, NULL));
    doc_set_str(object(&f, "Job", "", 5, "PostSync, PreSync"), "metadata.generateName", "job-");
    object(&f, "Job", "never", 0, "PreDelete");
    assert_string_equal(names(&f, sync_plan(&f.arena, &f.input)->tasks),
                        "web job-abcdef1-presync-1893456000 early secret a b custom made-last made-first "
                        "job-abcdef1-postsync-1893456000");
}

static void only_this_operations_hooks_are_adopted(void **state)
{
    (void)state;
    static const struct {
        const char *created;
        bool finalizer, adopted;
    } cases[] = {{STARTED, true, true}, {STARTED, false, false}, {"2029-12-31T23:00:00Z", true, false}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(fixture_drop) Fixture f = {0};
        fixture_init(&f, "{}");
        json_t *live = arena_json_take(&f.arena, json_deep_copy(object(&f, "Job", "hook", 0, "PreSync,PostSync")));
        doc_set_str(live, "metadata.creationTimestamp", cases[i].created);
        doc_set_take(live, "metadata.finalizers", json_pack("[s]", cases[i].finalizer ? HOOK_FINALIZER : "other"));
        pair(&f, NULL, live);
        SyncPlan *plan = sync_plan(&f.arena, &f.input);
        sync_adopt_hooks(plan);
        assert_int_equal(task_is_running(plan, plan->tasks.items[0]), cases[i].adopted);
        assert_true(task_is_pending(plan, plan->tasks.items[1]));
        sync_record_intent(plan, plan->tasks.items[1]);
        sync_adopt_hooks(plan);
        assert_int_equal(task_is_running(plan, plan->tasks.items[1]), cases[i].adopted);
    }
}

static SyncStep run_next_wave(SyncPlan *plan)
{
    SyncStep wave = sync_next(plan);
    for (size_t i = 0; i < wave.tasks.count; i++)
        sync_record(plan, wave.tasks.items[i], RESULT_SYNCED, OPERATION_SUCCEEDED, NULL);
    return wave;
}

static void writes_go_ahead_of_a_prune_that_waits(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = {0};
    fixture_init(&f, "{'prune': true}");
    pair(&f, NULL, object(&f, "Pod", "old", 0, NULL));
    f.pairs[0].deletion.reason = REASON_SIBLING_BEHIND;
    pair(&f, object(&f, "Pod", "new", 0, NULL), NULL);
    pair(&f, object(&f, "Pod", "later", 1, NULL), NULL);
    SyncPlan *plan = sync_plan(&f.arena, &f.input);
    assert_string_equal(names(&f, run_next_wave(plan).tasks), "new");
    SyncStep last = run_next_wave(plan);
    assert_string_equal(names(&f, last.tasks), "later");
    assert_int_equal(sync_after_wave(plan, &last).kind, STEP_DEFERRED);
    assert_int_equal(sync_next(plan).kind, STEP_DEFERRED);
    f.pairs[0].deletion.reason = REASON_NONE;
    assert_string_equal(names(&f, sync_next(sync_plan(&f.arena, &f.input)).tasks), "old");
}

static void a_refused_write_is_tried_again_after_the_prune(void **state)
{
    (void)state;
    AUTO(fixture_drop) Fixture f = {0};
    fixture_init(&f, "{'prune': true}");
    pair(&f, NULL, object(&f, "Service", "old", 0, NULL));
    f.pairs[0].deletion.reason = REASON_SIBLING_BEHIND;
    pair(&f, object(&f, "Service", "new", 0, NULL), NULL);
    SyncPlan *plan = sync_plan(&f.arena, &f.input);
    SyncStep wave = sync_next(plan);
    sync_record(plan, wave.tasks.items[0], RESULT_NONE, OPERATION_PENDING, "port is already allocated");
    assert_int_equal(sync_after_wave(plan, &wave).kind, STEP_DEFERRED);
    assert_int_equal(sync_next(sync_plan(&f.arena, &f.input)).kind, STEP_DEFERRED);
    f.pairs[0].deletion.reason = REASON_NONE;
    assert_string_equal(names(&f, sync_next(sync_plan(&f.arena, &f.input)).tasks), "new old");
}

static unsigned draw(uint64_t *seed, unsigned bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % bound;
}

static void run_step(SyncPlan *plan, const SyncStep *step, uint64_t *seed, bool *failed)
{
    for (size_t i = 0; i < step->tasks.count; i++) {
        SyncTask *task = step->tasks.items[i];
        assert_null(task->result);
        assert_int_equal(task->phase == HOOK_SYNC_FAIL, *failed && step->kind == STEP_FAIL_HOOKS);
        for (size_t k = 0; step->kind == STEP_WAVE && plan->tasks.items[k] != step->tasks.items[0]; k++)
            assert_int_equal(plan->tasks.items[k]->progress, OPERATION_SUCCEEDED);
        bool refused = draw(seed, 12) == 0;
        sync_record(plan, task, refused ? RESULT_SYNC_FAILED : RESULT_SYNCED,
                    refused ? OPERATION_FAILED : OPERATION_RUNNING, "done");
        *failed = *failed || refused;
    }
}

/* The plan is rebuilt from the state at every turn, as it is after a restart. */
static void every_task_runs_at_most_once_and_after_all_before_it(void **state)
{
    (void)state;
    static const char *const hooks[] = {NULL,   NULL,       NULL,       "PreSync",
                                        "Sync", "PostSync", "SyncFail", "PreSync,PostSync"};
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        AUTO(fixture_drop) Fixture f = {0};
        fixture_init(&f, "{}");
        for (unsigned i = draw(&seed, 8); i > 0; i--) {
            const char *hook = hooks[draw(&seed, COUNT(hooks))];
            pair(&f, object(&f, "Job", arena_printf(&f.arena, "%u", i), (int)draw(&seed, 3), hook), NULL);
        }
        bool failed = false;
        SyncStep step = {0};
        for (int turn = 0; step.kind != STEP_SUCCEED && step.kind != STEP_FAIL; turn++) {
            assert_in_range(turn, 0, 200);
            SyncPlan *plan = sync_plan(&f.arena, &f.input);
            for (size_t i = 0; i < plan->tasks.count; i++)
                if (task_is_running(plan, plan->tasks.items[i]) && draw(&seed, 2))
                    sync_observe(plan, plan->tasks.items[i], &(Health){.status = HEALTH_HEALTHY});
            if ((step = sync_wait(plan)).kind == STEP_GO_ON)
                step = sync_next(plan);
            while (step.kind == STEP_WAVE || step.kind == STEP_FAIL_HOOKS) {
                run_step(plan, &step, &seed, &failed);
                step = sync_after_wave(plan, &step);
            }
        }
        assert_int_equal(step.kind, failed ? STEP_FAIL : STEP_SUCCEED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_sort_by_phase_wave_kind_and_name),
        cmocka_unit_test(only_this_operations_hooks_are_adopted),
        cmocka_unit_test(writes_go_ahead_of_a_prune_that_waits),
        cmocka_unit_test(a_refused_write_is_tried_again_after_the_prune),
        cmocka_unit_test(every_task_runs_at_most_once_and_after_all_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
