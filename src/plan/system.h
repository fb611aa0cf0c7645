/* What every sandbox has: the system's programs, a few devices, and private places to write. */
#pragma once

#include "plan/plan.h"

/* Also settles plan->home. */
int plan_system(Plan *plan, Error *error);

/* Whether the path is one of the host's system directories, such as /usr. */
bool is_system_directory(const char *path);
