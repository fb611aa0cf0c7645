/*
 * The far end of one sandbox's uplink, beside its broker. It needs no database.
 *
 *   broker <- handover <- cordon-inlet <- pump <== TLS == dialler <- cordon-uplink <- the sandbox
 *
 * Its holder listens on a socket in `directory`, which is a state's STATE_INLETS, and checks
 * tokens. At the first good one it starts cordon-inlet, which confines itself, keeps the trunk from
 * one connection to the next, and alone reads what the worker sends.
 */
#pragma once

#include "base/digest.h"
#include "db/state.h"
#include "ferry/turn.h"
#include "fleet/placements.h"
#include "isolation/capture.h"

#define INLET_PROGRAM "cordon-inlet"

/* The tokens that count at one time. A new one pushes the oldest out. */
enum { INLET_MOST_PASSES = 4 };

typedef struct {
    Digest digest;      /* digest_of the token's text */
    Nanoseconds lapses; /* steady time */
} Pass;

typedef struct {
    int directory;
    SandboxId sandbox;
    int door;        /* where inlet_knock connects */
    Listeners feeds; /* the other ends of the broker's */
    Pass passes[INLET_MOST_PASSES];
    size_t pass_count;

    pid_t pid; /* 0 while the program is not running */
    int control;
    Nanoseconds started; /* steady time */
} Inlet;

#define INLET_NONE ((Inlet){.directory = -1, .door = -1, .feeds = LISTENERS_NONE, .control = -1})

/*
 * The caller keeps `directory`, and takes over `listeners`, which are for a broker whose briefing
 * has `is_remote`. No token counts yet.
 */
int inlet_open(Inlet *inlet, int directory, const SandboxId *sandbox, Listeners *listeners,
               Error *error);

/* That token counts for so long. A connection that was made with it ends then. */
void inlet_admit(Inlet *inlet, const Digest *digest, Nanoseconds life);

/* Voids every token, and cuts the uplink. All that it carried goes on once it has a new one. */
void inlet_suspend(Inlet *inlet);

/* Call it before each turn_take. */
void inlet_watch(Inlet *inlet, Turn *turn);

/* Voids every token, and cuts the uplink and all that it carried. */
void inlet_done(Inlet *inlet);

/* Removes the sockets in STATE_INLETS whose holders were killed. */
void inlets_sweep(const State *state);

/*
 * For the route at UPLINK_PATH. Returns a socket for uptake_pump, which the caller must stop at the
 * steady time `lapses`. The error's number is EACCES if the token does not count, which is a 401;
 * anything else is a 503.
 */
int inlet_knock(int directory, const char *token, Nanoseconds *lapses, Error *error);
