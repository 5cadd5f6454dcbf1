#include "unit/check.h"

#include <lauxlib.h>

#include "base/fs.h"
#include "base/hash.h"
#include "health/sandbox.h"
#include "health/script.h"
#include "io/task.h"

static void expect_health(Health health, const char *status, const char *fragment, const char *subject)
{
    if (!text_is(health_name(health.status), status) || !str_contains(str_of(health.message), fragment))
        fail_msg("%s: got %s: %s", subject, health_name(health.status), health.message);
    health_drop(&health);
}

#define IS(type, status, reason) "{'type':'" type "','status':'" status "','reason':'" reason "'}"
#define STATUS(conditions) "'status':{'conditions':[" conditions "]}"
#define SCALER(status, reason)                                                                              \
    STATUS(IS("AbleToScale", "True", "") ",{'type':'ScalingActive','status':'" status "','reason':'" reason \
                                         "','message':'why'}")
#define SECOND "'metadata':{'generation':2},"
#define CRD "apiextensions.k8s.io/v1", "CustomResourceDefinition"
#define CUSTOM "example.com/v1", "Widget"

static void built_in_checks(void **state)
{
    (void)state;
    // NOLINTBEGIN(bugprone-suspicious-missing-comma): macros join the texts
    static const char *const cases[][5] = {
        {"apps/v1", "Deployment", "'spec':{'paused':true}", "Suspended", "Deployment is paused"},
        {"apps/v1", "Deployment", "'metadata':{'generation':2},'status':{'observedGeneration':1}", "Progressing",
         "observed deployment generation"},
        {"apps/v1", "Deployment",
         "'status':{'conditions':[{'type':'Progressing','reason':'ProgressDeadlineExceeded'}]}", "Degraded",
         "exceeded its progress deadline"},
        {"apps/v1", "Deployment", "'spec':{'replicas':3},'status':{'updatedReplicas':1}", "Progressing", "1 out of 3"},
        {"apps/v1", "Deployment", "'status':{'replicas':3,'updatedReplicas':1}", "Progressing", "2 old replicas"},
        {"apps/v1", "Deployment", "'status':{'updatedReplicas':1}", "Progressing", "0 of 1 updated"},
        {"apps/v1", "Deployment", "'spec':{'replicas':0}", "Healthy", ""},
        {"apps/v2", "Deployment", "'spec':{}", "Unknown", "unsupported Deployment GVK: apps/v2"},
        {"apps/v1", "StatefulSet", "'spec':{}", "Progressing", "to be observed"},
        {"apps/v1", "StatefulSet",
         ("'spec':{'replicas':3,'updateStrategy':{'type':'RollingUpdate','rollingUpdate':{'partition':1}}},"
          "'status':{'observedGeneration':1,'readyReplicas':3,'updatedReplicas':1}"),
         "Progressing", "1 out of 2"},
        {"apps/v1", "StatefulSet", "'status':{'observedGeneration':1,'updateRevision':'b'}", "Progressing",
         "revision b"},
        {"apps/v1", "DaemonSet", "'status':{'desiredNumberScheduled':2,'updatedNumberScheduled':2}", "Progressing",
         "0 of 2"},
        {"apps/v1", "ReplicaSet",
         "'status':{'conditions':[{'type':'ReplicaFailure','status':'True','message':'quota'}]}", "Degraded", "quota"},
        {"v1", "Pod",
         ("'spec':{'restartPolicy':'Always'},"
          "'status':{'containerStatuses':[{'state':{'waiting':{'reason':'ErrImagePull','message':'no image'}}}]}"),
         "Degraded", "no image"},
        {"v1", "Pod", "'spec':{'restartPolicy':'Never'},'status':{'phase':'Running'}", "Progressing", ""},
        {"v1", "Pod",
         "'status':{'phase':'Failed','containerStatuses':[{'name':'c','state':{'terminated':{'exitCode':2}}}]}",
         "Degraded", "container \"c\" failed with exit code 2"},
        {"batch/v1", "Job", "'status':{}", "Progressing", ""},
        {"batch/v1", "Job", "'status':{'conditions':[{'type':'Suspended','status':'True'}]}", "Suspended", ""},
        {"batch/v1", "Job", "'status':{'conditions':[{'type':'Failed','message':'limit'}]}", "Degraded", "limit"},
        {"v1", "Service", "'spec':{'type':'LoadBalancer'}", "Progressing", ""},
        {"networking.k8s.io/v1", "Ingress", "'status':{'loadBalancer':{'ingress':[{}]}}", "Healthy", ""},
        {"v1", "PersistentVolumeClaim", "'status':{'phase':'Lost'}", "Degraded", ""},
        {"autoscaling/v2", "HorizontalPodAutoscaler",
         "'status':{'conditions':[{'type':'ScalingActive','reason':'InvalidSelector'}]}", "Degraded", ""},
        {"apiregistration.k8s.io/v1", "APIService", "'status':{}", "Progressing", "Waiting to be processed"},
        {"argoproj.io/v1alpha1", "Workflow", "'status':{'phase':'Error'}", "Degraded", ""},
        {"autoscaling/v2", "HorizontalPodAutoscaler", SCALER("False", "FailedGetObjectMetric"), "Degraded", "why"},
        {"autoscaling/v2", "HorizontalPodAutoscaler", SCALER("False", "FailedGetContainerResourceMetric"), "Degraded",
         ""},
        {"autoscaling/v2", "HorizontalPodAutoscaler", SCALER("False", "AmbiguousSelector"), "Degraded", ""},
        {"autoscaling/v2", "HorizontalPodAutoscaler", SCALER("False", "ScalingDisabled"), "Healthy", ""},
        {"autoscaling/v2", "HorizontalPodAutoscaler", SCALER("True", "ValidMetricFound"), "Healthy", ""},
        {"batch/v1", "CronJob", "'status':{}", "Healthy", "not been scheduled"},
        {"batch/v1", "CronJob", "'status':{'lastScheduleTime':'2','lastSuccessfulTime':'3'}", "Healthy",
         "has completed"},
        {"batch/v1", "CronJob", "'status':{'lastScheduleTime':'2','lastSuccessfulTime':'1'}", "Degraded", ""},
        {"batch/v1", "CronJob", "'status':{'lastScheduleTime':'2'}", "Degraded", ""},
        {"batch/v1", "CronJob", "'status':{'lastScheduleTime':'2','active':[{}]}", "Healthy", "running"},
        {"batch/v1", "CronJob", "'spec':{'suspend':true},'status':{'lastScheduleTime':'2'}", "Healthy", "Suspended"},
        {"policy/v1", "PodDisruptionBudget", "'status':{}", "Progressing", ""},
        {"policy/v1", "PodDisruptionBudget", STATUS(IS("DisruptionAllowed", "False", "InsufficientPods")), "Healthy",
         ""},
        {"policy/v1", "PodDisruptionBudget", STATUS(IS("DisruptionAllowed", "False", "SyncFailed")), "Degraded",
         "SyncFailed"},
        {CRD, "'status':{}", "Progressing", ""},
        {CRD, STATUS(IS("Established", "False", "Installing")), "Progressing", ""},
        {CRD, STATUS(IS("Established", "True", "")), "Healthy", ""},
        {CRD, STATUS(IS("Established", "True", "") "," IS("NamesAccepted", "False", "")), "Degraded", "names"},
        {CUSTOM, "'spec':{}", "", ""},
        {CUSTOM, STATUS(IS("Synced", "False", "")), "", ""},
        {CUSTOM, "'status':{'conditions':'Ready'}", "", ""},
        {CUSTOM, STATUS(IS("Ready", "True", "")), "Healthy", ""},
        {CUSTOM, STATUS(IS("Available", "True", "") "," IS("Stalled", "False", "")), "Healthy", ""},
        {CUSTOM, STATUS("{'type':'Ready','status':true}"), "Healthy", ""},
        {CUSTOM, STATUS(IS("Ready", "False", "Failed")), "Progressing", "Failed"},
        {CUSTOM, STATUS(IS("Ready", "Unknown", "")), "Progressing", "Ready is not True"},
        {CUSTOM, STATUS(IS("Ready", "True", "") "," IS("Available", "False", "")), "Progressing", "Available"},
        {CUSTOM, STATUS(IS("Ready", "True", "") "," IS("Reconciling", "True", "")), "Progressing", "Reconciling"},
        {CUSTOM, STATUS(IS("Ready", "False", "") "," IS("Stalled", "True", "NoChart")), "Degraded", "NoChart"},
        {CUSTOM, SECOND "'status':{'observedGeneration':1,'conditions':[" IS("Ready", "True", "") "]}", "Progressing",
         "generation"},
        {CUSTOM, SECOND "'status':{'observedGeneration':'1'}", "Progressing", "generation"},
        {CUSTOM, SECOND "'status':{'observedGeneration':-1}", "Progressing", "generation"},
        {CUSTOM, SECOND "'status':{'observedGeneration':0,'conditions':[" IS("Ready", "True", "") "]}", "Healthy", ""},
        {CUSTOM, SECOND STATUS("{'type':'Stalled','status':'True','observedGeneration':1}"), "Progressing",
         "generation"},
        {CUSTOM, SECOND STATUS("{'type':'Ready','status':'True','observedGeneration':2}"), "Healthy", ""},
        {"v1", "Node", STATUS(IS("Ready", "False", "")), "", ""},
        {"example.com/v1", "Service", "'spec':{}", "", ""},
        {"v1", "ConfigMap", "'metadata':{'deletionTimestamp':'now'}", "Progressing", "Pending deletion"},
        {"v1", "Service", "'metadata':{'deletionTimestamp':'now','finalizers':['argocd.argoproj.io/hook-finalizer']}",
         "Healthy", ""},
    };
    // NOLINTEND(bugprone-suspicious-missing-comma)
    AUTO(settings_drop) Settings *settings = settings_default();
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_printf("{'apiVersion':'%s','kind':'%s',%s}", cases[i][0], cases[i][1], cases[i][2]);
        json_auto_t *live = test_json(text);
        expect_health(health_assess(settings, live), cases[i][3], cases[i][4], text);
    }
}

