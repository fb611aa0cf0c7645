/* One root's tree, either as the host has it or as it will be once the changes that go are made. */
#pragma once

#include "base/list.h"
#include "export/roots.h"

typedef struct {
    const Stage *stage;
    const Roots *roots;
    size_t root;
    bool has_changes;
} View;

bool view_has(const View *view, const char *path);

/*
 * Where a path leads, with every link on the way followed; what it ends at need not exist. NULL if
 * the way leaves the root, even to come back, or does not end. The caller frees it.
 */
char *view_resolve(const View *view, const char *path);

/*
 * Adds the places where a change would make a path lead elsewhere: what it would name if a link on
 * its way were none; and, with a slash at the end, each link, and each directory that ".." leaves.
 */
void view_list_turns(const View *view, const char *path, List *places);
