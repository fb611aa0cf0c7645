/* Finds what a policy hides, and takes it out of the layout. Call it after every grant. */
#pragma once

#include "plan/plan.h"

int plan_hiding(Plan *plan, const State *state, Error *error);