#define SAY(expression) "return {status = 'Healthy', message = tostring(" expression ")}"

static Health assess(const char *script, bool open_libs, const char *owner, const json_t *live)
{
    return script_assess((Script){script, open_libs}, str_of(owner), live);
}

TASK_TEST(script_results)
{
    static const char *const cases[][3] = {
        {SAY("obj.l[2] .. #obj.l .. tostring(obj.n)"), "Healthy", "22nil"},
        {"return {status = 'Fine'}", "Unknown", "Lua returned an invalid health status"},
        {"return {}", "", ""},
        {"return {status = 1}", "", ""},
        {"local a = 1", "", ""},
        {"return 'Healthy'", "Unknown", "expect table output from Lua script, not string"},
        {"\nreturn obj.a.b", "Unknown", "<string>:2: attempt to index"},
        {"\033Lua", "Unknown", "must be source text"},
        {SAY("io or debug or package or os.execute or os.getenv or loadstring or dofile or string.dump"), "Healthy",
         "nil"},
        {SAY("require('os').time() > 0 and not require('os').remove"), "Healthy", "true"},
        {"require('io')", "Unknown", "module io not found"},
        {SAY("('\\200'):rep(2)"), "Healthy", "\xef\xbf\xbd"},
        {SAY("(('k=v, a=(b)'):gsub('(%w+)=(%b())', '%2=%1')) .. ('a.b'):find('.', 1, true)"), "Healthy", "k=v, (b)=a2"},
        {"('a'):find('[a')", "Unknown", "malformed pattern"},
        {"local s = '::' for i = 1, 9 do if i > 1 then -- end\r if i % 2 == 0 then goto next end\n"
         "while true do break end if i == 7 then break end s = s .. i ::next:: end end " SAY("s .. [[goto next]]"),
         "Healthy", "::35goto next"},
        {"for i = 1, 2 do goto a; ::a:: x = 1 end", "Unknown", "<string>:1:"},
    };
    json_auto_t *live = test_json("{'l':[1,2],'n':null}");
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_health(assess(cases[i][0], true, "a", live), cases[i][1], cases[i][2], cases[i][0]);
    expect_health(assess(SAY("string or math"), false, "a", live), "Healthy", "nil", "without open libraries");
}

