/* What an object's annotations say about syncing it: hooks, waves and options. Pure. Every `object` may be NULL. */
#pragma once

#include "model/app.h"

/* Bits, in the order in which they run. */
typedef enum {
    HOOK_PRE_SYNC = 1 << 0,
    HOOK_SYNC = 1 << 1,
    HOOK_POST_SYNC = 1 << 2,
    HOOK_SYNC_FAIL = 1 << 3,
    HOOK_PRE_DELETE = 1 << 4,
    HOOK_POST_DELETE = 1 << 5,
} HookType;
#define HOOK_SYNC_PHASES (HOOK_PRE_SYNC | HOOK_SYNC | HOOK_POST_SYNC | HOOK_SYNC_FAIL)

typedef enum {
    HOOK_DELETE_BEFORE_CREATION = 1 << 0,
    HOOK_DELETE_ON_SUCCESS = 1 << 1,
    HOOK_DELETE_ON_FAILURE = 1 << 2,
} HookDeletePolicy;

/* A hook of any type, even one that never runs (Helm's `test`). A hook target is set aside before pairing, and a live
 * hook has no sync status, does not count towards health and is never pruned. */
bool hook_is(const json_t *object);
/* Marked `hook: Skip`: not a hook, and never applied or pruned. */
bool hook_is_skipped(const json_t *object);
/* The HookType bits; 0 for a plain object and for a hook that never runs. */
unsigned hook_types(const json_t *object);
/* The HookDeletePolicy bits; never 0. */
unsigned hook_delete_policies(const json_t *object);
const char *hook_type_name(HookType type);

int sync_wave(const json_t *object);

/* Whether the object's sync-options annotation lists the option, such as "Replace=true". */
bool sync_object_has_option(const json_t *object, const char *option);
/* In the sync's list of options, or on the object. */
bool sync_has_option(const json_t *options, const json_t *object, const char *option);
/* Whether `name` ("Prune", "Delete") is set to `value` on the object or, if it does not set it, in `options`. */
bool sync_option_is(const json_t *object, const json_t *options, const char *name, const char *value);

/* Delete=confirm or Prune=confirm, on the object or in the Application's sync policy. False for a NULL object. */
bool sync_needs_deletion_confirmation(const json_t *object, const json_t *app);
