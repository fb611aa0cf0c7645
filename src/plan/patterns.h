/*
 * Patterns for hide and show, which follow .gitignore: a name matches at any depth, a pattern with
 * a slash in it starts at the workspace, and a slash at the end asks for a directory. One that
 * starts with a slash is a path of the host. Nothing here touches the file system.
 */
#pragma once

#include "base/list.h"

typedef struct {
    const char *workspace; /* may be NULL */
    const char *path;      /* absolute */
    bool is_directory;
} Candidate;

/* Whether it starts at the top, and not at any depth. */
bool pattern_is_anchored(const char *pattern);

/* Whether a pattern matches the path itself, or a directory above it. */
bool patterns_cover(const List *patterns, const Candidate *candidate);

/* Whether a pattern could match anything inside this directory of the workspace. */
bool patterns_reach_into(const List *patterns, const Candidate *directory);

/* .env and .env.*, but not the examples that projects commit. */
bool is_hidden_by_default(const char *name);