static int run_text(lua_State *lua)
{
    return luaL_dostring(lua, lua_touserdata(lua, 1)) ? lua_error(lua) : 0;
}

static void runaway_scripts_are_stopped(void **state)
{
    (void)state;
    static const struct {
        const char *script;
        ErrorKind kind;
        const char *fragment;
    } cases[] = {
        {"while true do end", ERR_TIMEOUT, "ran for more than"},
        {"while true do xpcall(function() while true do end end, function() while true do end end) end", ERR_TIMEOUT,
         ""},
        {"coroutine.wrap(function() while true do end end)()", ERR_TIMEOUT, ""},
        {"('a'):rep(60):find(('a*'):rep(40) .. 'b')", ERR_TIMEOUT, ""},
        {"('a'):rep(60):gsub(('a-'):rep(40) .. 'b', '')", ERR_TIMEOUT, ""},
        {"for _ in ('('):rep(1e6):gmatch('%b()') do end", ERR_TIMEOUT, ""},
        {"('a'):rep(1e4):match(('a?'):rep(1e4))", ERR_INVALID, "too complex"},
        {"table.insert({}, -2e9, 1)", ERR_INVALID, "out of bounds"},
        {"pcall(function() local s = 'x' while true do s = s .. s end end)", ERR_TOO_LARGE, "MiB of memory"},
        {"local function f() ('a'):gsub('.', f) end f()", ERR_TOO_LARGE, "nested too deeply"},
        {"local function f() return 1 + f() end f()", ERR_INVALID, "stack overflow"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        SandboxSpec spec = {true, cases[i].kind == ERR_TIMEOUT ? 30 : 20000, run_text, (void *)cases[i].script};
        assert_error(sandbox_run(&spec), cases[i].kind, cases[i].fragment);
    }
}

static void count_turns(void *turns)
{
    while (!error_discard(task_sleep(1)))
        ++*(int *)turns;
}

TASK_TEST(a_runaway_script_leaves_the_loop_and_other_applications_alone)
{
    static const char script[] = "while obj.loops do end " SAY("1");
    json_auto_t *bad = test_json("{'kind':'Widget','metadata':{'name':'w'},'loops':true}"), *good = test_json("{}");
    int turns = 0;
    AUTO(task_drop) Task *other = task_start(count_turns, &turns);
    expect_health(assess(script, false, "guilty", bad), "Unknown", "more than 1000 ms on Widget w", "first");
    assert_true(turns > 10);
    expect_health(assess(script, false, "guilty", good), "Unknown", "on Widget w", "not run again");
    expect_health(assess(script, false, "innocent", good), "Healthy", "1", "another Application");
    expect_health(assess(SAY("2"), false, "guilty", good), "Healthy", "2", "another script");
}

TASK_TEST(a_slow_or_greedy_script_is_postponed_by_a_glance_and_then_judged)
{
    static const char *const scripts[] = {"local t = os.clock() while os.clock() < t + 0.05 do end " SAY("1"),
                                          "local s = ('x'):rep(3e6) " SAY("1")};
    json_auto_t *live = test_json("{}");
    for (size_t i = 0; i < COUNT(scripts); i++) {
        AUTO(health_drop) Health glance = script_glance((Script){scripts[i], true}, STR("a"), live);
        assert_true(glance.postponed);
        expect_health(assess(scripts[i], true, "a", live), "Healthy", "1", scripts[i]);
    }
}

static void assess_for_ever(void *user)
{
    json_auto_t *live = test_json("{}");
    *(Health *)user = assess("while true do end", false, "cancelled", live);
}

TASK_TEST(a_cancelled_check_gives_its_turn_back)
{
    Health health = {0};
    Task *task = task_start(assess_for_ever, &health);
    assert_ok(task_sleep(100));
    task_drop(&task);
    expect_health(health, "Unknown", "cancelled", "the dropped task");
    json_auto_t *live = test_json("{}");
    expect_health(assess("local s = ('y'):rep(3e6) " SAY("1"), true, "next", live), "Healthy", "1", "the next");
}

static void a_wave_waits_briefly_for_a_first_status(void **state)
{
    (void)state;
    static const struct {
        const char *api_version, *rest;
        int64_t now_ms, wait_ms;
    } cases[] = {
        {"example.com/v1", "", 103000, 7000}, {"example.com/v1", "", 120000, 0},
        {"example.com/v1", "", 0, 10000},     {"example.com/v1", ",'status':{'phase':'x'}", 103000, 0},
        {"apps/v1", "", 103000, 0},
    };
    AUTO(settings_drop) Settings *settings = settings_default();
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *text = text_printf("{'apiVersion':'%s','kind':'Widget','metadata':{'creationTimestamp':"
                                           "'1970-01-01T00:01:40Z'}%s}",
                                           cases[i].api_version, cases[i].rest);
        json_auto_t *live = test_json(text);
        assert_int_equal(health_first_status_wait_ms(settings, live, cases[i].now_ms), cases[i].wait_ms);
    }
}

