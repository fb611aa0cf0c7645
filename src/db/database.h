/* The SQLite database: connection, migrations, and a thin layer over statements. */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "db/state.h"

/* Opens state->database and brings its schema up to date. Every call below does this itself. */
int database_connect(State *state, Error *error);

/* Frees its memory. The next call connects again. */
void database_disconnect(State *state);

/* Starts a transaction that writes. database_end commits it if `result` is 0, and else undoes it.
 */
int database_begin(State *state, Error *error);
int database_end(State *state, int result, Error *error);

/* Folds a long write-ahead log into the database. It may wait for the disk. */
void database_tidy(State *state);

/*
 * Makes all that is committed outlast a power cut: it folds the log whatever its length, and if it
 * cannot, calls database_sync. When either of the two fails, the changes stay committed, but must
 * not be acknowledged or built upon.
 */
int database_flush(State *state, Error *error);

/* Returns once all that is committed is on the disk. It leaves the log as long as it is. */
int database_sync(State *state, Error *error);

/* Runs statements that take no values, on a state that is connected. */
int database_execute(State *state, const char *sql, Error *error);

/* Runs a statement that takes one text. Returns 1 if it gives a row, and 0 if not. */
int database_run(State *state, const char *sql, const char *text, Error *error);

/* Adds the first column of each row. The statement takes no values. */
int database_list(State *state, const char *sql, List *texts, Error *error);

/*
 * A failure to bind is remembered, and reported by query_step. Values are bound in
 * the order of the statement's "?" marks, and columns are taken from left to right.
 */
typedef struct {
    State *state;
    sqlite3_stmt *statement;
    int status;
    int bound;
    int taken;
} Query;

int query_prepare(Query *query, State *state, const char *sql, Error *error);
void query_done(Query *query);
#define AUTO_QUERY CLEANUP(query_done)

/* Text may hold any bytes; NULL binds as NULL. */
void query_bind_text(Query *query, const char *text);
void query_bind_borrowed(Query *query, const char *text); /* which lasts until the step */
void query_bind_number(Query *query, int64_t number);
void query_bind_bytes(Query *query, const Buffer *bytes);
void query_bind_list(Query *query, const List *list);

/* Returns 1 for a row, or 0 at the end, after which the query can be bound and run again. */
int query_step(Query *query, Error *error);

/* Prepares a statement that takes one text, binds that, and takes the first step. */
int query_start(Query *query, State *state, const char *sql, const char *text, Error *error);

/* Text lasts until the next step, and is NULL for NULL; query_copy_text copies it. */
const char *query_take_text(Query *query);
char *query_copy_text(Query *query);
int64_t query_take_number(Query *query);
Reader query_take_bytes(Query *query);
List query_take_list(Query *query);
