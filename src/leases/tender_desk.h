/* The tenders of a sandbox on this machine, which may be a worker: see tender.h. */
#pragma once

#include "leases/tending.h"

/* Returns the directory in which they listen. The others fail plainly if that is -1. */
int tender_desk_open(const State *state, const SandboxId *id);

#define CHARGE_NONE                                                                                \
    ((Charge){ERRAND_NONE, .directory = -1, .listener = -1, .first_peer = -1, .cue = -1})
void charge_done(Charge *charge);

/*
 * Together they start the command, for a charge that has its contact and its directory. The first
 * opens all of its descriptors, and the second gives it its `pid`. tending_run follows.
 */
int charge_submit(Charge *charge, const Launch *launch, Error *error);
int charge_await_start(Charge *charge, const Launch *launch, Error *error);

/* As tender_open and tenders_list. */
int tender_desk_connect(int directory, pid_t pid, Channel *tender, Error *error);
json_t *tender_desk_list(int directory);
