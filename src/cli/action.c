#include "cli/action.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "cli/app_list.h"
#include "model/app_view.h"

enum { EDIT_ATTEMPTS = 12, FIRST_PAUSE_MS = 20, LONGEST_PAUSE_MS = 1000, SILENCE_MS = 10000 };

const Flag action_output_flags[] = {
    {"output", FLAG_TEXT, offsetof(ActionOptions, output), "text", "Text, or JSON with any progress on standard error",
     .letter = 'o', .choices = "text|json"},
    {0},
};
const Flag action_wait_flags[] = {
    {"wait", FLAG_BOOL, offsetof(ActionOptions, wait), "true", "Wait for the outcome; --wait=false only asks"},
    {0},
};
const Flag action_timeout_flags[] = {
    {"timeout", FLAG_DURATION, offsetof(ActionOptions, timeout_ms), "10m", "How long to wait; 0 means for ever"},
    {0},
};

static bool prints_json(const Action *action)
{
    return text_is(action->options->output, "json");
}

static Error *ask_who(Action *action)
{
    json_auto_t *review = json_pack("{s:s,s:s}", "apiVersion", "authentication.k8s.io/v1", "kind", "SelfSubjectReview");
    json_auto_t *answer = NULL;
    KubeRequest request = {"POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", .json = review};
    AUTO(error_drop) Error *err = kube_call(action->client, &request, &answer);
    if (err && err->kind != ERR_NOT_FOUND && err->kind != ERR_DENIED)
        return error_wrap(kube_flags_explain(action->client, MOVE(err)), "asking who you are");
    if (err)
        log_warn("the API server does not say who you are: %s", err->message);
    action->user = text_dup(err ? "Unknown user" : doc_str(answer, "status.userInfo.username"));
    return NULL;
}

Error *action_select(Action *action, const StrList *operands)
{
    const ActionOptions *options = action->options;
    TRY(selection_check(&options->selection, operands));
    TRY(kube_flags_client(&options->kube, NULL, &action->client));
    json_auto_t *apps = NULL;
    TRY(selection_find(action->client, &options->selection, operands, action->may_be_absent, &apps));
    action->named = operands->len > 0;
    DOC_EACH(app, apps) {
        json_t *key = json_sprintf("%s/%s", app_namespace(app), app_name(app));
        bool is_here = text_is(app_namespace(app), kube_client_namespace(action->client));
        vec_push(&action->targets,
                 (Target){action, text_dup(is_here ? app_name(app) : json_string_value(key)), json_incref(app),
                          json_pack("{s:o}", "application", key), .later = json_array()});
    }
    return action->anonymous ? NULL : ask_who(action);
}

static void deliver(Target *target, json_t *version_take)
{
    json_array_append_new(target->later, version_take);
    signal_wake_all(&target->arrived);
}

static void on_event(void *user, const KubeEvent *event)
{
    const Action *action = user;
    Target *target = map_get(&action->by_uid, event->uid);
    if (!target || target->finished)
        return;
    target->listed = true;
    /* A last write that also removes the last finalizer is seen only in the deletion. */
    deliver(target, json_stringn_nocheck(event->text.ptr, event->text.len));
    if (event->deleted)
        deliver(target, json_null());
}

static void on_watch_error(void *user, const Error *err)
{
    Action *action = user;
    /* An API server that has just restarted refuses everybody for a moment. */
    if (error_is(err, ERR_DENIED) && !action->in_outage && !action->watch_error) {
        action->watch_error = kube_flags_explain(action->client, error_copy(err));
        for (size_t i = 0; i < action->targets.len; i++)
            signal_wake_all(&action->targets.items[i].arrived);
    } else if (err && !action->in_outage) {
        log_warn("still watching: %s", err->message);
    }
    action->in_outage = err != NULL;
}

/* Not by label: an Application that loses its label would look deleted. */
static Error *watch_targets(Action *action)
{
    AUTO(strlist_drop) StrList namespaces = {0};
    for (Target *target = action->targets.items; target < action->targets.items + action->targets.len; target++) {
        map_put(&action->by_uid, doc_str(target->app, "metadata.uid"), target);
        strlist_add(&namespaces, app_namespace(target->app));
    }
    strlist_sort_unique(&namespaces);
    AUTO_FREE char *only =
        action->targets.len == 1 ? text_printf("metadata.name=%s", app_name(action->targets.items[0].app)) : NULL;
    for (size_t i = 0; i < namespaces.len; i++) {
        KubeInformerSpec spec = {APP_API_VERSION,
                                 "Application",
                                 "applications",
                                 namespaces.items[i],
                                 .field_selector = only,
                                 .on_event = on_event,
                                 .on_error = on_watch_error,
                                 .user = action};
        vec_push(&action->informers, kube_informer_start(action->client, &spec));
        TRY(app_list_explain(action->client, kube_informer_wait(action->informers.items[i])));
    }
    for (size_t i = 0; i < action->targets.len; i++)
        if (!action->targets.items[i].listed)
            deliver(&action->targets.items[i], json_null());
    return NULL;
}

