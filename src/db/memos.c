#include "db/memos.h"

char *memo_recall(State *state, const char *name, const char *stamp)
{
    Error ignored;
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT value FROM memos WHERE name = ? AND stamp = ?";
    if (query_prepare(&query, state, sql, &ignored) < 0) {
        return NULL;
    }
    query_bind_text(&query, name);
    query_bind_text(&query, stamp);
    return query_step(&query, &ignored) > 0 ? query_copy_text(&query) : NULL;
}

void memo_store(State *state, const char *name, const char *stamp, const char *value)
{
    Error ignored;
    AUTO_QUERY Query query = {0};
    const char *sql = "REPLACE INTO memos (name, stamp, value) VALUES (?, ?, ?)";
    if (query_prepare(&query, state, sql, &ignored) == 0) {
        query_bind_text(&query, name);
        query_bind_text(&query, stamp);
        query_bind_text(&query, value);
        query_step(&query, &ignored);
    }
}
