/*
 * The files of a sandbox that runs on a worker, as the server moves them. Its branch here is the
 * record: the layers that it inherited, and on top, as the open one, what last came back. No layer
 * of such a branch is ever written, so a snapshot can share even that one.
 *
 *   haul.c      the server's side        landing.c  the worker's, with its cache of layers
 *   shipment.c  sends a tree             receipt.c  checks one, and makes a layer of it
 *   chute.c     bytes between those two  stowage.c  the same bytes, as objects in a bucket
 *   chunk_map.c which chunks a receipt needs
 *
 * VERB_DELIVER has `part`, `layers` (their IDs, the lowest first), `is_open`, `image` and
 * `image_environment`. The answer has `lacks`, a flag for each layer. Those are shipped in turn,
 * and a second answer says that they are there.
 *
 * VERB_FETCH has `inherited`, the IDs of the closed layers, and `holds`. The answer has `kept`, how
 * many of those still lie lowest in the worker's stack, and `too_deep`. All above them is shipped
 * as one tree, unless it has `is_empty`.
 */
#pragma once

#include "db/branches.h"
#include "policy/policy.h"

typedef struct {
    State *top;
    State *state; /* the tenant's */
    const char *tenant;
    const char *worker; /* its ID */
    const Policy *policy;
} Haul;

/*
 * Refuses files that a sandbox with this policy could not use, wherever it runs. The error's number
 * is then EMEDIUMTYPE.
 */
int haul_check(const State *state, const Branch *branch, const Policy *policy, Error *error);

/*
 * Before the worker makes its sandbox: sends the layers that it lacks, for landing_claim. A new
 * branch takes the policy's image, and is saved. With no layer and no image, it makes no call.
 */
int haul_deliver(const Haul *haul, Branch *branch, Error *error);

typedef enum {
    FETCH_TO_LOOK, /* the sandbox runs on, and directories that lie too deep are left empty */
    FETCH_TO_KEEP, /* its processes, if it has any, are held while the worker copies its files */
} FetchPurpose;

/*
 * Brings back what the sandbox wrote, while the worker has it, running or stopped. It saves the
 * stacks alone, and puts them in `branch`. After a failure all is as it was, and it can be tried
 * again. Its number is EREMOTEIO, as for haul_deliver. Returns how many directories were left
 * empty.
 */
int haul_fetch(const Haul *haul, Branch *branch, FetchPurpose purpose, Error *error);

/* Has `copy` share each layer of such a branch, as a closed one. They are left held. */
int haul_share(const State *state, const Branch *branch, Branch *copy, Error *error);