static void random_patterns_match_or_fail_cleanly(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "b",    ".",   "%a", "%b()", "%f[a]", "%1", "(", ")", "()", "[",
                                         "]", "[^a]", "[a-", "*",  "+",    "-",     "?",  "^", "$", "%"};
    Rng rng = {3};
    int refused = 0;
    for (int round = 0; round < 500; round++) {
        AUTO(buf_drop) Buf script = {0};
        buf_add(&script, "('ab(aab)b a'):gsub('");
        for (uint64_t count = rng_below(&rng, 7); count > 0; count--)
            buf_add(&script, pieces[rng_below(&rng, COUNT(pieces))]);
        buf_add(&script, "', '')");
        AUTO(error_drop) Error *err = sandbox_run(&(SandboxSpec){true, 20000, run_text, script.data});
        assert_true(!err || err->kind == ERR_INVALID);
        refused += err != NULL;
    }
    assert_in_range(refused, 1, 499);
}

static void write_script(const char *root, const char *key, const char *message)
{
    AUTO_FREE char *dir = path_join(root, key);
    AUTO_FREE char *path = path_join(dir, "health.lua");
    AUTO_FREE char *script = text_printf("\xef\xbb\xbf" SAY("'%s'") "\r\n", message);
    assert_ok(fs_make_dirs(dir, 0700));
    assert_ok(fs_write(path, str_of(script), 0600));
}

