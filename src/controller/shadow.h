/* Shadow mode: compare as Argo CD has, write nothing, and report where the verdicts differ. */
#pragma once

#include "controller/pass.h"

/* Waits. */
MUST_USE PassResult shadow_compare(Pass *pass);
