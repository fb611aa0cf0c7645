#include "support.h"

#include "artifacts/retrieval.h"
#include "db/audit_prune.h"
#include "db/entries.h"
#include "db/schema.h"
#include "db/stages.h"
#include "db/trust.h"
#include "db/vault.h"
#include "policy/load.h"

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

static State open_version(int version)
{
    State state = open_state();
    AUTO_FREE char *command = text_format("cat \"$FORMATS/version-%d.sql\"", version);
    AUTO_FREE char *sql = shell_output(command);
    write_database(sql);
    return state;
}

static State open_version_2(void)
{
    State state = open_version(2);
    shell(
        "sed -n 's/^-- vault.key: //p' \"$FORMATS/version-2.sql\" | tr -d '\\n' >state/vault.key");
    return state;
}

static State open_version_3(void)
{
    State state = open_version(3);
    shell("mkdir -p state/artifacts/sha256; cd state/artifacts/sha256; for line in two x; do "
          "echo $line >$(echo $line | sha256sum | cut -c-64); done");
    return state;
}

static char *list_columns(State *state)
{
    const char *sql = "SELECT t.name || '.' || c.name || ' ' || c.type || ' ' || c.pk "
                      "FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY t.name, c.cid";
    AUTO_QUERY Query query = {0};
    Error error;
    assert_succeeds(query_prepare(&query, state, sql, &error), &error);

    AUTO_LIST List columns = {0};
    while (query_step(&query, &error) > 0) {
        list_adopt(&columns, query_copy_text(&query));
    }
    assert_true(columns.count > 0);
    return list_join(&columns, "\n");
}

/* This fails if a released migration is edited, where a new one should have been added. */
TEST(each_version_comes_to_have_the_tables_of_a_new_database)
{
    AUTO_STATE State fresh = open_state();
    AUTO_FREE char *expected = list_columns(&fresh);
    state_close(&fresh);
    for (int version = 1; version <= SCHEMA_VERSION; version++) {
        shell("rm -r state");
        AUTO_STATE State old = open_version(version);
        assert_made(list_columns(&old), expected);
        assert_int_equal(ask_number(&old, "PRAGMA user_version"), SCHEMA_VERSION);
    }
}

TEST(the_log_of_version_1_verifies_and_goes_on)
{
    AUTO_STATE State state = open_version(1);
    AuditSummary log;
    Error error;
    assert_succeeds(audit_verify(&state, &log, &error), &error);
    assert_string_equal(log.head.text,
                        "d4e616988f42a9e6891873557cb9e651c79b9d693ebc136cbf2c9386598f8f3a");

    AuditEvent event = {.caller = &(Caller){.identity = "uid:1"}, .action = "exec"};
    assert_succeeds(audit_append(&state, &event, &error), &error);
    assert_succeeds(audit_verify(&state, &log, &error), &error);
    assert_int_equal(log.count, 5);
}

TEST(what_version_1_trusted_is_still_trusted)
{
    AUTO_STATE State state = open_version(1);
    shell("echo 'limits: {time: 1h}' >cordon.yaml");
    AUTO_POLICY Policy policy = {0};
    Error error;
    assert_succeeds(policy_load_project(&policy, &error), &error);
    assert_int_equal(trust_require(&state, &policy, &error), -1);

    text_replace(&policy.file, "/srv/project/cordon.yaml");
    assert_succeeds(trust_require(&state, &policy, &error), &error);
}

TEST(what_version_1_staged_is_still_staged)
{
    AUTO_STATE State state = open_version(1);
    AUTO_STAGE Stage stage = {0};
    Error error;
    assert_int_equal(stage_load(&state, &(SandboxId){"c266d8b855d8"}, &stage, &error), 1);
    assert_succeeds(stage_load_changes(&state, &stage, &error), &error);

    assert_int_equal(stage.phase, STAGE_LISTED);
    assert_int_equal(stage.started, 1798202920982910277);
    assert_contains(stage.command, "touch added");
    assert_made(text_format("%s %s %s", stage.user, stage.agent, stage.task), "ana coder tâche");
    assert_made(list_join(&stage.roots, " "), "/srv/project");
    assert_made(list_join(&stage.hidden, " "), "/srv/project/.env");

    AUTO_BUFFER Buffer changes = {0};
    for (size_t i = 0; i < stage.change_count; i++) {
        const Change *change = &stage.changes[i];
        buffer_format(&changes, "%s %o %o\n", change->path, change->old_mode, change->new_mode);
    }
    assert_string_equal(buffer_text(&changes), ".git/index 100644 100644\nadded 0 100644\n"
                                               "changed 100644 100644\ndeleted 100644 0\n");

    const Change *index = &stage.changes[0];
    assert_int_equal(index->old_inode, 43);
    assert_int_equal(index->old_size, 209);
    assert_int_equal(index->old_modified, 1798202920972584277);
    assert_int_equal(index->old_changed, 1798202920974457310);
    assert_false(index->overtaken);
    assert_contains(index->index_digest, "04b3a5c5c4185d3a");
}

TEST(what_version_2_sealed_opens_and_what_it_revoked_stays_revoked)
{
    AUTO_STATE State state = open_version_2();
    AUTO_BUFFER Buffer value = {0};
    Error error;
    assert_succeeds(vault_read(&state, "MAIL_TOKEN", &value, &error), &error);
    assert_string_equal(buffer_text(&value), "sample-välue");

    SecretStatus status;
    assert_succeeds(vault_status(&state, "MAIL_TOKEN", &status, &error), &error);
    assert_true(status.stored && !status.revoked && status.generation == 0);
    assert_succeeds(vault_status(&state, "OLD_TOKEN", &status, &error), &error);
    assert_true(!status.stored && status.revoked && status.generation == 1);

    AuditSummary log;
    assert_succeeds(audit_verify(&state, &log, &error), &error);
    assert_int_equal(log.count, 2);
}

