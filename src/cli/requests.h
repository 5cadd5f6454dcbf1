/* Asking an Application's controller for a refresh or an operation, and following the answer. Only Argo CD's own fields
 * are used, so the controller may be either engine. All of these wait. */
#pragma once

#include "cli/action.h"
#include "model/app_view.h"

/* With --wait, target->app is then the outcome of a comparison that began after this call did. */
MUST_USE Error *request_refresh(Target *target, RefreshRequest kind);
/* Puts target->app's state into the result, and returns it as "Synced at 4f1c2aa, Healthy". Released with free(). */
char *refresh_report(Target *target);

/* The code of the error that refuses an operation because there is another. */
enum { OPERATION_IN_THE_WAY = 1 };

/* Fills in operation.sync, and whatever else is not common to all operations, or refuses. */
typedef Error *OperationWriter(Target *target, json_t *operation, const void *user);
/* Sets .operation in the user's name, with a mark that tells it from any other. Fails if there is one already. */
MUST_USE Error *request_operation(Target *target, OperationWriter *write, const void *user);
/* The reasons against any operation: those of Argo CD's API server, and that no controller would look. */
MUST_USE Error *operation_refusal(Target *target);
/* Follows the operation that request_operation set, and succeeds only if that one does. */
MUST_USE Error *operation_await(Target *target);

/* Prints the progress of the operation in target->app's status until it has ended, well or not. It is then in the
 * result, and still in target->app. */
MUST_USE Error *operation_follow(Target *target);
/* Whether two states are of one operation. */
bool operation_is_same(const json_t *a, const json_t *b);
/* Of an operation that has ended: NULL if it succeeded. */
MUST_USE Error *operation_failure(const json_t *state);
/* How many objects that had left Git it did not delete. */
size_t operation_unpruned(const json_t *state);
/* "an automated sync" or "a sync by NAME". Released with free(). */
char *operation_label(const json_t *operation);
