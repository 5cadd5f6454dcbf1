/* Two things tell how a run goes: the agent, over its link, and the API server. A report from the agent settles it.
 * When the link breaks or the plugin was killed from outside, only the Pod's status can say why, so that is awaited. */
#include "plugin/job.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/log.h"
#include "kube/informer.h"
#include "plugin/job_status.h"
#include "plugin/order.h"
#include "plugin/workdir.h"
#include "plugin/worker.h"

#define MAX_REPORT (64 * KIB)
#define ROLE_ADVICE "Flotilla needs the Role in deploy/job-runner in that namespace"

enum {
    MAX_ATTEMPTS = 3,
    QUOTA_RETRY_MS = 2000,
    CALL_BACK_MS = 30000,   /* from the container's start */
    EXPLANATION_MS = 15000, /* for the Pod's status to say why the link broke */
    DELETION_MS = 1000,     /* for the Job's status to say why its Pod was deleted */
    UNLEASED_LEASH_MS = 60000,
};

/* An object as its watch last showed it. */
typedef struct {
    json_t *object;
    bool deleted;
    KubeInformer *informer;
    Error **denied;
    Signal *changed;
} Sight;

typedef struct {
    const JobRunner *runner;
    Execution *execution;
    JobSpec spec;
    char *name;
    Signal changed;
    Sight job, pod, refusal;
    Error *denied;
    bool exists; /* the Job may, as far as we know */

    Invitation invitation;
    Task *conversation;
    int64_t talk_ended;
    Error *talk_error;
    json_t *report;
    int64_t unschedulable_since, running_since, disrupted_since;
} Attempt;

static char *owner_label(const char *plugin_name)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    AUTO_FREE char *both = text_printf("%s/%s", host, plugin_name);
    return text_printf("%.20s", sha256_of(str_of(both)).hex);
}

typedef struct {
    const JobRunner *runner;
    char *subject;
} Chore;

static void start_chore(const JobRunner *runner, TaskBody *body, const char *subject)
{
    Chore *chore = NEW(Chore);
    *chore = (Chore){runner, text_dup(subject)};
    task_spawn(runner->chores, body, chore);
}

static void remove_job(void *user)
{
    AUTO_FREE Chore *chore = user;
    AUTO_FREE char *name = chore->subject;
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "batch/v1", "jobs", chore->runner->namespace, name);
    kube_query(&path, "propagationPolicy", "Background");
    AUTO(error_drop) Error *err = kube_call(chore->runner->client, &(KubeRequest){"DELETE", buf_text(&path)}, NULL);
    if (err && err->kind != ERR_NOT_FOUND)
        log_warn("the Job %s is left to its time to live: %s", name, err->message);
}

static void remove_if_orphaned(void *user, const KubeEvent *event)
{
    const Chore *chore = user;
    json_auto_t *job = doc_load(event->text);
    const char *work_dir = doc_annotation(job, JOB_WORK_DIR_ANNOTATION);
    if (work_dir && !workdir_is_alive(work_dir))
        start_chore(chore->runner, remove_job, event->name);
}

static void find_orphans(void *user)
{
    AUTO_FREE Chore *chore = user;
    AUTO_FREE char *selector = chore->subject;
    KubeInformerSpec jobs = {
        "batch/v1", "Job", "jobs", chore->runner->namespace, selector, .on_event = remove_if_orphaned, .user = chore};
    AUTO(error_drop) Error *err = kube_list(chore->runner->client, &jobs);
    if (err && err->kind != ERR_CANCELLED)
        log_warn("looking for Jobs that an earlier process left: %s", err->message);
}

void job_remove_orphans(const JobRunner *runner, const char *plugin_name)
{
    AUTO_FREE char *owner = owner_label(plugin_name);
    AUTO_FREE char *selector = text_printf(JOB_OWNER_LABEL "=%s", owner);
    start_chore(runner, find_orphans, selector);
}

