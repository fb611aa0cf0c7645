/* What becomes of a stage: it is kept for review, and then applied or discarded. */
#pragma once

#include "db/audit.h"
#include "export/scan.h"

/* For every call here, the caller must hold the sandbox's lock. */

/* In one transaction: logs a sandbox's end, and saves its stage if that is worth keeping. */
int review_record_end(State *state, const Stage *stage, const AuditEvent *event, Error *error);

/* Then moves its directory from running/ to staged/, or else removes it. */
int review_file_away(const State *state, const Stage *stage, Error *error);

/* Loads a stage that waits under staged/, with its changes. */
int review_load(State *state, const SandboxId *id, Stage *stage, Error *error);

typedef enum { APPLY_FAILED = -1, APPLY_DONE, APPLY_HELD } ApplyOutcome;

/* If any change is held, none is made, and the error says why. */
ApplyOutcome review_apply(State *state, Stage *stage, const Caller *caller, Error *error);

int review_discard(State *state, const Stage *stage, const Caller *caller, Error *error);
