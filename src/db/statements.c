#include "db/statements.h"

#include "base/text.h"

enum { MOST_IDLE = 48 };

/* The one that has been idle for longest comes first. */
static sqlite3_stmt *idle[MOST_IDLE];
static size_t idle_count;

static sqlite3_stmt *take_idle(size_t position)
{
    sqlite3_stmt *statement = idle[position];
    idle_count--;
    for (size_t i = position; i < idle_count; i++) {
        idle[i] = idle[i + 1];
    }
    return statement;
}

int statement_take(sqlite3 *database, const char *sql, sqlite3_stmt **statement)
{
    for (size_t i = idle_count; i-- > 0;) {
        if (sqlite3_db_handle(idle[i]) == database && text_equals(sqlite3_sql(idle[i]), sql)) {
            *statement = take_idle(i);
            return SQLITE_OK;
        }
    }
    return sqlite3_prepare_v2(database, sql, -1, statement, NULL);
}

void statement_put_back(sqlite3_stmt *statement)
{
    /* Some pragmas do their work while they are prepared. */
    if (!statement || text_after(sqlite3_sql(statement), "PRAGMA")) {
        sqlite3_finalize(statement);
        return;
    }
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    if (idle_count == MOST_IDLE) {
        sqlite3_finalize(take_idle(0));
    }
    idle[idle_count++] = statement;
}

void statements_drop(const sqlite3 *database)
{
    for (size_t i = idle_count; i-- > 0;) {
        if (sqlite3_db_handle(idle[i]) == database) {
            sqlite3_finalize(take_idle(i));
        }
    }
}
