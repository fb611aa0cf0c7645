/*
 * Whether to wait for the disk. A worker for one sandbox marks its own state directory as ephemeral
 * (worker/transience.h), and nothing is flushed there. In a Pod, syncfs would wait for all that the
 * node's other Pods have written.
 */
#pragma once

#include <stdbool.h>

#define EPHEMERAL_MARK "ephemeral"

/* False only if that state directory has the mark. */
bool durability_is_wanted_in(int state);

/* The same for the state directory that this process works in. */
bool durability_is_wanted(void);

/* syncfs, if it is. */
int durability_flush(int fd);

/* The calls below always wait. They follow links, return -1 and set errno. */

/*
 * What was made, renamed or removed in a directory outlasts a power cut. "" is `directory`. It
 * passes over one that the caller may not read, or whose file system cannot be asked.
 */
int sync_directory(int directory, const char *path);

/* The same for the directory that holds the name `path`. */
int sync_parent(int directory, const char *path);
