/* What the files that keep the fleet's records share. */
#pragma once

#include "db/entries.h"
#include "policy/decision.h"

/* A transaction, or a part of one that the caller has begun. */
typedef struct {
    State *top;
    bool is_own;
} Deal;

int deal_begin(Deal *deal, State *top, Error *error);

/* Returns `result`, unless the commit fails. */
int deal_end(const Deal *deal, int result, Error *error);

/* Sets the fields of `changes`, which it takes over. Returns 1, or 0 if there is no such entry. */
int record_update(State *top, const char *kind, const char *name, json_t *changes, Error *error);

/* In the operator's log. `caller` is NULL for the server. It takes over `detail`. */
int record_audit(State *top, const Caller *caller, const char *action, const char *target,
                 json_t *detail, Error *error);

/* Digits, with or without a sign. */
int parse_whole_number(const char *text, int64_t *number, Error *error);
