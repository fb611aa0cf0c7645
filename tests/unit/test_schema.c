#include "support.h"

#include "db/database.h"
#include "db/schema.h"

static int64_t ask_number(State *state, const char *sql)
{
    AUTO_QUERY Query query = {0};
    Error error;
    assert_succeeds(query_prepare(&query, state, sql, &error), &error);
    assert_int_equal(query_step(&query, &error), 1);
    return query_take_number(&query);
}

static State open_state(void)
{
    State state = {0};
    Error error;
    assert_succeeds(state_open(&state, &error), &error);
    return state;
}

static void write_database(const char *sql)
{
    sqlite3 *database = NULL;
    assert_int_equal(sqlite3_open("state/cordon.db", &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

TEST(a_new_database_has_the_current_version)
{
    AUTO_STATE State state = open_state();
    assert_int_equal(ask_number(&state, "PRAGMA user_version"), SCHEMA_VERSION);
    assert_int_equal(ask_number(&state, "SELECT count(*) FROM audit"), 0);
}

TEST(a_later_version_is_refused_and_left_alone)
{
    AUTO_STATE State state = open_state();
    AUTO_FREE char *sql = text_format("PRAGMA user_version = %d", SCHEMA_VERSION + 1);
    write_database(sql);
    shell("cp state/cordon.db before");

    Error error;
    assert_int_equal(database_connect(&state, &error), -1);
    assert_contains(error.message, "upgrade Cordon");
    shell("cmp state/cordon.db before");
}

TEST(a_file_that_is_no_database_is_refused_and_left_alone)
{
    AUTO_STATE State state = open_state();
    shell("seq 1000 >state/cordon.db");

    Error error;
    assert_int_equal(database_connect(&state, &error), -1);
    assert_contains(error.message, "state/cordon.db");
    shell("seq 1000 | cmp - state/cordon.db");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_new_database_has_the_current_version),
        scratch_test(a_later_version_is_refused_and_left_alone),
        scratch_test(a_file_that_is_no_database_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
