/*
 * Closing the last descriptor of a deleted file or of a mount makes the kernel free it, which can
 * mean waiting for a disk. Litter is a few such descriptors that the kernel closes on its own time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { LITTER_MOST = 16 };

/* Zeroed is empty. */
typedef struct {
    int fds[LITTER_MOST];
    size_t count;
} Litter;

/*
 * Litter keeps its file system in use for some milliseconds after the program has ended, and an
 * unmount then fails or does not wait for the disk. Only the root's is never unmounted.
 */
bool litter_is_harmless(int directory, const char *path);

bool litter_has_room(const Litter *litter);

/* Takes over the descriptor, which may be -1. If there is no room, it is closed at once. */
void litter_add(Litter *litter, int fd);

void litter_done(Litter *litter);
