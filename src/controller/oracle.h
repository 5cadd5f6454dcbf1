/* Answers what a diff cannot know by itself, from the destination cluster. */
#pragma once

#include "controller/state.h"
#include "diff/diff.h"

/* Valid for the pass. */
DiffOracle oracle_for(Pass *pass);
