/*
 * Makes git work inside as it does outside: it knows the caller, and does not take hidden files
 * for deleted or changed ones.
 *
 * A hidden file that git tracks gets a blank stand-in of the same size, and a "clean" filter that
 * answers with the index's own version, so `git status` and `git commit -a` pass it by.
 */
#pragma once

#include "plan/plan.h"

/* Call it last. It settles plan->tracked and plan->untracked. */
void plan_git(Plan *plan);
