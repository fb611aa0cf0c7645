/* Keeps Cordon's own rules and records out of a sandbox's reach, whatever it was granted. */
#pragma once

#include "plan/plan.h"

int guard_own_files(Plan *plan, const State *state, Error *error);
