/*
 * The server's side of the network of one start of a sandbox on a worker: the usual gateway, an
 * inlet that feeds it, and the tokens, which reach the worker by its own link.
 *
 * The holder gives orders to `gateway` as a warden does: gateway_amend, gateway_take_tally, and its
 * `holdings` for holdings_refuse_within. All of that is harmless for a policy with no network.
 */
#pragma once

#include "network/gateway.h"
#include "network/ticket.h"
#include "uplink/enrolment.h"
#include "uplink/inlet.h"

/* All that it points to must outlast the hookup. */
typedef struct {
    const Policy *policy;
    State *top;
    State *state; /* the tenant's, in which live/ID exists */
    const Caller *caller;
    const SandboxId *id;
    const char *tenant;
    const char *name; /* the sandbox's, here and on the worker */
    const char *worker;
    bool is_setup;   /* this start runs the setup commands, and nothing else */
    bool is_resumed; /* it runs already, and keeps its placeholders */
} HookupOrder;

typedef struct {
    HookupOrder order;
    Gateway gateway;
    Inlet inlet;
    Enrolment enrolment; /* in place of the inlet, while the server uses the broker service */
    Ticket ticket;       /* without its token */

    Nanoseconds life;    /* of each token */
    Nanoseconds renewal; /* the steady time of the next one; 0 for none */
    Channel courier;     /* the call that brings the worker the last one, until it is answered */
    bool is_suspended;
} Hookup;

#define HOOKUP_NONE                                                                                \
    ((Hookup){.gateway = GATEWAY_NONE,                                                             \
              .inlet = INLET_NONE,                                                                 \
              .enrolment = ENROLMENT_NONE,                                                         \
              .courier = {.socket = -1}})

/*
 * Puts into a policy for the worker, which is in the shape of its file, all that it may have of
 * `network` and `secrets`. That allows nothing, and never changes while the sandbox runs.
 */
void hookup_shape_policy(const Policy *policy, json_t *document);

/*
 * Call it before the worker is asked to start the sandbox: it takes the secrets' values, and waits
 * until the worker has the ticket. For one that is resumed it does not wait.
 */
int hookup_begin(Hookup *hookup, const HookupOrder *order, Error *error);

/*
 * Call it before each turn_take. None of its reactions waits for the worker. A paused sandbox has
 * no token, and its uplink is cut, even on a worker that lets it run on.
 */
void hookup_watch(Hookup *hookup, bool is_paused, Turn *turn);

/* For a worker that is lost, or whose key is revoked: voids the tokens, and cuts the uplink. */
void hookup_cut(Hookup *hookup);

/* Call it once the sandbox has stopped. It cuts, and returns what gateway_finish does. */
json_t *hookup_finish(Hookup *hookup, List *notes);

/* It leaves HOOKUP_NONE. */
void hookup_done(Hookup *hookup);
