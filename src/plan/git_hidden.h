/*
 * Keeps git from taking hidden files for deleted, changed or new ones, in the workspace's
 * repository and in its submodules.
 *
 * A hidden file that git tracks gets a blank stand-in of the same size and time, and a "clean"
 * filter that answers with the index's own version, so `git status` and `git commit -a` pass it by.
 */
#pragma once

#include "plan/plan.h"

/* `ignored` is the caller's own ignore file. It settles plan->tracked and plan->untracked. */
void plan_git_hidden(Plan *plan, const char *ignored);
