#include "support.h"

#include "db/audit.h"

static void append(State *state, const char *target)
{
    Caller caller = {.identity = "uid:1", .user = "u", .agent = "a", .task = "t"};
    AuditEvent event = {
        .caller = &caller,
        .sandbox = &(SandboxId){"0123456789ab"},
        .action = "exec",
        .target = target,
        .decision = {VERDICT_ALLOW, "default"},
    };
    Error error;
    assert_succeeds(audit_append(state, &event, &error), &error);
}

static State open_log_of_three(void)
{
    State state = {0};
    Error error;
    assert_succeeds(state_open(&state, &error), &error);
    append(&state, "one");
    append(&state, "two");
    append(&state, NULL);
    return state;
}

static void execute(State *state, const char *sql)
{
    assert_int_equal(sqlite3_exec(state->database, sql, NULL, NULL, NULL), SQLITE_OK);
}

/* Returns what verifying says of the log after a change, which is then undone. */
static const char *problem_after(State *state, const char *sql)
{
    static Error error;
    AuditSummary summary;
    execute(state, "BEGIN");
    execute(state, sql);
    int result = audit_verify(state, &summary, &error);
    execute(state, "ROLLBACK");
    return result < 0 ? error.message : "";
}

TEST(an_untouched_log_verifies)
{
    AUTO_STATE State state = open_log_of_three();
    AuditSummary summary;
    Error error;
    assert_succeeds(audit_verify(&state, &summary, &error), &error);
    assert_int_equal(summary.count, 3);
}

TEST(a_change_to_any_field_is_found)
{
    static const char *const changes[] = {"'x'", "char(0) || 'x'"};
    AUTO_STATE State state = open_log_of_three();
    AUTO_LIST List columns = list_split(
        "time caller user agent task sandbox action target decision rule detail hash", ' ');
    for (size_t i = 0; i < columns.count; i++) {
        for (size_t j = 0; j < LENGTH(changes); j++) {
            AUTO_FREE char *sql = text_format("UPDATE audit SET %s = %s || %s WHERE seq = 2",
                                              columns.items[i], columns.items[i], changes[j]);
            assert_contains(problem_after(&state, sql), "record 2 does not match");
        }
    }
}

TEST(fields_cannot_trade_bytes_and_null_is_not_empty)
{
    AUTO_STATE State state = open_log_of_three();
    assert_contains(problem_after(&state, "UPDATE audit SET user = 'ua', agent = ''"), "record 1");
    assert_contains(problem_after(&state, "UPDATE audit SET target = '' WHERE seq = 3"),
                    "record 3");
}

TEST(a_removed_or_moved_record_is_found)
{
    AUTO_STATE State state = open_log_of_three();
    assert_contains(problem_after(&state, "DELETE FROM audit WHERE seq = 1"), "1 is missing");
    assert_contains(problem_after(&state, "DELETE FROM audit WHERE seq = 2"), "2 is missing");
    assert_contains(problem_after(&state,
                                  "DELETE FROM audit WHERE seq = 2; UPDATE audit SET seq = 2 "
                                  "WHERE seq = 3"),
                    "record 2 does not match");
}

TEST(a_record_is_undone_with_its_transaction)
{
    AUTO_STATE State state = open_log_of_three();
    Error error;
    assert_succeeds(database_begin(&state, &error), &error);
    append(&state, "undone");
    assert_int_equal(database_end(&state, -1, &error), -1);
    append(&state, "any bytes: '); \xff\x1b");

    AuditSummary summary;
    assert_succeeds(audit_verify(&state, &summary, &error), &error);
    assert_int_equal(summary.count, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_untouched_log_verifies),
        scratch_test(a_change_to_any_field_is_found),
        scratch_test(fields_cannot_trade_bytes_and_null_is_not_empty),
        scratch_test(a_removed_or_moved_record_is_found),
        scratch_test(a_record_is_undone_with_its_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