static int save_under_description(const Artifact *artifact, void *state, Error *error)
{
    AUTO_FREE char *path =
        text_format("got/%s-%lld-%s-%s", artifact->name, (long long)artifact->version,
                    artifact->decision, artifact->task);
    return artifact_save_as(state, artifact, path, error);
}

TEST(the_artifacts_of_version_3_open_and_the_removed_one_stays_removed)
{
    AUTO_STATE State state = open_version_3();
    Error error;
    shell("mkdir got");
    assert_succeeds(
        artifacts_each(&state, &(ArtifactFilter){0}, save_under_description, &state, &error),
        &error);
    assert_made(shell_output("grep -r . got | sort | tr '\\n' ' '"),
                "got/.envrc-1-approved-tâche:x got/report.txt-2-allow-tâche:two ");

    AuditSummary log;
    assert_succeeds(audit_verify(&state, &log, &error), &error);
}

TEST(the_pruned_log_of_version_5_verifies_and_its_quarantine_holds)
{
    AUTO_STATE State state = open_version(5);
    PruneOrder order = {&(Caller){.identity = "uid:1"}, "2200-01-01T00:00:00.000Z", false};
    Pruning pruning;
    Error error;
    assert_succeeds(audit_prune(&state, &order, &pruning, &error), &error);
    assert_int_equal(pruning.removed, 1);
    assert_string_equal(pruning.kept_for.text, "09a5fbb1a583");

    AuditSummary log;
    assert_succeeds(audit_verify(&state, &log, &error), &error);
    assert_int_equal(log.pruned, 4);
    assert_int_equal(log.count, 4);
}

TEST(the_artifacts_of_version_7_expire_in_their_time)
{
    AUTO_STATE State state = open_version(7);
    AUTO_LIST List ids = {0};
    Error error;
    Nanoseconds first = ask_number(&state, "SELECT min(nullif(expires, 0)) FROM artifacts");
    ArtifactFilter filter = {.expired_by = first - 1};
    assert_succeeds(artifacts_list_ids(&state, &filter, &ids, &error), &error);
    assert_int_equal(ids.count, 0);

    filter.expired_by = INT64_MAX;
    assert_succeeds(artifacts_list_ids(&state, &filter, &ids, &error), &error);
    assert_int_equal(ids.count, 1);
}

static int count_step(void *steps)
{
    ++*(int *)steps;
    return 0;
}

/* The steps that SQLite takes for questions to which the rows that are added are no answer. */
static int count_steps_of_searches(State *state)
{
    int steps = 0;
    AUTO_LIST List ids = {0};
    CLEANUP(entries_done) Entries entries = {0};
    AuditPosition start;
    Error error;
    sqlite3_progress_handler(state->database, 1, count_step, &steps);
    assert_succeeds(artifacts_list_ids(state, &(ArtifactFilter){.expired_by = 5}, &ids, &error),
                    &error);
    assert_true(artifacts_measure(state, &error) >= 0);
    assert_succeeds(entries_list(state, "lease", "one", &entries, &error), &error);
    assert_succeeds(entries_list_lasting(state, "lease", "one", &entries, &error), &error);
    assert_succeeds(audit_read_start(state, &start, &error), &error);
    sqlite3_progress_handler(state->database, 0, NULL, NULL);

    assert_int_equal(start.seq, 3);
    return steps;
}

#define FOR_MANY "WITH many (n) AS (SELECT 1 UNION SELECT n + 1 FROM many WHERE n < 1000) "

TEST(frequent_searches_do_not_read_what_has_piled_up)
{
    AUTO_STATE State state = open_version(5);
    ask_number(&state, "PRAGMA user_version");
    int before = count_steps_of_searches(&state);

    write_database(FOR_MANY "INSERT INTO artifacts SELECT n, n, 1, n, 1, '', 0, '', '', '', '', '',"
                            " '', 0, 1, '', '', '', 1, 1 FROM many");
    write_database(FOR_MANY "INSERT INTO entries SELECT 'lease', n, 'other', 0, 0, '{}' FROM many");
    write_database(FOR_MANY "INSERT INTO audit (time, caller, action, decision, detail, hash)"
                            " SELECT '', '', 'exec', '', '', '' FROM many");
    assert_in_range(count_steps_of_searches(&state), 1, before + 100);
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
        scratch_test(each_version_comes_to_have_the_tables_of_a_new_database),
        scratch_test(the_log_of_version_1_verifies_and_goes_on),
        scratch_test(what_version_1_trusted_is_still_trusted),
        scratch_test(what_version_1_staged_is_still_staged),
        scratch_test(what_version_2_sealed_opens_and_what_it_revoked_stays_revoked),
        scratch_test(the_artifacts_of_version_3_open_and_the_removed_one_stays_removed),
        scratch_test(the_pruned_log_of_version_5_verifies_and_its_quarantine_holds),
        scratch_test(the_artifacts_of_version_7_expire_in_their_time),
        scratch_test(frequent_searches_do_not_read_what_has_piled_up),
        scratch_test(a_new_database_has_the_current_version),
        scratch_test(a_later_version_is_refused_and_left_alone),
        scratch_test(a_file_that_is_no_database_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
