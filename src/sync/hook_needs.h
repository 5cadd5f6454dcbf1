/* Which of an Application's objects its PostDelete hooks need in order to run. Pure. */
#pragma once

#include "base/doc.h"
#include "base/map.h"

/* Valid when zeroed. */
typedef struct {
    Map objects; /* by "Kind/namespace/name" */
} HookNeeds;
void hook_needs_drop(HookNeeds *needs);

/* Adds the hook's Namespace, and what its Pods refer to: their service account, ConfigMaps, Secrets, volume claims and
 * classes. */
void hook_needs_add(HookNeeds *needs, const json_t *hook);
/* After all hooks: adds a binding that gives rights to a needed service account, with its role; and the pull Secrets
 * of such an account. object is a whole live object of any kind. */
void hook_needs_follow(HookNeeds *needs, const json_t *object);
bool hook_needs_has(const HookNeeds *needs, const json_t *object);
