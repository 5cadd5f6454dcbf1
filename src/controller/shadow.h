/* Shadow mode: compare as Argo CD has, write nothing, and report where the verdicts differ. */
#pragma once

#include "controller/state.h"

/* Waits. */
MUST_USE Error *shadow_compare(Pass *pass);
