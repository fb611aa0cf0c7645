/* The host's side of each mount, as a detached tree that already has its final flags. */
#pragma once

#include "isolation/namespace/identity.h"
#include "isolation/tier.h"

typedef struct {
    int tree;
    int stage; /* for a staged mount whose stage is on disk: the directory of upper and work */
} Source;

/* From outside: sends the trees that only root can make, and then word that all is ready. */
int sources_send(const Launch *launch, const Identity *identity, int socket, Error *error);

/*
 * From inside: waits for that word, and opens the other trees. Returns an array with one Source
 * for each mount, or NULL. Executing the guest closes them.
 */
Source *sources_gather(const Launch *launch, Channel *channel, Error *error);
