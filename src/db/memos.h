/*
 * Answers that are slow to find, kept until their stamp changes. Losing one only costs time. They
 * are files, since a sandbox is planned before the database is opened.
 */
#pragma once

#include "db/state.h"

/* Returns the value, for the caller to free, or NULL if none is stored with this stamp. */
char *memo_recall(const State *state, const char *name, const char *stamp);
void memo_store(const State *state, const char *name, const char *stamp, const char *value);
