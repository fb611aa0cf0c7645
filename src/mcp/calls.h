/* The calls of tools, from their arrival to their answer. They begin in order, and run at once. */
#pragma once

#include "mcp/desk.h"

/* Takes a tools/call. `batch` may be NULL. */
void calls_add(Desk *desk, const RpcMessage *request, Batch *batch);

/* Drops a call without an answer, and kills its command. An unknown ID is no error. */
void calls_cancel(Desk *desk, const json_t *id);

/* Begins the calls that can begin, answers those that are done, and sees to their questions. */
void calls_advance(Desk *desk);

/* Takes the steward's answer. It fails if the steward has gone. */
int calls_hear_steward(Desk *desk, Error *error);

/* The steady time at which calls_advance has something to do by itself; or 0. */
Nanoseconds calls_next_deadline(const Desk *desk);

/* Drops every call and every job. */
void calls_done(Desk *desk);
