/* Says why a command failed, where the sandbox is the likely cause, and what would allow it. */
#pragma once

#include "plan/plan.h"

/* Each adds a line to `notes` if it has something to say. */
void hint_not_started(const Plan *plan, const char *program, int number, List *notes);
void hint_after_failure(const Plan *plan, int status, List *notes);
