/*
 * Whoever wrote a project chose where its links lead, and the modes of its directories. A trusted
 * "read: [data]" must not come to mean ~/.ssh because a later commit or run made `data` a link.
 */
#pragma once

#include "plan/plan.h"

/*
 * The directories that a sandbox may write to, or that came with the project: the current one, the
 * policy file's, and the repositories that those lie in. Links in or above the home are the
 * caller's.
 */
List areas_of_policy(const Policy *policy);

/* The same, with the workspace and git's directory wherever they lie. */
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
