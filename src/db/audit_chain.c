#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "db/audit_rows.h"
#include "db/schema.h"

enum { USUAL_RECORD_SIZE = 512 };

AuditPosition audit_origin(void)
{
    AuditPosition origin = {0};
    memset(origin.hash.text, '0', sizeof origin.hash.text - 1);
    return origin;
}

void audit_add_hashed(Buffer *bytes, const AuditRecord *record, const Digest *previous)
{
    buffer_reserve(bytes, USUAL_RECORD_SIZE);
    buffer_add_field(bytes, previous->text, strlen(previous->text));
    for (int i = 0; i < AUDIT_HASH; i++) {
        if (record->fields[i]) {
            buffer_add_field(bytes, record->fields[i], strlen(record->fields[i]));
        } else {
            buffer_add_u32(bytes, UINT32_MAX);
        }
    }
}

Digest audit_take_hash(Query *query)
{
    Digest hash = {0};
    const char *text = query_take_text(query);
    snprintf(hash.text, sizeof hash.text, "%s", text ? text : "");
    return hash;
}

int audit_read_head(State *state, AuditPosition *head, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1";
    int found = query_prepare(&query, state, sql, error) < 0 ? -1 : query_step(&query, error);

    *head = audit_origin();
    if (found > 0) {
        head->seq = query_take_number(&query);
        head->hash = audit_take_hash(&query);
    }
    return found < 0 ? -1 : 0;
}

/* The action is written out, as it must be for the index audit_prunings to serve. */
int audit_read_start(State *state, AuditPosition *start, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT detail FROM audit WHERE (SELECT min(seq) FROM audit) > 1"
                      " AND action = '" AUDIT_PRUNE_ACTION "' ORDER BY seq DESC LIMIT 1";
    int found = query_prepare(&query, state, sql, error) < 0 ? -1 : query_step(&query, error);
    *start = audit_origin();
    if (found <= 0) {
        return found;
    }

    /* A detail that makes no sense excuses nothing. */
    AUTO_JSON json_t *detail = json_loads(query_take_text(&query), 0, NULL);
    json_int_t seq = 0;
    const char *hash = NULL;
    if (json_unpack(detail, "{sIss}", "seq", &seq, "hash", &hash) == 0 && seq > 0 &&
        seq < INT64_MAX) {
        start->seq = seq;
        snprintf(start->hash.text, sizeof start->hash.text, "%s", hash);
    }
    return 0;
}

static int read_hash(State *state, int64_t seq, Digest *hash, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "SELECT hash FROM audit WHERE seq = ?", error) < 0) {
        return -1;
    }
    query_bind_number(&query, seq);
    int found = query_step(&query, error);
    if (found > 0) {
        *hash = audit_take_hash(&query);
    }
    return found;
}

/* Of the records that are gone, the log still knows the hash of the last. */
static int recall_hash(State *state, long long seq, Digest *hash, Error *error)
{
    AuditPosition start;
    if (audit_read_start(state, &start, error) < 0) {
        return -1;
    }
    if (seq < start.seq) {
        return fail(error, "records %lld to %lld were pruned before they were read", seq + 1,
                    (long long)start.seq);
    }
    if (seq > start.seq) {
        return fail(error,
                    "the audit log no longer holds record %lld: it was cut short or replaced", seq);
    }
    *hash = start.hash;
    return 0;
}

int audit_require_position(State *state, const AuditPosition *position, Error *error)
{
    if (position->seq == 0 && !*position->hash.text) {
        return 0;
    }
    Digest stored = {0};
    int found = position->seq == 0 ? 0 : read_hash(state, position->seq, &stored, error);
    if (found < 0 || (found == 0 && recall_hash(state, position->seq, &stored, error) < 0)) {
        return -1;
    }
    if (!text_equals(stored.text, position->hash.text)) {
        return fail(error,
                    "record %lld has another hash now: the audit log was rewritten or replaced",
                    (long long)position->seq);
    }
    return 0;
}

int audit_follow_chain(AuditPosition *position, const AuditRecord *record, Error *error)
{
    long long expected = position->seq + 1;
    long long seq = audit_seq(record);
    if (seq < expected) {
        return fail(error, "the audit log is broken: record %lld stands before its start", seq);
    }
    if (seq > expected) {
        return fail(error, "the audit log is broken: record %lld is missing", expected);
    }

    AUTO_BUFFER Buffer hashed = {0};
    audit_add_hashed(&hashed, record, &position->hash);
    Digest hash = digest_of(hashed.data, hashed.size);
    const char *stored = record->fields[AUDIT_HASH];
    if (record->is_odd || !stored || !text_equals(hash.text, stored)) {
        return fail(error, "the audit log is broken: record %lld does not match its hash", seq);
    }
    *position = (AuditPosition){seq, hash};
    return 0;
}

static int refuse_head(const Digest *head, const AuditSummary *summary, Error *error)
{
    error_set(error,
              "the audit log does not hold the head %s: it was cut short or rewritten, "
              "or the head is another log's",
              head->text);
    if (summary->pruned > 0) {
        error_advise(error, "or it is among the first %lld records, which were pruned",
                     (long long)summary->pruned);
    }
    return -1;
}

/* Another type or collation of a column would make filters miss records whose hashes are sound. */
static int check_table(State *state, Error *error)
{
    AUTO_LIST List definitions = {0};
    const char *sql = "SELECT sql || ';' FROM sqlite_master WHERE name = 'audit'";
    if (database_list(state, sql, &definitions, error) < 0) {
        return -1;
    }
    if (definitions.count != 1 || !text_after(SCHEMA_MIGRATIONS[0], definitions.items[0])) {
        return fail(error, "the audit log is broken: its table is not the one that Cordon made");
    }
    return 0;
}

int audit_verify_head(State *state, const Digest *head, AuditSummary *summary, Error *error)
{
    AuditPosition position = audit_origin();
    *summary = (AuditSummary){.head = position.hash};
    bool has_head = text_equals(head->text, position.hash.text);

    /* The start is read while this query is under way, so both see the log at one moment. */
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT " AUDIT_COLUMNS " FROM audit ORDER BY seq";
    int found = query_prepare(&query, state, sql, error) < 0 ? -1 : query_step(&query, error);
    if (found < 0 || (found > 0 && audit_read_start(state, &position, error) < 0)) {
        return -1;
    }
    *summary = (AuditSummary){.pruned = position.seq, .head = position.hash};
    has_head = has_head || text_equals(head->text, position.hash.text);

    for (; found > 0; found = query_step(&query, error)) {
        AuditRecord record = audit_take_record(&query);
        if (audit_follow_chain(&position, &record, error) < 0) {
            return -1;
        }
        summary->count++;
        summary->head = position.hash;
        has_head = has_head || text_equals(head->text, position.hash.text);
    }
    if (found < 0 || check_table(state, error) < 0) {
        return -1;
    }
    return has_head ? 0 : refuse_head(head, summary, error);
}

int audit_verify(State *state, AuditSummary *summary, Error *error)
{
    /* Every chain starts from the head of the empty log. */
    AuditPosition origin = audit_origin();
    return audit_verify_head(state, &origin.hash, summary, error);
}
