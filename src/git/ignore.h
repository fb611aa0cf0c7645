/* Which paths the host's git ignores, by the rules of gitignore(5) and without running git. */
#pragma once

#include "base/list.h"

/* Adds the patterns in the text of such a file. */
void git_ignore_parse(const char *bytes, size_t size, List *patterns);

typedef enum { IGNORE_UNDECIDED, IGNORE_NO, IGNORE_YES } IgnoreAnswer;

/* What the last pattern that matches says. `path` starts where the patterns' file lies. */
IgnoreAnswer git_ignore_match(const List *patterns, const char *path, bool is_directory);

/* The rules of each directory on the way to the last path that was asked about. Zeroed is ready. */
typedef struct {
    struct IgnoreLevel *levels;
    size_t count;
} GitIgnore;

/*
 * The top of the repository whose rules ignore an absolute path, or NULL. That lasts until the next
 * call. The path need not exist, and whether git tracks it all the same is the caller's question.
 */
const char *git_ignore_find(GitIgnore *ignore, const char *path, bool is_directory);

void git_ignore_done(GitIgnore *ignore);
