/* Takes the tree of a shipment (cargo/shipment.h), whose bytes may be any, as a new layer. */
#pragma once

#include "cargo/chute.h"
#include "db/branches.h"

/* With these two, no transfer takes more than 512 MiB of memory: see bench/receipt.c. */
enum { MOST_FILES_FROM_WORKER = 1000000 };
#define LARGEST_LIST_FROM_WORKER (128 * MIB)

/* A list of files takes several times its size in memory. */
#define LONG_LIST (8 * MIB)

typedef struct {
    const State *state;
    Part part;
    bool is_foreign;     /* as in layers/store.h. Any other layer can be mounted */
    uint64_t room;       /* what it may take on a disk; 0 for most of what is free */
    const char *earlier; /* a foreign layer whose contents need not be sent again; or NULL */

    /* Called before lists of more than LONG_LIST are read, with the chute's context; or NULL. */
    ChuteCheck *await_memory;
} Receipt;

/* The room for what a sandbox with this disk limit wrote. A watchdog lets it go a little over. */
uint64_t receipt_room_for(uint64_t disk_limit);

/*
 * Returns 1 with a layer that is on the disk, and held; or 0 if the tree is the same as `earlier`.
 * A failure leaves nothing. It takes care of owners_run.
 */
int receipt_take(const Receipt *receipt, Chute *chute, SandboxId *layer, Error *error);
