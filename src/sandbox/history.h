/*
 * Hiding a file does not take it out of git's history. To find out whether it is there, git is
 * asked inside the sandbox: on the host, the repository's settings could make it run programs.
 */
#pragma once

#include "isolation/tier.h"
#include "plan/plan.h"

/* Prints a warning if so. The answer is remembered until the repository's references move. */
void history_warn(const Plan *plan, const State *state, Instance *instance);
