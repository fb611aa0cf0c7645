/*
 * Where berths listen: two sockets for each, in STATE_BERTHS of the top state directory. Only the
 * server's own user can reach them.
 */
#pragma once

#include <sys/un.h>

#include "db/state.h"

#define STATE_BERTHS "berths"

typedef enum {
    /* A connection is a channel to the worker. The berth accepts it while the worker is heard. */
    DOOR_CALLS,

    /* Takes one frame, from mooring_attach, with a pump's socket. Its value is UPGRADE_VERSION. */
    DOOR_PUMPS,
} Door;

struct sockaddr_un quay_address(const State *top, const char *worker, Door door);

/* Returns a socket that blocks, or -1 with errno. It does not wait for a berth that is busy. */
int quay_connect(const State *top, const char *worker, Door door);

/* The same for a call that counts against a tenant's share of the link. */
int quay_connect_for(const State *top, const char *worker, const char *tenant);

/* For an accepted call: a number that stands for that tenant, or 0 if there is none. */
uint64_t quay_party_of(int call);

/* Returns a listener that does not block. The caller must have that worker's PRESENCE_BERTH. */
int quay_listen(const State *top, const char *worker, Door door, Error *error);
