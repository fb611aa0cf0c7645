#include "fleet/records.h"

#include "db/audit.h"

int deal_begin(Deal *deal, State *top, Error *error)
{
    *deal = (Deal){top, !top->database || sqlite3_get_autocommit(top->database)};
    return deal->is_own ? database_begin(top, error) : 0;
}

int deal_end(const Deal *deal, int result, Error *error)
{
    return deal->is_own && database_end(deal->top, result, error) < 0 ? -1 : result;
}

int record_update(State *top, const char *kind, const char *name, json_t *changes, Error *error)
{
    AUTO_JSON json_t *owned = changes;
    AUTO_ENTRY Entry entry = {0};
    Deal deal;
    if (deal_begin(&deal, top, error) < 0) {
        return -1;
    }
    int found = entry_load(top, kind, name, &entry, error);
    if (found > 0) {
        json_object_update(entry.body, owned);
        found = entry_save(top, kind, &entry, error) < 0 ? -1 : 1;
    }
    return deal_end(&deal, found, error);
}

int record_audit(State *top, const Caller *caller, const char *action, const char *target,
                 json_t *detail, Error *error)
{
    static const Caller server = {.identity = SERVER_CALLER};
    AUTO_JSON json_t *owned = detail;
    AuditEvent event = {
        .caller = caller ? caller : &server,
        .action = action,
        .target = target,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = owned,
    };
    return audit_append(top, &event, error);
}

int parse_whole_number(const char *text, int64_t *number, Error *error)
{
    char *end = NULL;
    *number = strtoll(text, &end, 10);
    return end == text || *end ? fail(error, "'%.100s' is not a whole number", text) : 0;
}
