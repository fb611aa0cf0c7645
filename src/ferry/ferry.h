/*
 * The ferry carries the guest's protocol over one byte stream, for a guest that runs on another
 * kernel and so can share no descriptor with the supervisor.
 *
 *   supervisor <- channel -> outer half <- stream -> inner half <- channel -> guest
 *
 * Each descriptor that a frame carries gets a stand-in inside, and a lane with its own flow control
 * joins the two. Connections and DNS questions that were captured inside are made again outside.
 *
 * A vehicle has two rows in main.c. The outer one is a command of the namespace tier (see
 * isolation/nest.h): it calls ferry_outside_begin, starts the vehicle, and calls ferry_outside_run.
 * The inner one is the vehicle's first process: it calls ferry_inside_begin, builds what the guest
 * needs, and calls ferry_start_guest and ferry_inside_run. The stream is any descriptor that can be
 * read, written and polled without blocking.
 */
#pragma once

#include "isolation/voyage.h"
#include "limits/gauge.h"

/* Of the outer half, which must keep both from the vehicle. Its standard error is null, or
 * Vehicle.device. */
enum { FERRY_CHANNEL_FD = 0, FERRY_GAUGE_FD = 1 };

int ferry_outside_begin(Voyage *voyage, Error *error);

typedef struct {
    const char *vehicle; /* its name, for messages */
    int stream;
    int complaints;      /* a pipe from the vehicle, whose words go into an error; or -1 */
    const List *sockets; /* the paths of those that the vehicle cannot reach by itself; or NULL */
} FerryOutside;

/*
 * Returns 0 once the supervisor has gone. It fails if the guest or the stream ends, or that breaks
 * the rules; main.c reports that. When the outer half exits, the whole sandbox ends.
 */
int ferry_outside_run(const FerryOutside *outside, const Voyage *voyage, Error *error);

/* Waits for the voyage, which is the first thing on the stream, and reads nothing beyond it. */
int ferry_inside_begin(int stream, Voyage *voyage, Error *error);

/* For a failure between that and ferry_inside_run: the supervisor gets it as its own. */
void ferry_inside_fail(int stream, const Error *failure);

/*
 * Starts the guest as the first process of a new PID namespace, and returns the channel to it.
 * `prepare` runs in that process first, with all rights: it mounts /proc, and becomes the voyage's
 * user without losing its capabilities. Then the guest is confined as the voyage says. It gets the
 * caller's variables, and passes LD_PRELOAD on to each command that has none.
 */
typedef int GuestPreparation(const Voyage *voyage, Error *error);
int ferry_start_guest(const Voyage *voyage, GuestPreparation *prepare, Error *error);

enum { FERRY_CONNECTION_LISTENERS = 2 };

typedef struct {
    int stream;
    int guest; /* from ferry_start_guest */

    /*
     * As in isolation/capture.h: each is non-blocking, or -1. There is room for a listener of each
     * family. If the voyage is not captured, `questions` is bound to TAPPED_NAME_SERVER's port 53.
     */
    int connections[FERRY_CONNECTION_LISTENERS];
    int questions;

    /* Non-blocking listeners that stand for FerryOutside.sockets, in the same order. */
    const int *sockets;
    size_t socket_count;

    /* Called when a command ends, and ten times a second while one is due or any process runs. */
    Gauge (*read_gauge)(void);

    /* Hands the host the writes that the vehicle has cached, for MESSAGE_FLUSH and before the end
     * of a command is told. It may be NULL. */
    void (*flush_files)(void);

    /* Its terminals turn no key into a signal, edit no line and announce no new size. */
    bool has_bare_terminals;
} FerryInside;

/* Returns when the stream ends. The terminals that it makes come from /dev/ptmx and /dev/pts. */
int ferry_inside_run(const FerryInside *inside, const Voyage *voyage, Error *error);