static Error *create(const Attempt *attempt, const char *api_version, const char *plural, const json_t *object,
                     json_t **out)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, api_version, plural, attempt->runner->namespace, NULL);
    kube_query(&path, "fieldValidation", "Strict");
    for (int64_t until = clock_ms() + JOB_PENDING_MS;;) {
        Error *err = kube_call(attempt->runner->client, &(KubeRequest){"POST", buf_text(&path), .json = object}, out);
        bool full = err && job_quota_is_full(err->message);
        if (!full && error_is(err, ERR_DENIED) && strstr(err->message, "cannot create"))
            return error_wrap(err, ROLE_ADVICE);
        if (error_is(err, ERR_NOT_FOUND))
            return error_wrap(err, "create the namespace, or change --job-namespace");
        if (error_is(err, ERR_INVALID))
            return error_wrap(err, "check the plugin's job section");
        if (!full || clock_ms() > until)
            return err;
        error_drop(&err);
        AUTO_FREE char *reason = text_printf("room for %s in the namespace's ResourceQuota", plural);
        execution_wait_for(attempt->execution, reason);
        TRY(task_sleep(QUOTA_RETRY_MS));
    }
}

static Error *submit(Attempt *attempt)
{
    json_auto_t *job = job_spec_job(&attempt->spec), *created = NULL;
    Error *err = create(attempt, "batch/v1", "jobs", job, &created);
    attempt->exists = !err || err->code < 400 || err->code >= 500;
    if (err)
        return err;
    json_auto_t *secret = job_spec_secret(created, attempt->invitation.token);
    return create(attempt, "v1", "secrets", secret, NULL);
}

static void on_event(void *user, const KubeEvent *event)
{
    Sight *sight = user;
    json_t *object = doc_load(event->text);
    /* A deletion that the watch missed has no status, and the last one seen says more. */
    if (!event->deleted || doc_get(object, "status") || !sight->object) {
        json_decref(sight->object);
        sight->object = MOVE(object);
    }
    json_decref(object);
    sight->deleted = event->deleted;
    signal_wake_all(sight->changed);
}

static void on_watch_error(void *user, const Error *err)
{
    Sight *sight = user;
    if (error_is(err, ERR_DENIED) && err->code == 403 && !*sight->denied)
        *sight->denied = error_wrap(error_copy(err), ROLE_ADVICE);
    signal_wake_all(sight->changed);
}

static void watch(Attempt *attempt, Sight *sight, KubeInformerSpec spec)
{
    spec.ns = attempt->runner->namespace;
    spec.on_event = on_event;
    spec.on_error = on_watch_error;
    spec.user = sight;
    *sight = (Sight){.denied = &attempt->denied, .changed = &attempt->changed};
    sight->informer = kube_informer_start(attempt->runner->client, &spec);
}

static void watch_all(Attempt *attempt)
{
    AUTO_FREE char *job = text_printf("metadata.name=%s", attempt->name);
    AUTO_FREE char *pod = text_printf(JOB_RUN_LABEL "=%s", attempt->name);
    AUTO_FREE char *refusal = text_printf("involvedObject.name=%s,reason=FailedCreate", attempt->name);
    watch(attempt, &attempt->job, (KubeInformerSpec){"batch/v1", "Job", "jobs", .field_selector = job});
    watch(attempt, &attempt->pod, (KubeInformerSpec){"v1", "Pod", "pods", .label_selector = pod});
    watch(attempt, &attempt->refusal, (KubeInformerSpec){"v1", "Event", "events", .field_selector = refusal});
}

static bool lease_is_lost(const Execution *execution)
{
    return execution->lease_end && clock_ms() > *execution->lease_end;
}

static Error *send_source(Link *link, json_t *answer, const char *dir)
{
    AUTO_FREE char *source = path_join(dir, ORDER_SOURCE), *pack_dir = path_join(dir, ORDER_PACKS);
    AUTO(strlist_drop) StrList packs = {0};
    if (fs_is_dir(pack_dir))
        TRY(fs_list(pack_dir, &packs));
    doc_set_take(answer, "packs", doc_from_strlist(&packs));
    TRY(link_send_with_file(link, answer, source));
    for (size_t i = 0; i < packs.len; i++) {
        AUTO_FREE char *path = path_join(pack_dir, packs.items[i]);
        TRY(link_send_next_file(link, path));
    }
    return NULL;
}

