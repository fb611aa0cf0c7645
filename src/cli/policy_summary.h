/* What a policy grants, for a person to read. */
#pragma once

#include "policy/policy.h"

/* Prints a line for each setting on standard output, and a notice for each path that is missing. */
void policy_print_summary(const Policy *policy);
