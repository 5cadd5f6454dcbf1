/* Where and for how long a script runs.
 *
 * Nearly every run takes far less than a millisecond, so a script is first tried on the loop, within small limits. One
 * that passes them starts again on a pool thread, with the full limits, one run at a time. A script that passes those
 * too, or keeps the thread busy, is not run for that Application's objects for a while: each of them could cost as much
 * again. Other Applications that use the script are judged as before. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/hash.h"
#include "base/map.h"
#include "health/result.h"
#include "health/sandbox.h"
#include "health/script.h"
#include "io/pool.h"
#include "io/task.h"

enum {
    LOOP_CPU_MS = 10,
    LOOP_MEMORY_MIB = 2,
    THREAD_CPU_MS = 1000,
    THREAD_CPU_MS_AFTER_BREACH = 100, /* of a script that has just run out of time for any Application */
    THREAD_MS_PER_PERIOD = 10000,     /* of one script for one Application */
    PERIOD_MS = 60000,
    MAX_QUEUED = 8, /* each is a pass that holds a worker */
    GLANCE_WINDOW_MS = 100,
    GLANCE_MS_PER_WINDOW = 20,
};

/* What a script has cost on the thread in the present period, for one owner or for all. */
typedef struct {
    int64_t until_ms, spent_ms;
    char *refusal; /* why it is not run until then */
} Usage;

static Map usages;
static Gate thread = {.limit = 1};

static void usage_free(Usage *usage)
{
    free(usage->refusal);
    free(usage);
}

static char *usage_key(Script script, Str owner)
{
    return text_printf("%" PRIx64 " " STR_FMT, hash_fast(str_of(script.text), 0), STR_ARG(owner));
}

static const char *refusal_of(Script script, Str owner)
{
    AUTO_FREE char *key = map_count(&usages) > 0 ? usage_key(script, owner) : NULL;
    const Usage *usage = key ? map_get(&usages, key) : NULL;
    return usage && usage->until_ms > clock_ms() ? usage->refusal : NULL;
}

static Usage *usage_of(Script script, Str owner)
{
    for (MapIter it = map_iter(&usages); map_next(&it);)
        if (((Usage *)it.value)->until_ms <= clock_ms())
            usage_free(map_remove(&usages, it.key));
    AUTO_FREE char *key = usage_key(script, owner);
    Usage *usage = map_get(&usages, key);
    if (!usage) {
        usage = NEW(Usage);
        usage->until_ms = clock_ms() + PERIOD_MS;
        map_put(&usages, key, usage);
    }
    return usage;
}

#define ALL_OWNERS STR("*")

static void refuse(Script script, Str owner, const char *refusal)
{
    Usage *usage = usage_of(script, owner);
    text_set(&usage->refusal, refusal);
    usage->until_ms = clock_ms() + PERIOD_MS;
}

static Health refused(const char *refusal)
{
    return health_failure(error_new(ERR_TIMEOUT, "%s", refusal));
}

/* Owns copies, and the turn on the thread, as it may outlive the task that asked. */
typedef struct {
    char *text;
    bool open_libs;
    json_t *live;
    int64_t cpu_ms, spent_ms;
    Health health;
} ThreadRun;

static Error *run_on_thread(void *user)
{
    ThreadRun *run = user;
    int64_t began_ms = clock_ms();
    Error *err = script_run((Script){run->text, run->open_libs}, run->live, run->cpu_ms, 0, &run->health);
    run->spent_ms = clock_ms() - began_ms;
    return err;
}

static void thread_run_free(void *user)
{
    ThreadRun *run = user;
    gate_leave(&thread);
    health_drop(&run->health);
    json_decref(run->live);
    free(run->text);
    free(run);
}

static void charge(Script script, Str owner, const json_t *live, const Error *breach, int64_t spent_ms)
{
    if (breach) {
        AUTO_FREE char *refusal =
            text_printf("%s on %s %s", breach->message, doc_str(live, "kind"), doc_str(live, "metadata.name"));
        refuse(script, owner, refusal);
        if (breach->kind == ERR_TIMEOUT)
            refuse(script, ALL_OWNERS, refusal);
        return;
    }
    Usage *usage = usage_of(script, owner);
    usage->spent_ms += spent_ms;
    if (usage->spent_ms > THREAD_MS_PER_PERIOD)
        refuse(script, owner, "the Lua script is too slow: it ran for more than 10 s in a minute for one Application");
}

static Health assess_on_thread(Script script, Str owner, const json_t *live)
{
    if (thread.waiting >= MAX_QUEUED)
        return refused("the Lua script is slow, and too many other slow ones are waiting to run");
    Error *err = gate_enter(&thread);
    if (err)
        return health_failure(err);
    if (refusal_of(script, owner)) {
        gate_leave(&thread);
        return refused(refusal_of(script, owner));
    }
    ThreadRun *run = NEW(ThreadRun);
    *run = (ThreadRun){text_dup(script.text), script.open_libs, json_deep_copy(live),
                       refusal_of(script, ALL_OWNERS) ? THREAD_CPU_MS_AFTER_BREACH : THREAD_CPU_MS};
    err = pool_run_owned(run_on_thread, run, thread_run_free);
    if (error_is(err, ERR_CANCELLED))
        return health_failure(err);
    charge(script, owner, live, err, run->spent_ms);
    Health health = error_discard(err) ? refused(refusal_of(script, owner)) : run->health;
    run->health = (Health){0};
    thread_run_free(run);
    return health;
}

/* False if the script needs more than the loop can spare. */
static bool assess_on_loop(Script script, Str owner, const json_t *live, Health *out)
{
    const char *refusal = refusal_of(script, owner);
    if (refusal)
        *out = refused(refusal);
    return refusal || !error_discard(script_run(script, live, LOOP_CPU_MS, LOOP_MEMORY_MIB, out));
}

Health script_assess(Script script, Str owner, const json_t *live)
{
    Health health = {0};
    Error *err = task_share_loop();
    if (err)
        return health_failure(err);
    return assess_on_loop(script, owner, live, &health) ? health : assess_on_thread(script, owner, live);
}

Health script_glance(Script script, Str owner, const json_t *live)
{
    static int64_t window_ends_ms, spent_ms;
    int64_t began_ms = clock_ms();
    if (began_ms >= window_ends_ms) {
        window_ends_ms = began_ms + GLANCE_WINDOW_MS;
        spent_ms = 0;
    }
    Health health = {0};
    if (spent_ms >= GLANCE_MS_PER_WINDOW || !assess_on_loop(script, owner, live, &health)) {
        health = refused("the Lua script has not run yet");
        health.postponed = true;
    }
    spent_ms += clock_ms() - began_ms;
    return health;
}
