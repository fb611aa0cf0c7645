/*
 * What the server asks of a worker. Each call is a channel of its own (link/trunk.h) to a new
 * process there. Its first frame is a Verb with a JSON object, and is answered by VERB_DONE, with
 * an object, or by MESSAGE_FAILED. The verb says what follows. A worker can make no call itself,
 * and all that it sends is hostile.
 */
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "channel/channel.h"
#include "db/state.h"

/* A wire format: a change to a number, or to what follows one, needs another UPGRADE_VERSION. */
typedef enum {
    VERB_DONE = 500,

    /* Of a broker service. The request has `tenant` and `id`: see keeper/envoy.h. */
    VERB_ENROL = 501,

    /* Of the worker as a whole: see worker/verbs.h. */
    VERB_INVENTORY = 502, /* see fleet/inventory.h */

    /* Of one sandbox. The request has `tenant`, `sandbox` (its name) and `id`. */
    VERB_START = 520, /* see worker/sandboxes.h */
    VERB_ATTACH = 521,
    VERB_STOP = 522,
    VERB_DISMANTLE = 523,
    VERB_WEIGH = 524,
    VERB_CONTACT = 525, /* see worker/commands.h */
    VERB_LAUNCH = 526,
    VERB_TENDER = 527,
    VERB_TENDERS = 528,
    VERB_PORT = 529,

    /* `ticket`, as in network/ticket.h; or a `renewal` of its token, URL and pin. */
    VERB_TICKET = 540,
    VERB_DELIVER = 541, /* these two: see cargo/haul.h */
    VERB_FETCH = 542,
} Verb;

#define FLEET_CHANNEL_NONE ((Channel){.socket = -1, .largest_payload = 2 * MIB})

/* How the request of a verb of one sandbox begins. */
json_t *fleet_name_sandbox(const char *tenant, const char *name, const SandboxId *id);

typedef struct {
    const char *worker; /* its ID */
    Verb verb;
    const json_t *request;
    Nanoseconds patience; /* for the answer; 0 for as long as the worker is not lost */
} FleetCall;

/*
 * Leaves `channel`, which starts as FLEET_CHANNEL_NONE, open for what follows. `answer` may be
 * NULL. While the worker's connection is down, it waits. The error's number is ENOTCONN if the call
 * never left this machine, and ECONNRESET if it is not known whether the worker acted: such a call
 * must not be made again unless that does no harm. Any other number is the worker's own, or EPROTO
 * for an answer that breaks the rules.
 */
int fleet_call(State *top, const FleetCall *call, Channel *channel, json_t **answer, Error *error);

/*
 * Its first half, after which the caller may send more at once. It waits for no worker: with no
 * berth it fails with ENOTCONN, and while the connection is down the call lies in the socket, whose
 * buffer it must then fit. One whose caller has closed it by the time it is taken is dropped.
 */
int fleet_send_call(State *top, const FleetCall *call, Channel *channel, Error *error);

/* After sending has failed: whether the call was turned away, with an answer that says why. */
bool fleet_has_answered(const Channel *channel);

/* Waits for another answer of that form, with the same errors. A `patience` of 0 is endless. */
int fleet_await_answer(Channel *channel, Nanoseconds patience, json_t **answer, Error *error);

/* The same for a frame that the caller has received. */
int fleet_take_answer(const Frame *frame, json_t **answer, Error *error);

/* For a process that has only a tenant's state, which lies in the top one. */
int fleet_open_top(const State *tenant, State *top, Error *error);