TASK_TEST(scripts_are_looked_up_in_order)
{
    AUTO(temp_dir_drop) char *root = NULL;
    assert_ok(temp_dir_new(NULL, "health", &root));
    write_script(root, "_.example/_", "directory pattern");
    write_script(root, "a.example/One", "directory");
    write_script(root, "a.example/Two", "directory");
    write_script(root, "Service", "directory");
    assert_ok(health_scripts_use(root));
    json_auto_t *data = json_pack("{ssss}", "resource.customizations.health.a.example_Three", SAY("'exact'"),
                                  "resource.customizations", "'*/T*':\n  health.lua: " SAY("'pattern'"));
    AUTO(settings_drop) Settings *settings = NULL;
    assert_ok(settings_parse(data, &settings));
    static const char *const cases[][3] = {
        {"a.example/v1", "Three", "exact"},   {"a.example/v1", "Two", "pattern"},
        {"a.example/v1", "One", "directory"}, {"b.example/v1", "One", "directory pattern"},
        {"v1", "Service", "directory"},       {"other/v1", "One", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *live = json_pack("{ssss}", "apiVersion", cases[i][0], "kind", cases[i][1]);
        AUTO(health_drop) Health health = health_assess(settings, live);
        assert_string_equal(health.message ? health.message : "", cases[i][2]);
    }
    assert_true(health_has_script(settings, "b.example", "One"));
    assert_false(health_has_script(settings, "other", "One"));
    assert_error(health_scripts_use("/nonexistent"), ERR_NOT_FOUND, "not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_checks),
        cmocka_unit_test(script_results),
        cmocka_unit_test(runaway_scripts_are_stopped),
        cmocka_unit_test(a_runaway_script_leaves_the_loop_and_other_applications_alone),
        cmocka_unit_test(a_slow_or_greedy_script_is_postponed_by_a_glance_and_then_judged),
        cmocka_unit_test(a_cancelled_check_gives_its_turn_back),
        cmocka_unit_test(a_wave_waits_briefly_for_a_first_status),
        cmocka_unit_test(random_patterns_match_or_fail_cleanly),
        cmocka_unit_test(scripts_are_looked_up_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
