#include "db/database.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/schema.h"
#include "db/statements.h"

#define DATABASE_NAME "cordon.db"
#define FIRST_BUSY_PAUSE (50 * MICROSECOND)
#define LONGEST_BUSY_PAUSE MILLISECOND

enum { MOST_BUSY_PAUSES = 20000, LONGEST_TIDY_LOG = 256 * 1024 };

static int fail_database(const State *state, Error *error)
{
    const char *file = state->database ? sqlite3_db_filename(state->database, "main") : NULL;
    const char *name = file && *file ? path_name(file) : DATABASE_NAME;
    return fail(error, "%s/%s: %s", state->path, name, sqlite3_errmsg(state->database));
}

int database_execute(State *state, const char *sql, Error *error)
{
    if (sqlite3_exec(state->database, sql, NULL, NULL, NULL) != SQLITE_OK) {
        return fail_database(state, error);
    }
    return 0;
}

/* SQLite's own handler backs off to 100 ms, though a transaction here takes well under one. */
static int pause_while_busy(void *context, int attempts)
{
    (void)context;
    clock_sleep(MIN(FIRST_BUSY_PAUSE * (attempts + 1), LONGEST_BUSY_PAUSE));
    return attempts < MOST_BUSY_PAUSES;
}

static int read_version(State *state, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "PRAGMA user_version", error) < 0 ||
        query_step(&query, error) < 0) {
        return -1;
    }

    int64_t version = query_take_number(&query);
    if (version < 0 || version > SCHEMA_VERSION) {
        return fail(error,
                    "%s/" DATABASE_NAME " has format %lld, and this Cordon reads up to %d; "
                    "upgrade Cordon",
                    state->path, (long long)version, SCHEMA_VERSION);
    }
    return (int)version;
}

static int apply_migrations(State *state, Error *error)
{
    int version = read_version(state, error);
    for (; version >= 0 && version < SCHEMA_VERSION; version++) {
        AUTO_FREE char *mark = text_format("PRAGMA user_version = %d", version + 1);
        if (database_execute(state, SCHEMA_MIGRATIONS[version], error) < 0 ||
            database_execute(state, mark, error) < 0) {
            return -1;
        }
    }
    return version < 0 ? -1 : 0;
}

/* Two connections that switch at once do not wait for each other: one is told to try again. */
static int switch_to_write_ahead_log(State *state, Error *error)
{
    for (int attempts = 0;; attempts++) {
        int status = sqlite3_exec(state->database, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (status == SQLITE_OK) {
            return 0;
        }
        if (status != SQLITE_BUSY || !pause_while_busy(NULL, attempts)) {
            return fail_database(state, error);
        }
    }
}

static int migrate(State *state, Error *error)
{
    int version = read_version(state, error);
    if (version < 0 || version == SCHEMA_VERSION) {
        return version < 0 ? -1 : 0;
    }

    if (switch_to_write_ahead_log(state, error) < 0 ||
        database_execute(state, "BEGIN IMMEDIATE", error) < 0) {
        return -1;
    }
    return database_end(state, apply_migrations(state, error), error);
}

static int open_connection(State *state, Error *error)
{
    /* Counting its memory takes a lock for each allocation. After the first time this does nothing.
     */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

    AUTO_FREE char *path = path_join(state->path, DATABASE_NAME);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &state->database, flags, NULL) != SQLITE_OK) {
        return fail_database(state, error);
    }

    /* A checkpoint waits for the disk twice. database_tidy does one now and then instead. */
    sqlite3_db_config(state->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_handler(state->database, pause_while_busy, NULL);

    if (!durability_is_wanted_in(state->directory)) {
        return database_execute(state, "PRAGMA synchronous = OFF", error) < 0
                   ? -1
                   : migrate(state, error);
    }
    if (migrate(state, error) < 0) {
        return -1;
    }
    return database_execute(state, "PRAGMA synchronous = NORMAL", error);
}

int database_connect(State *state, Error *error)
{
    if (state->database || open_connection(state, error) == 0) {
        return 0;
    }
    database_disconnect(state);
    return -1;
}

void database_disconnect(State *state)
{
    statements_drop(state->database);
    sqlite3_close(state->database);
    state->database = NULL;
}

int database_begin(State *state, Error *error)
{
    return database_connect(state, error) < 0 ? -1
                                              : database_execute(state, "BEGIN IMMEDIATE", error);
}

