#include "db/trust.h"

#include "base/text.h"
#include "db/audit.h"

int trust_require(State *state, const Policy *policy, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "SELECT digest FROM trust WHERE path = ?", error) < 0) {
        return -1;
    }
    query_bind_text(&query, policy->file);

    int found = query_step(&query, error);
    if (found < 0) {
        return -1;
    }
    if (found && text_equals(query_take_text(&query), policy->file_digest.text)) {
        return 0;
    }
    return fail(error, "%s %s; read it, then accept it with: cordon trust", policy->file,
                found ? "has changed since it was trusted" : "is not trusted yet");
}

static int store(State *state, const Policy *policy, const Caller *caller, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "REPLACE INTO trust (path, digest) VALUES (?, ?)", error) <
        0) {
        return -1;
    }
    query_bind_text(&query, policy->file);
    query_bind_text(&query, policy->file_digest.text);
    if (query_step(&query, error) < 0) {
        return -1;
    }

    AUTO_JSON json_t *detail = json_pack("{ss}", "file_hash", policy->file_digest.text);
    AuditEvent event = {
        .caller = caller,
        .action = "policy.trust",
        .target = policy->file,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    return audit_append(state, &event, error);
}

int trust_record(State *state, const Policy *policy, const Caller *caller, Error *error)
{
    if (database_begin(state, error) < 0) {
        return -1;
    }
    return database_end(state, store(state, policy, caller, error), error);
}
