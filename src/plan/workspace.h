/* The current directory, and the git directory that belongs to it. */
#pragma once

#include "plan/plan.h"

/* Settles plan->workspace, plan->git and plan->roots. */
int plan_workspace(Plan *plan, Error *error);
