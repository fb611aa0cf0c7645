/* How the server's processes start berths (fleet/berth.h), and hand them connections. */
#pragma once

#include "db/state.h"

typedef struct {
    const char *worker;
    const char *key; /* the ID of the one that this connection came with */
    const char *run; /* as in enlistment.h */
} Mooring;

/* Returns the socket to pump to. It fails with EBUSY while another run of the worker is heard. */
int mooring_attach(State *top, const Mooring *mooring, Error *error);

/*
 * For a server to call every second or so. It gives a berth to each worker that lacks one, forgets
 * those that ended long ago, and clears up after waiters that were killed.
 */
int mooring_tend(State *top, Error *error);
