/* The files that git's settings have it run or obey, besides the hooks in its own directory. */
#pragma once

#include "base/list.h"
#include "git/repository.h"

/*
 * Adds absolute paths, which need not exist and may have ".." in them: each included file, each
 * directory of hooks, and each file that a command names. It reads the system's, the caller's and
 * the repository's settings. Every value counts and every include is followed, since a condition
 * can become true.
 */
void git_commands_list(const GitRepository *repository, const char *top, List *paths);
