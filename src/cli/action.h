/* What the commands that act have in common: one procedure runs for each selected Application, all at the same time.
 *
 *   AUTO(action_drop) Action action = {&options->action};
 *   TRY(action_select(&action, operands));
 *   return action_run(&action, procedure, options);
 *
 * A procedure reads as sequential code. It changes its Application with target_edit, and then steps through every later
 * version with target_next, so it misses no state that the next write replaces at once. */
#pragma once

#include "base/doc.h"
#include "base/map.h"
#include "cli/kube_flags.h"
#include "cli/selection.h"
#include "cli/terminal.h"
#include "io/task.h"
#include "kube/informer.h"

typedef struct {
    const char *output;
    bool dry_run, wait; /* false where the command has no such flag */
    int64_t timeout_ms;
    Selection selection;
    KubeOverrides kube;
} ActionOptions;

/* The command's options must begin with an ActionOptions. */
extern const Flag action_output_flags[], action_wait_flags[], action_timeout_flags[];
// clang-format off
#define ACTION_OUTPUT {"Options", action_output_flags}
#define ACTION_WAITING {"Options", action_wait_flags}, {"Options", action_timeout_flags}
#define ACTION_GROUPS(...)                                                                                  \
    (const FlagGroup[]){__VA_ARGS__, {"Applications", selection_flags, offsetof(ActionOptions, selection)}, \
                        {"Kubernetes", kube_flags, offsetof(ActionOptions, kube)}, {0}}
// clang-format on

typedef struct Action Action;

/* One selected Application. */
typedef struct {
    Action *action;
    char *name;     /* as it would be typed */
    json_t *app;    /* the latest version that the procedure has seen */
    json_t *result; /* its entry in the JSON output, to which the procedure may add */
    bool gone;      /* target_next has come to its deletion */
    /* The rest is private. */
    json_t *later; /* texts of the versions to come, and null for a deletion */
    Signal arrived;
    bool listed, finished;
    char *last_progress;
} Target;

struct Action {
    const ActionOptions *options;
    bool may_be_absent; /* selecting nothing is no error */
    bool anonymous;     /* it records nothing, and so need not ask who the user is */
    KubeClient *client;
    bool named; /* by operands, rather than by a selector or --all */
    char *user;
    VEC(Target) targets;
    /* The rest is private. */
    Map by_uid;
    VEC(KubeInformer *) informers;
    Error *watch_error;
    int64_t deadline_ms;
    bool in_outage, events_failed;
};

/* Fills in the client, the user and the targets. Waits. */
MUST_USE Error *action_select(Action *action, const StrList *operands);
/* Prints each outcome, and fails if any procedure did. Waits. */
typedef Error *ActionProcedure(Target *target, const void *user);
MUST_USE Error *action_run(Action *action, ActionProcedure *procedure, const void *user);
void action_drop(Action *action);
/* All three, for a command that needs nothing in between. user begins with the ActionOptions. Waits. */
MUST_USE Error *action_perform(const void *user, const StrList *operands, ActionProcedure *procedure);

/* The targets' results as JSON, for a command that has no use for action_run. */
MUST_USE Error *action_print_results(const Action *action);

/* Reads the Application again. Waits. */
MUST_USE Error *target_reload(Target *target);
/* Changes app, which is a copy of target->app, or refuses with an error. Must not depend on an earlier call. */
typedef Error *TargetEdit(Target *target, json_t *app, const void *user);
/* Writes the change only if the Application is still as edit saw it; otherwise reads it and calls edit again. Waits. */
MUST_USE Error *target_edit(Target *target, TargetEdit *edit, const void *user);
/* Moves target->app to its next version; only with --wait. awaited completes "waiting for". Fails at --timeout, and
 * when the Application is deleted. Waits. */
MUST_USE Error *target_next(Target *target, const char *awaited);
/* Until the Application is deleted. Waits. */
MUST_USE Error *target_await_deletion(Target *target);

/* The namespace of the Application's controller, which has its Project and its Leases. */
const char *target_home(const Target *target);
/* Records "USER did" in an Event, as Argo CD's API server does. A failure is only a warning. Waits. */
void target_record(Target *target, const char *reason, const char *did, ...) PRINTF_LIKE(3, 4);
/* Prints a line, unless it repeats the one before. */
void target_progress(Target *target, const char *format, ...) PRINTF_LIKE(2, 3);
/* Sets the last line of a procedure that succeeds. Returns NULL. */
Error *target_done(Target *target, const char *format, ...) PRINTF_LIKE(2, 3);
