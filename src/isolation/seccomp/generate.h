/* What the parts of the filters' generator share. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

enum { CALL_NUMBER_LIMIT = 1024 };

/* Ends the build unless the condition holds. */
void generator_require(bool condition, const char *what);

/* A call's number, below CALL_NUMBER_LIMIT; negative if this architecture lacks it. */
int generator_number(const char *name);

void generator_print(const struct sock_filter *instruction);
