/*
 * A placement says that a sandbox is on a worker, and takes up one of that worker's places. It is
 * an entry in the top state directory, whose name is the sandbox's ID and whose owner is the
 * worker's. It comes from fleet/waiting.h, and outlives whoever got it. Its body has:
 *
 *   tenant, sandbox, environment   names
 *   started                        the worker has said that it has the sandbox
 *   lost                           why it is lost, which is for good; or absent
 *
 * Others may keep fields of their own there. Every call that writes may be made within a
 * transaction, and else makes its own.
 */
#pragma once

#include "db/entries.h"

/* In the top state directory. A placed sandbox may have a socket there: see uplink/inlet.h. */
#define STATE_INLETS "inlets"

#define KIND_PLACEMENT "placement"

typedef Entry Placement;

/* Returns 1, or 0 if there is none. */
int placement_load(State *top, const SandboxId *id, Placement *placement, Error *error);

/* NULL unless it is lost. */
const char *placement_loss(const Placement *placement);

/* Only in memory. A lost one is `due`, by which a count leaves it out; nothing expires it. */
void placement_note_loss(Placement *placement, const char *reason);

/* Loads it anew and sets the fields of `changes`, which it takes over. Returns 1, or 0 if gone. */
int placement_update(State *top, const SandboxId *id, json_t *changes, Error *error);

/* From then on it is lost if an inventory lacks it. */
int placement_mark_started(State *top, const SandboxId *id, Error *error);

/* It stays until it is released. The worker is made to remove whatever it has of the sandbox. */
int placement_lose(State *top, const SandboxId *id, const char *reason, Error *error);

typedef enum {
    RELEASE_CLEAN,  /* the worker has removed the sandbox, or never heard of it */
    RELEASE_UNSURE, /* it will be made to, as soon as it can be reached */
} Release;

/* Deletes it, lost or not, and gives its place to whoever waits. None is no error. */
int placement_release(State *top, const SandboxId *id, Release release, Error *error);

/* Of those that are not lost. `tenant` is NULL for any. */
int placements_count(State *top, const char *worker, const char *tenant, Error *error);