static void print_line(const Target *target, FILE *stream, Ink ink, const char *text)
{
    AUTO(buf_drop) Buf line = {0};
    terminal_line(&line, stream == stdout ? ink : INK_PLAIN, "%s: %s", target->name, text);
    fputs(buf_text(&line), stream);
    fflush(stream);
}

typedef struct {
    Action *action;
    ActionProcedure *procedure;
    const void *user;
    size_t failures;
} Run;

static void run_one(void *user, size_t index)
{
    Run *run = user;
    Target *target = &run->action->targets.items[index];
    AUTO(error_drop) Error *err = run->procedure(target, run->user);
    target->finished = true;
    json_array_clear(target->later);
    doc_set_take(target->result, "ok", json_boolean(!err));
    if (err) {
        run->failures++;
        doc_set_take(target->result, "message", doc_string(str_of(err->message)));
        fputs("flotilla: ", stderr);
        print_line(target, stderr, INK_PLAIN, err->message);
    } else if (!prints_json(run->action)) {
        print_line(target, stdout, INK_GREEN, doc_str(target->result, "message"));
    }
}

Error *action_print_results(const Action *action)
{
    json_auto_t *document = json_pack("{s:[]}", "applications");
    for (size_t i = 0; i < action->targets.len; i++)
        json_array_append(doc_get(document, "applications"), action->targets.items[i].result);
    AUTO(buf_drop) Buf out = {0};
    terminal_json(&out, document);
    return terminal_print(&out);
}

Error *action_run(Action *action, ActionProcedure *procedure, const void *user)
{
    size_t count = action->targets.len;
    action->deadline_ms = action->options->timeout_ms > 0 ? clock_ms() + action->options->timeout_ms : INT64_MAX;
    if (action->options->wait && count > 0)
        TRY(watch_targets(action));
    Run run = {action, procedure, user};
    TRY(task_each(count, count, run_one, &run));
    if (prints_json(action))
        TRY(action_print_results(action));
    if (run.failures == 0)
        return NULL;
    return count == 1 ? error_new(ERR_FAILED, "%s", "")
                      : error_new(ERR_FAILED, "%zu of %zu Applications failed", run.failures, count);
}

void action_drop(Action *action)
{
    for (size_t i = 0; i < action->informers.len; i++)
        kube_informer_drop(&action->informers.items[i]);
    for (size_t i = 0; i < action->targets.len; i++) {
        Target *target = &action->targets.items[i];
        free(target->name);
        free(target->last_progress);
        json_decref(target->app);
        json_decref(target->result);
        json_decref(target->later);
    }
    vec_drop(&action->informers);
    vec_drop(&action->targets);
    map_drop(&action->by_uid);
    error_drop(&action->watch_error);
    kube_client_drop(&action->client);
    free(action->user);
}

Error *action_perform(const void *user, const StrList *operands, ActionProcedure *procedure)
{
    AUTO(action_drop) Action action = {user};
    TRY(action_select(&action, operands));
    return action_run(&action, procedure, user);
}

static void move_to(Target *target, json_t *app_take)
{
    json_decref(target->app);
    target->app = app_take;
}

static Error *send(Target *target, KubeRequest request)
{
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, APP_API_VERSION, "applications", app_namespace(target->app), app_name(target->app));
    request.path = buf_text(&path);
    json_auto_t *app = NULL;
    TRY(kube_flags_explain(target->action->client, kube_call(target->action->client, &request, &app)));
    if (!doc_is(app, "metadata.uid", doc_str(target->app, "metadata.uid")))
        return error_new(ERR_NOT_FOUND, "it was deleted, and another Application has its name");
    move_to(target, MOVE(app));
    return NULL;
}

Error *target_reload(Target *target)
{
    return send(target, (KubeRequest){0});
}

Error *target_edit(Target *target, TargetEdit *edit, const void *user)
{
    for (unsigned attempt = 1;; attempt++) {
        json_auto_t *edited = json_deep_copy(target->app);
        TRY(edit(target, edited, user));
        json_auto_t *patch = doc_merge_diff(target->app, edited);
        if (json_object_size(patch) == 0)
            return NULL;
        doc_set_copy(patch, "metadata.resourceVersion", doc_get(target->app, "metadata.resourceVersion"));
        AUTO(error_drop)
        Error *err = send(target, (KubeRequest){"PATCH", .content_type = KUBE_MERGE_PATCH, .json = patch});
        if (!error_is(err, ERR_CONFLICT) || attempt == EDIT_ATTEMPTS)
            return MOVE(err);
        TRY(task_sleep(backoff_ms(attempt - 1, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)));
        TRY(target_reload(target));
    }
}

