/*
 * A named sandbox that runs has one supervisor, its warden, which takes orders on sockets/NAME in
 * the state directory. They are frames, each answered by ORDER_DONE or MESSAGE_FAILED. After
 * ORDER_ADMIT the connection is as a channel to the guest, for one command.
 */
#pragma once

#include <sys/un.h>

#include "channel/messages.h"
#include "db/state.h"

/* A warden can outlive an upgrade. ORDER_STOP and ORDER_KILL must work whatever the version. */
enum { WARDEN_VERSION = 4, LARGEST_ANSWER = 1024 * 1024 };

typedef enum {
    ORDER_STOP = 200,   /* answered once it has stopped */
    ORDER_STOP_IF_IDLE, /* fails with EBUSY if it has any process */
    ORDER_DONE,
    ORDER_ADMIT,  /* payload: the caller and its three labels, then a time limit or 0 */
    ORDER_STATUS, /* the answer is JSON */
    ORDER_PAUSE,
    ORDER_RESUME,
    ORDER_HOLD,    /* pauses it, and keeps other callers waiting, until this connection closes */
    ORDER_REFRESH, /* the answer has a descriptor of each staged root, as the sandbox sees it */
    ORDER_AMEND = 250, /* its recipe has new client rules: see amendment.h */

    /* Between a deputy (deputy/deputy.h) and the warden on its worker. */
    ORDER_HAND_OVER, /* one descriptor, over which this connection goes on. It has no answer */
    ORDER_TIE,       /* this connection is the deputy's own: see referrals.h */
    ORDER_UNHEARD,   /* from the warden, and not answered: a list of names looked up in vain */

    /* For a deputy alone. */
    ORDER_TALLY,     /* the answer lists notes on what the network has refused since the last */
    ORDER_UNDER_WAY, /* comes before its answer to a stop, which may then take any time */

    ORDER_STAND_BY, /* it is in a pool, and keeps the database open until its first command */

    ORDER_SCRAP = 298, /* ORDER_KILL, where no file need be kept. It is sent as that, on stream 1 */
    ORDER_KILL = 299,  /* ORDER_STOP, but answered once its processes are killed */
} Order;

/* Files in live/ID, which say how a sandbox runs without anyone being asked. */
#define PAUSED_MARK "paused"
#define FOREGROUND_MARK "foreground" /* under `cordon run`, with no warden */

/* It leads through /proc, since the state directory's own path may be too long for a socket. */
struct sockaddr_un warden_address(const State *state, const char *name);
void warden_remove_socket(const State *state, const char *name);

int mark_set(const State *state, const SandboxId *id, const char *mark, Error *error);
void mark_clear(const State *state, const SandboxId *id, const char *mark);
bool mark_is_set(const State *state, const SandboxId *id, const char *mark);
