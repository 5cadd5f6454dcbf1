#include "cli/waiting.h"

#include <stdlib.h>

#include "base/clock.h"
#include "unit/check.h"

#define NOW "2030-07-10T12:30:20Z"
#define SETTLED                                                                                         \
    "{'metadata': {'name': 'web'}, 'spec': {'source': {'path': 'p'}}, 'status': {'health': {'status': " \
    "'Healthy'}, 'sync': {'status': 'Synced', 'revision': 'r', 'comparedTo': {'source': {'path': 'p'}}}}}"
#define RUNNING(state) "{'operation': {'sync': {}}, 'status': {'operationState': {'phase': 'Running', " state "}}}"
#define DRIFTED(policy, status)                                                                          \
    "{'spec': {'syncPolicy': {'automated': {" policy "}}}, 'status': {'sync': {'status': 'OutOfSync'}, " \
    "'resources': [{'status': 'OutOfSync'}]" status "}}"
#define LAST_SYNC(phase)                                                                                   \
    ", 'operationState': {'phase': '" phase "', 'message': 'oops', 'finishedAt': '" NOW "', 'operation': " \
    "{'sync': {'autoHealAttemptsCount': 3}}, 'syncResult': {'revision': 'r', 'source': {'path': 'p'}}}"
#define DELETED "'metadata': {'deletionTimestamp': '" NOW "', 'finalizers': ['f']}"
#define PLACE(n) "{'plugin': {'name': 'p', 'position': " #n "}}"

typedef struct {
    const char *kind, *fragment;
    const char *app, *answer, *windows; /* the first two are changes to a settled Application and an idle shard */
    const char *target, *hold;
    bool ownerless, silent, alone;
} Case;

static const Case cases[] = {
    {"nothing", "web waits for nothing"},
    {"person", "skip-reconcile", "{'metadata': {'annotations': {'argocd.argoproj.io/skip-reconcile': 'true'}}}"},
    {"person", "`flotilla resume`: it was paused by ann", DRIFTED("", ""), .hold = "{'kind': 'pause', 'by': 'ann'}"},
    {"handover", "from shard a to shard b.", .target = "b"},
    {"handover", "a handover to shard b.", .target = "b", .ownerless = true},
    {"handover", "shard a is down", .silent = true},
    {"handover", "has yet to take it up", .answer = "{'owned': false}"},
    {"handover", "shard b to hand over", .answer = "{'wait': {'kind': 'operationOwner', 'subject': 'b'}}"},
    {"shard", "no other is running", .silent = true, .alone = true},
    {"shard", "none is running", .ownerless = true, .alone = true},
    {"shard", "shard a: standing still.", .answer = "{'problem': 'standing still'}"},
    {"plugin", "is fifth in", .answer = PLACE(5)},
    {"plugin", "is 12th in", .answer = PLACE(12)},
    {"plugin", "is 23rd in", .answer = PLACE(23)},
    {"plugin", "is 111th in", .answer = PLACE(111)},
    {"render", "fetched and rendered", .answer = "{'wait': {'kind': 'source'}}"},
    {"cluster", "first list of cluster c", .answer = "{'wait': {'kind': 'clusterList', 'subject': 'c'}}"},
    {"retry", "another try after: no route.", .answer = "{'wait': {'kind': 'retry', 'subject': 'no route'}}"},
    {"comparison", "second in the queue of shard a", "{'spec': {'source': {'path': 'q'}}}", "{'queued': 2}"},
    {"sync", "its sync to start", "{'operation': {'sync': {}}}"},
    {"retry", "retry 1 of 2 at 2030-07-10T12:32:20Z, as its sync failed: oops.",
     RUNNING("'finishedAt': '" NOW "', 'retryCount': 1, 'message': 'oops. Retrying attempt #1 at 12:31PM.', "
             "'operation': {'retry': {'limit': 2, 'backoff': {'duration': '1m'}}}")},
    {"wave", "for Pod x and 2 more to be deleted.", RUNNING("'message': 'any words'"),
     "{'wait': {'kind': 'deletion', 'subject': '/Pod/x', 'others': 2}}"},
    {"hook", "for PreSync hook Job j to finish.",
     RUNNING("'syncResult': {'resources': [{'kind': 'Job', 'name': 'j', 'hookPhase': 'Running', 'hookType': 'PreSync', "
             "'syncPhase': 'PreSync'}]}")},
    {"comparison", "Application argocd/b to be compared",
     .answer = "{'wait': {'kind': 'sibling', 'subject': 'argocd/b'}}"},
    {"person", "flotilla confirm",
     "{'operation': {'sync': {}}, 'status': {'resources': [{'requiresPruning': true, 'requiresDeletionConfirmation': "
     "true}], "
     "'operationState': {'phase': 'Running', 'startedAt': '" NOW "', 'operation': {'sync': {'prune': true}}}}}"},
    {"person", "a person: deletions are held",
     DRIFTED("", ", 'conditions': [{'type': 'SyncError', 'message': 'deletions are held'}]")},
    {"window", "allows a sync from 2030-07-10T20:00:00Z", DRIFTED("", ""),
     .windows = "[{'kind': 'allow', 'schedule': '0 20 * * *', 'duration': '1h', 'applications': ['*']}]"},
    {"window", "to be corrected", DRIFTED("", ""),
     .windows = "[{'kind': 'allow', 'schedule': 'often', 'duration': '1h', 'applications': ['*']}]"},
    {"sync", "automated sync to start", DRIFTED("", "")},
    {"person", "self-heal is off", DRIFTED("", LAST_SYNC("Succeeded"))},
    {"retry", "self-heal at 2030-07-10T12:30:38Z", DRIFTED("'selfHeal': true", LAST_SYNC("Succeeded"))},
    {"error", "a new commit or a manual sync", DRIFTED("", LAST_SYNC("Failed"))},
    {"deletion", "its finalizers: f.", "{" DELETED "}"},
    {"person", "Pod x to be confirmed",
     "{" DELETED ", 'status': {'resources': [{'kind': 'Pod', 'name': 'x', 'requiresDeletionConfirmation': true}]}}"},
    {"health", "it is Degraded", "{'status': {'health': {'status': 'Degraded'}}}"},
};

static json_t *changed(const char *base, const char *changes)
{
    json_t *value = test_json(base);
    json_auto_t *patch = test_json(changes ? changes : "{}");
    doc_merge_apply(value, patch);
    return value;
}

static void each_cause_gets_its_sentence(void **state)
{
    (void)state;
    int64_t now_s = 0;
    assert_true(time_parse(NOW, &now_s));
    for (const Case *c = cases; c < cases + COUNT(cases); c++) {
        json_auto_t *app = changed(SETTLED, c->app), *answer = changed("{'owned': true}", c->answer);
        json_auto_t *project = json_pack("{s:{s:o}}", "spec", "syncWindows", test_json(c->windows ? c->windows : "[]"));
        json_auto_t *hold = c->hold ? test_json(c->hold) : NULL;
        Waiting got = waiting_find(&(WaitingFacts){
            app, project, answer, .owner = c->ownerless ? NULL : "a", .target = c->target, .owner_is_silent = c->silent,
            .others_live = !c->alone, .now_ms = now_s * SECOND_MS, .hold = hold});
        if (!text_is(got.kind, c->kind) || !strstr(got.sentence, c->fragment))
            fail_msg("wanted %s with \"%s\", got %s: %s", c->kind, c->fragment, got.kind, got.sentence);
        free(got.sentence);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_cause_gets_its_sentence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