static Error *talk(Attempt *attempt, Link *link)
{
    const Execution *execution = attempt->execution;
    json_auto_t *answer = json_pack("{s:o}", "order", json_copy(execution->order)), *result = NULL;
    doc_set_take(answer, "order.inheritEnv", json_true());
    doc_set_take(answer, "order.isOnlyTry", json_true());
    doc_set_take(answer, "order.leashMs", json_integer(execution->lease_end ? LIFELINE_LEASH_MS : UNLEASED_LEASH_MS));
    AUTO_FREE char *reads = path_join(execution->dir, ORDER_READS), *output = path_join(execution->dir, ORDER_OUTPUT);
    TRY(send_source(link, answer, execution->dir));
    while (!link_has_input(link)) {
        if (!lease_is_lost(execution))
            TRY(link_send_beat(link));
        Error *err = task_wait_fd(link_fd(link), false, LIFELINE_BEAT_MS);
        if (err && err->kind != ERR_TIMEOUT)
            return err;
        error_drop(&err);
    }
    TRY(link_receive(link, MAX_REPORT, &result));
    int64_t size = doc_int(result, "size");
    if (size > (int64_t)PLUGIN_MAX_OUTPUT)
        return error_new(ERR_TOO_LARGE, "its result of %s is past the limit of 100Mi", plugin_memory_text(size).text);
    if (size < 0 || !json_is_integer(doc_get(result, "size")) || !json_is_object(doc_get(result, "report")))
        return error_new(ERR_INVALID, "its answer is not a result");
    TRY(link_receive_file(link, size, output));
    if (doc_get(result, "report.trace.listedGit"))
        TRY(link_receive_next_file(link, PLUGIN_MAX_OUTPUT, reads));
    attempt->report = json_incref(doc_get(result, "report"));
    return NULL;
}

static void converse(void *user)
{
    Attempt *attempt = user;
    attempt->talk_error = talk(attempt, attempt->invitation.link);
    link_drop(&attempt->invitation.link);
    attempt->talk_ended = clock_ms();
    signal_wake_all(&attempt->changed);
}

/* Whether the condition has held for at least that long. *since keeps the count. */
static bool has_lasted(bool condition, int64_t *since, int64_t ms)
{
    if (!condition || !*since)
        *since = condition ? clock_ms() : 0;
    return condition && clock_ms() - *since >= ms;
}

static bool was_killed_from_outside(const json_t *report)
{
    return doc_is(report, "killedFor", "cancel") ||
           (!doc_get(report, "killedFor") && doc_int(report, "status") == 128 + SIGKILL);
}

/* True once the attempt is over, with *err as its failure if it has no report to go by. */
static bool settle(Attempt *attempt, Error **err, bool *again)
{
    Execution *execution = attempt->execution;
    if (attempt->report && !was_killed_from_outside(attempt->report))
        return true;
    JobFacts facts = {attempt->job.object, attempt->pod.object, attempt->refusal.object, attempt->job.deleted,
                      attempt->pod.deleted};
    AUTO(job_finding_drop) JobFinding finding = job_diagnose(&attempt->spec, &facts);
    bool unschedulable = finding.state == JOB_UNSCHEDULABLE, disrupted = finding.state == JOB_DISRUPTED;
    bool unexplained = attempt->talk_ended && clock_ms() - attempt->talk_ended > EXPLANATION_MS;
    execution_wait_for(execution, unschedulable               ? "a node that can take the Pod"
                                  : finding.state == JOB_HELD ? finding.text
                                                              : NULL);
    if (error_is(attempt->talk_error, ERR_TOO_LARGE) || error_is(attempt->talk_error, ERR_INVALID)) {
        *err = error_wrap(MOVE(attempt->talk_error), "refused the Pod's callback");
    } else if (finding.state == JOB_OUT_OF_MEMORY) {
        execution->killed_for = "memory";
        execution->peak_memory = attempt->spec.limits.of[PLUGIN_MEMORY];
        *err = error_new(ERR_FAILED, "%s: %s", finding.text, execution->memory_advice);
    } else if (has_lasted(disrupted, &attempt->disrupted_since, DELETION_MS)) {
        *again = true;
        *err = error_new(ERR_UNAVAILABLE, "%s", finding.text);
    } else if (attempt->report && (finding.state == JOB_FAILED || unexplained) &&
               !doc_get(attempt->report, "killedFor")) {
        return true;
    } else if (finding.state == JOB_FAILED ||
               has_lasted(unschedulable, &attempt->unschedulable_since, execution->plugin->scheduling_timeout_ms)) {
        *err = error_new(ERR_FAILED, "%s", finding.text);
    } else if (unexplained) {
        *again = true;
        *err = error_new(ERR_UNAVAILABLE, "the connection to the Pod was lost");
    } else if (has_lasted(!attempt->conversation && job_plugin_is_running(facts.pod), &attempt->running_since,
                          CALL_BACK_MS)) {
        *err = error_new(ERR_FAILED,
                         "the Pod runs but has not called back: check that it can reach --job-callback-address, now %s",
                         attempt->spec.callback_address);
    }
    return *err != NULL;
}

