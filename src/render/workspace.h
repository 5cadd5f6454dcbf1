/* The directories in which tools and plugins see a plan's inputs.
 * Thread: I/O. They all lie in one directory, which a successor removes if this process is killed. */
#pragma once

#include "render/plan.h"

/* parent may be NULL for $TMPDIR. */
MUST_USE Error *workspace_new(const char *parent, Workspace **out);
/* After every directory was released. */
void workspace_drop(Workspace **workspace);

/* A new directory for one run of a tool, with each of the plan's trees under its name. Waits. */
MUST_USE Error *scratch_new(const Plan *plan, char **out);
/* Removes it. Waits. */
void scratch_drop(char **dir);

/* The plan's own tree, less the plugin exclusions, and with a .git if the plan wants one and is keyed by the commit.
 * It must not be edited: plans with equal inputs share it, and it stays a little while for the next. */
typedef struct Checkout Checkout;
/* Waits. */
MUST_USE Error *checkout_acquire(const Plan *plan, Checkout **out);
const char *checkout_dir(const Checkout *checkout);
/* Equal ids mean equal content. */
const char *checkout_id(const Checkout *checkout);
/* The files in its PLUGIN_PACK_DIR, or NULL if it has none. */
const StrList *checkout_packs(const Checkout *checkout);
void checkout_release(Checkout **checkout);