static int64_t version_of(const json_t *app)
{
    int64_t version = 0;
    str_to_int(str_of(doc_str(app, "metadata.resourceVersion")), &version);
    return version;
}

static Error *await_arrival(Target *target, const char *awaited)
{
    const Action *action = target->action;
    while (json_array_size(target->later) == 0) {
        TRY(error_wrap(error_copy(action->watch_error), "cannot wait for %s", awaited));
        int64_t left_ms = action->deadline_ms - clock_ms();
        if (left_ms <= 0)
            return error_new(ERR_TIMEOUT, "gave up after %s of waiting for %s: `flotilla explain %s` says why",
                             duration_format(action->options->timeout_ms).text, awaited, target->name);
        AUTO(error_drop) Error *err = signal_wait(&target->arrived, MIN(left_ms, SILENCE_MS));
        if (err && err->kind != ERR_TIMEOUT)
            return MOVE(err);
        if (err && left_ms > SILENCE_MS && action->targets.len == 1)
            target_progress(target, "still waiting for %s; `flotilla explain %s` says why", awaited, target->name);
    }
    return NULL;
}

Error *target_next(Target *target, const char *awaited)
{
    while (!target->gone) {
        TRY(await_arrival(target, awaited));
        const json_t *text = json_array_get(target->later, 0);
        target->gone = json_is_null(text);
        json_auto_t *app = target->gone ? NULL : doc_load(str_of(json_string_value(text)));
        json_array_remove(target->later, 0);
        /* The reply to a request of ours may be ahead of the watch. */
        if (doc_get(app, "spec") && version_of(app) > version_of(target->app)) {
            move_to(target, MOVE(app));
            return NULL;
        }
    }
    return error_new(ERR_NOT_FOUND, "it was deleted during the wait for %s", awaited);
}

Error *target_await_deletion(Target *target)
{
    for (;;) {
        const char *trouble = app_condition(target->app, "DeletionError");
        if (trouble)
            target_progress(target, "%s", trouble);
        AUTO(error_drop) Error *err = target_next(target, "its deletion");
        if (err)
            return target->gone ? target_done(target, "deleted") : MOVE(err);
    }
}

const char *target_home(const Target *target)
{
    const char *home = doc_str(target->app, "status.controllerNamespace");
    return *home ? home : kube_client_namespace(target->action->client);
}

void target_record(Target *target, const char *reason, const char *did, ...)
{
    Action *action = target->action;
    const json_t *app = target->app;
    va_list args;
    va_start(args, did);
    AUTO_FREE char *deed = text_vprintf(did, args);
    va_end(args);
    AUTO_FREE char *message = text_printf("%s %s", action->user, deed);
    TimeText now = time_format(clock_wall_s());
    json_auto_t *event = json_pack(
        "{s:{s:o,s:{s:s,s:s,s:s}},s:{s:s,s:s,s:s,s:s,s:s,s:s},s:{s:s},s:s,s:s,s:o,s:s,s:s,s:i}", "metadata", "name",
        json_sprintf("%.230s.%" PRIx64, app_name(app), clock_wall_ms() * 1000000 + (int64_t)random_below(1000000)),
        "annotations", "user", action->user, "dest-server", doc_str(app, "spec.destination.server"), "dest-namespace",
        app_destination_namespace(app), "involvedObject", "apiVersion", APP_API_VERSION, "kind", "Application", "name",
        app_name(app), "namespace", app_namespace(app), "uid", doc_str(app, "metadata.uid"), "resourceVersion",
        doc_str(app, "metadata.resourceVersion"), "source", "component", "flotilla", "type", "Normal", "reason", reason,
        "message", doc_string(str_of(message)), "firstTimestamp", now.text, "lastTimestamp", now.text, "count", 1);
    AUTO(buf_drop) Buf path = {0};
    kube_path(&path, "v1", "events", app_namespace(app), NULL);
    AUTO(error_drop)
    Error *err = kube_send(action->client, &(KubeRequest){"POST", buf_text(&path), .json = event}, NULL);
    if (err && !action->events_failed)
        log_warn("no Event records this: %s", err->message);
    action->events_failed |= err != NULL;
}

void target_progress(Target *target, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = text_vprintf(format, args);
    va_end(args);
    if (!text_is(text, target->last_progress))
        print_line(target, prints_json(target->action) ? stderr : stdout, INK_PLAIN, text);
    text_set(&target->last_progress, text);
}

Error *target_done(Target *target, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = text_vprintf(format, args);
    va_end(args);
    doc_set_take(target->result, "message", doc_string(str_of(text)));
    return NULL;
}
