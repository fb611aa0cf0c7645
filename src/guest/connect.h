/*
 * Keeps host Unix sockets out of reach where Landlock cannot: before its ABI 9, and in a sandbox
 * with nested namespaces. A read-only mount does not stop connect(2), so the filter hands every
 * such call to the guest, which makes the connection itself: on a duplicate of the caller's
 * socket, with its own copy of the address, and through a descriptor for the file that it checked.
 * Nothing that the caller changes afterwards can matter.
 */
#pragma once

#include <sys/socket.h>

#include "base/clock.h"
#include "guest/call.h"
#include "guest/origin.h"

typedef struct {
    Call call;
    int socket;
    int file; /* the socket file that `address` leads to, or -1 */
    struct sockaddr_storage address;
    socklen_t address_size;
    Nanoseconds started;
} Connection;

typedef struct {
    Origins origins;
    Connection *waiting; /* blocking calls that could not finish at once */
    size_t waiting_count;
    bool has_explained;
} Connector;

int connector_init(Connector *connector, const List *own_mounts, Error *error);

/* Finishes the call, or leaves it waiting. */
void connector_serve(Connector *connector, const Call *call);

/* Tries the waiting calls again. Returns the milliseconds until the next try, or -1 for none. */
int connector_retry(Connector *connector);