static Error *follow(Attempt *attempt, bool *again)
{
    int64_t deadline =
        clock_ms() + attempt->execution->plugin->timeout_ms + JOB_STARTING_MS + JOB_PENDING_MS + MINUTE_MS;
    Error *err = NULL;
    while (!settle(attempt, &err, again)) {
        if (attempt->denied)
            return MOVE(attempt->denied);
        if (lease_is_lost(attempt->execution))
            return error_new(ERR_UNAVAILABLE, "the run was stopped because its Lease could not be renewed");
        if (clock_ms() > deadline)
            return error_new(ERR_FAILED, "the run passed its deadline: check that the cluster's Job controller works");
        if (attempt->invitation.link && !attempt->conversation)
            attempt->conversation = task_start(converse, attempt);
        err = signal_wait(&attempt->changed, SECOND_MS / 2);
        if (err && err->kind != ERR_TIMEOUT)
            return err;
        error_drop(&err);
    }
    return err;
}

static void attempt_drop(Attempt *attempt)
{
    task_drop(&attempt->conversation);
    invitation_drop(&attempt->invitation);
    Sight *sights[] = {&attempt->job, &attempt->pod, &attempt->refusal};
    for (size_t i = 0; i < COUNT(sights); i++) {
        kube_informer_drop(&sights[i]->informer);
        json_decref(sights[i]->object);
    }
    if (attempt->exists)
        start_chore(attempt->runner, remove_job, attempt->name);
    json_decref(attempt->report);
    error_drop(&attempt->talk_error);
    error_drop(&attempt->denied);
    free(attempt->name);
}

static Error *attempt_run(const JobRunner *runner, Execution *execution, json_t **report, bool *again)
{
    AUTO_FREE char *suffix = random_hex(5), *owner = owner_label(execution->plugin->name);
    AUTO(attempt_drop)
    Attempt attempt = {runner, execution, .name = plugin_object_name("run", execution->plugin, suffix)};
    attempt.spec = (JobSpec){
        .plugin = execution->plugin,
        .limits = execution->request->limits,
        .name = attempt.name,
        .namespace = runner->namespace,
        .application = execution->request->application,
        .agent_image = runner->agent_image,
        .callback_address = callback_address(runner->callback),
        .callback_fingerprint = callback_fingerprint(runner->callback),
        .owner = owner,
        .work_dir = execution->work_dir,
    };
    callback_invite(runner->callback, &attempt.changed, &attempt.invitation);
    TRY(error_wrap(submit(&attempt), "cannot create a Job in the namespace %s", runner->namespace));
    watch_all(&attempt);
    TRY(error_wrap(follow(&attempt, again), "Job %s/%s", runner->namespace, attempt.name));
    *report = MOVE(attempt.report);
    return NULL;
}

typedef struct {
    const Execution *execution;
    Claim claim;
    json_t *report;
} Check;

static Error *parse_output(void *user)
{
    Check *check = user;
    json_auto_t *order = json_pack("{s:b}", "manifests", true);
    json_decref(MOVE(check->report));
    return worker_run(order, check->execution->dir, &check->claim, NULL, &check->report);
}

/* The output is parsed here, where the plugin's memory limit does not apply and the plugin has no say. */
static Error *check_output(Execution *execution, json_t *report)
{
    const PluginRequest *request = execution->request;
    Check check = {execution, {WORK_PARSE, .name = request->application, .project = request->project}};
    Error *err = budget_run(&check.claim, parse_output, &check);
    json_auto_t *checked = check.report;
    TRY(error_wrap(err, "parsing the output"));
    json_object_update(report, checked);
    return execution_conclude(execution, report);
}

Error *job_run(const JobRunner *runner, Execution *execution)
{
    json_auto_t *report = NULL;
    for (int count = 1;; count++) {
        bool again = false;
        Error *err = attempt_run(runner, execution, &report, &again);
        if (!err)
            break;
        if (!again)
            return err;
        if (count == MAX_ATTEMPTS)
            return error_wrap(err, "gave up after %d Jobs; a higher job.priorityClassName or steadier nodes may help",
                              count);
        log_warn("plugin %s: trying again: %s", execution->plugin->name, err->message);
        error_drop(&err);
    }
    TRY(execution_conclude(execution, report));
    return check_output(execution, report);
}
