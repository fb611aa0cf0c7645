/* The paths that a policy names under read, write, copy and sockets. */
#pragma once

#include "plan/plan.h"

int plan_grants(Plan *plan, Error *error);
