/* Clears up after supervisors that were killed: their cgroups and their directories. */
#pragma once

#include "db/state.h"

/* What such a sandbox had changed is kept for review. A failure here only prints a notice. */
void sweep_abandoned(State *state, const char *identity);
