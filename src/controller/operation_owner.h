/* An operation names, in operation.info, the shard that runs it and the slot that it ran under.
 *
 * The placement table keeps two shards from acting on one slot. It cannot help when an Application's key changes, as
 * with its Project under --shard-by project: the new slot's owner may hear of that before the old one does. So the new
 * owner waits until the old one has removed its name, or is dead. */
#pragma once

#include "controller/pass.h"
#include "io/task.h"

/* Stages our name on the operation, and stores it if another shard had begun the work. Waits while that shard may still
 * be at it. */
MUST_USE PassResult operation_owner_acquire(Pass *pass);
/* Takes the name out of an operation, so that the copy in the status has only what its author wrote. */
void operation_owner_strip(json_t *operation);
/* For an Application that we do not own: removes our name in a task of the group, if its new owner waits for that. */
void operation_owner_release(const Services *services, const App *app, TaskGroup *group);
