/* Whole directory trees, which a sandbox may have built. No link is ever followed. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

enum { TREE_DEEPEST = 256 };

typedef struct {
    int parent; /* the directory that holds the entry */
    const char *name;
    const char *path; /* from the top of the walk */
    struct stat status;
} TreeEntry;

typedef enum { TREE_FAIL = -1, TREE_ENTER, TREE_SKIP, TREE_STOP } TreeStep;

typedef TreeStep TreeVisitor(const TreeEntry *entry, void *context, Error *error);

/*
 * Visits everything below a directory, parents first. Entries that vanish meanwhile are passed
 * over. It fails on a directory that it cannot read or that lies deeper than TREE_DEEPEST.
 */
int tree_walk(int directory, const char *path, TreeVisitor *visit, void *context, Error *error);

/* Copies a file, or a directory's files, links and directories, with modes, times and hard links.
 */
int tree_copy(int source, int target_directory, const char *name, Error *error);

/* Removes a tree of any depth and any modes. One that is already gone is no error. */
int tree_remove(int directory, const char *name, Error *error);
