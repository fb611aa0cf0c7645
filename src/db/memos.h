/* Answers that are slow to find, kept until their stamp changes. Losing one only costs time. */
#pragma once

#include "db/database.h"

/* Returns the value, for the caller to free, or NULL if none is stored with this stamp. */
char *memo_recall(State *state, const char *name, const char *stamp);
void memo_store(State *state, const char *name, const char *stamp, const char *value);
