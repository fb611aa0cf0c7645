/*
 * Makes room in the new root for what is placed there. An image, a home that was kept or a stage
 * may have anything at those paths, so no link is followed. These return -1 and set errno.
 */
#pragma once

#include <stdbool.h>

/* A root, and the directory in it that was last reached. Zeroed but for `root`, there is none. */
typedef struct {
    int root;
    char *last_path;
    int last;
} Ground;

void ground_done(Ground *ground);

/*
 * Makes the parents of a path. Returns the nearest, which stays open for the next path in it: so
 * nothing may be mounted on that or above it before a call for another path. The order of a layout
 * sees to that, since a mount comes before all that lies in it.
 */
int ground_reach_parent(Ground *ground, const char *path);

/* Makes the directory and its parents, and returns it. What is in the way is renamed. */
int ground_make_directory(int root, const char *path);

/* The same, but it fails where something is in the way. */
int ground_find_directory(int root, const char *path);

/* Makes the parents of a path, and takes away what it holds. Returns the parent. */
int ground_clear(int root, const char *path);

/* Whether the path is a regular file, or a link, with exactly this text. */
bool ground_has_file(int root, const char *path, const char *text);
bool ground_has_link(int root, const char *path, const char *text);