int database_end(State *state, int result, Error *error)
{
    if (result >= 0 && database_execute(state, "COMMIT", error) == 0) {
        return 0;
    }
    sqlite3_exec(state->database, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

/* Returns SQLite's extended code. If others are busy, or the disk is full, it may write nothing. */
static int fold_log(State *state)
{
    sqlite3_busy_handler(state->database, NULL, NULL);
    int status =
        sqlite3_wal_checkpoint_v2(state->database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    status = status == SQLITE_OK ? status : sqlite3_extended_errcode(state->database);
    sqlite3_busy_handler(state->database, pause_while_busy, NULL);
    return status;
}

/* The first process to connect reads the whole log, so every start pays for its length. */
void database_tidy(State *state)
{
    struct stat log;
    Error ignored;
    if (fstatat(state->directory, DATABASE_NAME "-wal", &log, 0) < 0 ||
        log.st_size < LONGEST_TIDY_LOG || database_connect(state, &ignored) < 0) {
        return;
    }
    fold_log(state);
}

/*
 * The write-ahead log, or NULL. A database that was loaded from a dump has none: it commits by
 * removing its journal, and so its directory is what must be synced.
 */
static sqlite3_file *find_log(const State *state)
{
    sqlite3_file *log = NULL;
    sqlite3_file_control(state->database, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    return log && log->pMethods ? log : NULL;
}

static int fail_to_sync(const State *state, Error *error)
{
    return fail_errno(error, "cannot write %s/" DATABASE_NAME " to the disk", state->path);
}

int database_flush(State *state, Error *error)
{
    if (database_connect(state, error) < 0) {
        return -1;
    }
    int status = fold_log(state);

    /* The kernel reports a failed write once: a second sync would succeed, and write nothing. */
    if (status == SQLITE_IOERR_FSYNC) {
        errno = sqlite3_system_errno(state->database);
        errno = errno ? errno : EIO;
        return fail_to_sync(state, error);
    }
    return status == SQLITE_OK && find_log(state) ? 0 : database_sync(state, error);
}

int database_sync(State *state, Error *error)
{
    if (!durability_is_wanted_in(state->directory)) {
        return 0;
    }
    if (database_connect(state, error) < 0) {
        return -1;
    }
    sqlite3_file *log = find_log(state);
    bool has_failed = log ? log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK
                          : sync_directory(AT_FDCWD, state->path) < 0;
    return has_failed ? fail_to_sync(state, error) : 0;
}

int database_run(State *state, const char *sql, const char *text, Error *error)
{
    AUTO_QUERY Query query = {0};
    return query_start(&query, state, sql, text, error);
}

int database_list(State *state, const char *sql, List *texts, Error *error)
{
    AUTO_QUERY Query query = {0};
    int found = query_prepare(&query, state, sql, error);
    while (found >= 0 && (found = query_step(&query, error)) > 0) {
        list_add(texts, query_take_text(&query));
    }
    return found;
}

int query_prepare(Query *query, State *state, const char *sql, Error *error)
{
    if (database_connect(state, error) < 0) {
        return -1;
    }

    *query = (Query){.state = state};
    query->status = statement_take(state->database, sql, &query->statement);
    return query->status == SQLITE_OK ? 0 : fail_database(state, error);
}

void query_done(Query *query)
{
    statement_put_back(query->statement);
    *query = (Query){0};
}

static void note_status(Query *query, int status)
{
    if (query->status == SQLITE_OK) {
        query->status = status;
    }
}

void query_bind_text(Query *query, const char *text)
{
    note_status(query,
                sqlite3_bind_text(query->statement, ++query->bound, text, -1, SQLITE_TRANSIENT));
}

void query_bind_borrowed(Query *query, const char *text)
{
    note_status(query,
                sqlite3_bind_text(query->statement, ++query->bound, text, -1, SQLITE_STATIC));
}

void query_bind_number(Query *query, int64_t number)
{
    note_status(query, sqlite3_bind_int64(query->statement, ++query->bound, number));
}

void query_bind_bytes(Query *query, const Buffer *bytes)
{
    note_status(query, sqlite3_bind_blob64(query->statement, ++query->bound, buffer_text(bytes),
                                           bytes->size, SQLITE_TRANSIENT));
}

void query_bind_list(Query *query, const List *list)
{
    AUTO_BUFFER Buffer packed = {0};
    buffer_add_list(&packed, list);
    query_bind_bytes(query, &packed);
}

int query_step(Query *query, Error *error)
{
    if (query->status != SQLITE_OK) {
        return fail(error, "cannot store a value: %s", sqlite3_errstr(query->status));
    }

    query->taken = 0;
    int status = sqlite3_step(query->statement);
    if (status == SQLITE_ROW) {
        return 1;
    }
    if (status != SQLITE_DONE) {
        return fail_database(query->state, error);
    }
    sqlite3_reset(query->statement);
    query->bound = 0;
    return 0;
}

int query_start(Query *query, State *state, const char *sql, const char *text, Error *error)
{
    if (query_prepare(query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(query, text);
    return query_step(query, error);
}

const char *query_take_text(Query *query)
{
    return (const char *)sqlite3_column_text(query->statement, query->taken++);
}

char *query_copy_text(Query *query)
{
    const char *text = query_take_text(query);
    return text ? text_copy(text) : NULL;
}

int64_t query_take_number(Query *query)
{
    return sqlite3_column_int64(query->statement, query->taken++);
}

Reader query_take_bytes(Query *query)
{
    const void *bytes = sqlite3_column_blob(query->statement, query->taken);
    size_t size = (size_t)sqlite3_column_bytes(query->statement, query->taken++);
    return reader_over(bytes, size);
}

List query_take_list(Query *query)
{
    Reader reader = query_take_bytes(query);
    return reader_list(&reader);
}
