/*
 * The statements that this process has used lately, ready to run again. Most take longer to prepare
 * than to run. For one thread only, as the connections are.
 */
#pragma once

#include <sqlite3.h>

/* Returns SQLite's status. Nobody else gets the statement until it is put back. */
int statement_take(sqlite3 *database, const char *sql, sqlite3_stmt **statement);

/* Ends its work, and drops its values. It may be NULL. */
void statement_put_back(sqlite3_stmt *statement);

/* A connection cannot be closed while it has any. */
void statements_drop(const sqlite3 *database);
