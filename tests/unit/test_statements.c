#include "support.h"

#include "db/database.h"

#define ECHO "SELECT ? UNION ALL SELECT 'second'"

static State open_state(void)
{
    State state = {0};
    Error error;
    assert_succeeds(state_open(&state, &error), &error);
    return state;
}

TEST(a_statement_comes_back_at_its_start_and_without_its_values)
{
    AUTO_STATE State state = open_state();
    AUTO_QUERY Query query = {0};
    Error error;
    assert_int_equal(query_start(&query, &state, ECHO, "earlier", &error), 1);
    query_done(&query);

    assert_succeeds(query_prepare(&query, &state, ECHO, &error), &error);
    assert_int_equal(sqlite3_stmt_status(query.statement, SQLITE_STMTSTATUS_RUN, 0), 1);
    assert_int_equal(query_step(&query, &error), 1);
    assert_null(query_take_text(&query));
}

TEST(no_statement_serves_two_queries_or_two_connections)
{
    AUTO_STATE State state = open_state();
    AUTO_STATE State other = open_state();
    Error error;
    assert_int_equal(database_run(&state, ECHO, "idle", &error), 1);

    AUTO_QUERY Query apart = {0};
    AUTO_QUERY Query outer = {0};
    assert_int_equal(query_start(&apart, &other, ECHO, "apart", &error), 1);
    assert_ptr_equal(sqlite3_db_handle(apart.statement), other.database);
    assert_int_equal(query_start(&outer, &state, ECHO, "outer", &error), 1);
    assert_int_equal(database_run(&state, ECHO, "inner", &error), 1);
    assert_string_equal(query_take_text(&outer), "outer");
}

TEST(a_connection_closes_however_many_statements_it_ran)
{
    State state = open_state();
    Error error;
    for (int i = 0; i < 200; i++) {
        AUTO_FREE char *sql = text_format("SELECT ?, %d", i);
        assert_int_equal(database_run(&state, sql, "", &error), 1);
    }
    shell("ls -l /proc/$PPID/fd | grep -q cordon.db");
    state_close(&state);
    shell("! ls -l /proc/$PPID/fd | grep cordon.db");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_statement_comes_back_at_its_start_and_without_its_values),
        scratch_test(no_statement_serves_two_queries_or_two_connections),
        scratch_test(a_connection_closes_however_many_statements_it_ran),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
