/* What must be said beside a patch, so that nobody takes it for all that apply would do. */
#pragma once

#include "export/roots.h"

/* Adds lines, the gravest first. Each kind is cut short on its own, so none crowds out another. */
void remarks_on_patch(const Stage *stage, const Roots *roots, List *lines);

/* Only the lines about changes to hooks, settings and whatever else is not git's routine data. */
void remarks_on_git(const Stage *stage, const Roots *roots, List *lines);
