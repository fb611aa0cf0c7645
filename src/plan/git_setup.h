/* Makes git work inside as it does outside: it knows the caller, and misses no hidden file. */
#pragma once

#include "plan/plan.h"

/* Call it last. It settles plan->tracked and plan->untracked. */
void plan_git(Plan *plan);
