/*
 * The server's record of each worker. A broker is recorded as a worker of AMONG_BROKERS. An entry's
 * name is the worker's ID and its owner the environment. Its body has:
 *
 *   name, room, tiers, gpu, once   what it said of itself, checked and bounded
 *   greeting                       a broker's own words, which nothing has checked
 *   key, proof                     its key's ID, and the digest of what only this worker knows
 *   fits                           only from worker_expect: the server's word, as in needs_to_json
 *                                  with `until`
 *   greeted                        the wall time of its latest greeting; absent before the first
 *   run                            of its program, as in that greeting
 *   used                           a sandbox has been placed on it
 *   draining                       it gets no more, and leaves when it has none
 *   draining_run                   the run that asked for that itself, with which it ends
 *   was_drained                    it has been draining at some time
 *   untidy                         not 0 while it gets nothing, since an inventory is due
 *   trouble                        why the last inventory failed
 *   lost, left, reason             how it ended, which is for good. `due` is when it is forgotten
 *
 * Others may keep fields of their own there. Every call that writes may be made within a
 * transaction, and else makes its own.
 */
#pragma once

#include "db/entries.h"
#include "policy/decision.h"
#include "policy/isolation.h"

#define KIND_WORKER "worker"
#define COPY_IS_CONNECTED "another worker with a copy of this state directory is connected"

typedef Entry Worker;

/* What a sandbox asks of a worker. The limits are as in its policy. */
typedef struct {
    Isolation isolation;
    uint64_t memory;
    double cpus;
    uint64_t disk;
    bool gpu;
} Needs;

json_t *needs_to_json(const Needs *needs);
Needs needs_from_json(const json_t *object);

/* The reverse of isolation_label. `label` may be NULL. */
bool tier_parse_label(const char *label, Isolation *isolation);

typedef enum {
    WORKER_EXPECTED,  /* it has never greeted */
    WORKER_CONNECTED, /* and was heard just now */
    WORKER_SILENT,
    WORKER_LOST,
    WORKER_LEFT, /* with no sandboxes: it was drained, or has served its one */
} WorkerState;

WorkerState worker_state(const State *top, const Worker *worker);
bool worker_has_ended(const Worker *worker);
bool worker_takes_no_more(const Worker *worker); /* it is draining, or has had its one */

/* By its ID or the start of that; or by its name, if one that has not ended has it alone. */
int worker_resolve(State *top, const char *word, Worker *worker, Error *error);

/* Those that are WORKER_CONNECTED, oldest first. */
int workers_list_connected(State *top, const char *environment, Entries *workers, Error *error);

/* Loads it anew and sets the fields of `changes`, which it takes over. Returns 1, or 0 if gone. */
int worker_update(State *top, const char *id, json_t *changes, Error *error);

typedef struct {
    const char *environment;
    const char *name;
    Needs fits;        /* it takes only a sandbox with just these needs */
    Nanoseconds until; /* the wall time from which it gets nothing; or 0 */
} Expectation;

/*
 * Records a worker that is yet to dial, with room for one sandbox once, whatever it will claim.
 * Returns a key that admits this worker alone, and dies with it. The caller frees that. Silence
 * does not make it lost before it has greeted.
 */
char *worker_expect(State *top, const Expectation *expectation, const Caller *caller,
                    Worker *worker, Error *error);

int worker_drain(State *top, const char *id, const Caller *caller, Error *error);

/* The same at its own wish, which does not bind a later run of its program. */
int worker_drain_run(State *top, const char *id, const char *run, Error *error);

/*
 * Its placements are lost with it. For one that is lost already it replaces the reason; one that
 * has left, or is gone, is no error. The reason is shown to clients: "its Pod was deleted".
 */
int worker_lose(State *top, const char *id, const char *reason, const Caller *caller, Error *error);

/* Forgets one that has ended, and a key that was its alone. Its placements stay, as lost. */
int worker_remove(State *top, const char *id, Error *error);

/* Makes an inventory due. */
int worker_mark_untidy(State *top, const char *id, Error *error);

/* It has left, if it has no sandboxes and is to get no more. Returns 1 if so, and else 0. */
int worker_dismiss_if_done(State *top, const char *id, Error *error);

/* `tenant`, unless it is NULL, is the only one whose sandboxes are counted. */
json_t *worker_to_json(State *top, const Worker *worker, const char *tenant);
