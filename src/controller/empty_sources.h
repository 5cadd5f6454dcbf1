/* Tells a source that has stopped rendering objects from one that never did, such as a directory of Helm values. */
#pragma once

#include "compare/compare.h"
#include "controller/pass.h"

typedef struct {
    const char *description; /* NULL if no source has stopped; lives in the pass's arena */
    bool is_plugin;
} EmptySource;

EmptySource empty_sources_find(Pass *pass, const Comparison *comparison);
/* Stages, in pass->record, which sources are known to be empty with no harm: those that are while nothing is at stake.
 */
void empty_sources_note(Pass *pass, const Comparison *comparison, bool anything_at_stake);
