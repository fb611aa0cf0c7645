/*
 * Whoever wrote a project chose where its links lead, and the modes of its directories. A trusted
 * "read: [data]" must not come to mean ~/.ssh because a later commit or run made `data` a link.
 */
#pragma once

#include "plan/plan.h"

/* Adds a directory's real path, unless it is or holds the home: those links are the caller's. */
void areas_add_project(List *areas, const char *directory);

/* The directories that a sandbox writes to, or that came with the project. */
List areas_of(const Plan *plan);

typedef enum { LINKS_STAY_INSIDE, LINKS_NONE } LinkRule;

/* Fails if a link that lies in one of the areas, on the way from `path` to `real`, breaks the rule.
 */
int refuse_planted_link(const List *areas, const char *path, const char *real, LinkRule rule,
                        Error *error);

/*
 * Fails if a directory at or above `path` is closed to the caller but the sandbox could open it
 * with chmod. What lies in there could not be hidden.
 */
int refuse_closed_directory(const Plan *plan, const char *path, Error *error);
