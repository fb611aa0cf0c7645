#include "db/entries.h"

#include "base/memory.h"
#include "base/text.h"

#define COLUMNS "name, owner, created, due, body"
#define SELECT_ENTRIES "SELECT " COLUMNS " FROM entries WHERE kind = ?"
#define OLDEST_FIRST " ORDER BY created, name"

Entry entry_make(const char *name, const char *owner, json_t *body)
{
    return (Entry){text_copy(name), text_copy_optional(owner), clock_wall(), 0, body};
}

void entry_done(Entry *entry)
{
    free(entry->name);
    free(entry->owner);
    json_decref(entry->body);
    *entry = (Entry){0};
}

const char *entry_text(const Entry *entry, const char *field)
{
    return json_string_value(json_object_get(entry->body, field));
}

int64_t entry_number(const Entry *entry, const char *field)
{
    return json_integer_value(json_object_get(entry->body, field));
}

bool entry_flag(const Entry *entry, const char *field)
{
    return json_is_true(json_object_get(entry->body, field));
}

static int take_entry(Query *query, Entry *entry, Error *error)
{
    entry_done(entry);
    entry->name = query_copy_text(query);
    entry->owner = query_copy_text(query);
    entry->created = query_take_number(query);
    entry->due = query_take_number(query);
    entry->body = json_loads(query_take_text(query), 0, NULL);
    return json_is_object(entry->body) ? 1
                                       : fail(error, "the record of %s is damaged", entry->name);
}

int entry_load(State *state, const char *kind, const char *name, Entry *entry, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, SELECT_ENTRIES " AND name = ?", error) < 0) {
        return -1;
    }
    query_bind_text(&query, kind);
    query_bind_text(&query, name);
    int found = query_step(&query, error);
    return found > 0 ? take_entry(&query, entry, error) : found;
}

int entry_save(State *state, const char *kind, const Entry *entry, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", error) < 0) {
        return -1;
    }
    AUTO_FREE char *body = json_dumps(entry->body, JSON_COMPACT);
    query_bind_text(&query, kind);
    query_bind_text(&query, entry->name);
    query_bind_text(&query, entry->owner ? entry->owner : "");
    query_bind_number(&query, entry->created);
    query_bind_number(&query, entry->due);
    query_bind_borrowed(&query, body);
    return query_step(&query, error);
}

int entry_delete(State *state, const char *kind, const char *name, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "DELETE FROM entries WHERE kind = ? AND name = ?", error) <
        0) {
        return -1;
    }
    query_bind_text(&query, kind);
    query_bind_text(&query, name);
    return query_step(&query, error);
}

void entries_done(Entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        entry_done(&entries->items[i]);
    }
    free(entries->items);
    *entries = (Entries){0};
}

/*
 * The first two parameters are the kind and the owner. Left to choose, SQLite would go by the
 * primary key, through every owner's entries of that kind.
 */
static int prepare_for_owner(Query *query, State *state, const char *columns, const char *owner,
                             const char *rest, Error *error)
{
    const char *search = owner ? "INDEXED BY entries_by_owner WHERE kind = ? AND owner = ?"
                               : "WHERE kind = ? AND ? IS NULL";
    AUTO_FREE char *sql = text_format("SELECT %s FROM entries %s%s", columns, search, rest);
    return query_prepare(query, state, sql, error);
}

static int take_entries(Query *query, Entries *entries, Error *error)
{
    int found = 0;
    while (found >= 0 && (found = query_step(query, error)) > 0) {
        APPEND(entries->items, entries->count, (Entry){0});
        found = take_entry(query, &entries->items[entries->count - 1], error);
    }
    return found;
}

static int list_where(State *state, const char *kind, const char *owner, const char *rest,
                      Entries *entries, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (prepare_for_owner(&query, state, COLUMNS, owner, rest, error) < 0) {
        return -1;
    }
    query_bind_text(&query, kind);
    query_bind_text(&query, owner);
    return take_entries(&query, entries, error);
}

int entries_list(State *state, const char *kind, const char *owner, Entries *entries, Error *error)
{
    return list_where(state, kind, owner, OLDEST_FIRST, entries, error);
}

int entries_list_lasting(State *state, const char *kind, const char *owner, Entries *entries,
                         Error *error)
{
    return list_where(state, kind, owner, " AND due = 0" OLDEST_FIRST, entries, error);
}

static int take_first(Query *query, EntryTest *test, const void *context, Entry *entry,
                      Error *error)
{
    int found = 0;
    while ((found = query_step(query, error)) > 0) {
        found = take_entry(query, entry, error);
        if (found < 0 || test(entry, context)) {
            return found;
        }
    }
    return found;
}

int entries_search(State *state, const char *kind, EntryTest *test, const void *context,
                   Entry *entry, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, SELECT_ENTRIES, error) < 0) {
        return -1;
    }
    query_bind_text(&query, kind);
    return take_first(&query, test, context, entry, error);
}

int entries_search_soonest(State *state, const EntrySearch *search, Entry *entry, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (prepare_for_owner(&query, state, COLUMNS, search->owner, " ORDER BY due", error) < 0) {
        return -1;
    }
    query_bind_text(&query, search->kind);
    query_bind_text(&query, search->owner);
    return take_first(&query, search->test, search->context, entry, error);
}

int entries_list_due(State *state, const char *kind, const char *owner, Entries *entries,
                     Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *rest = " AND due BETWEEN 1 AND ?" OLDEST_FIRST;
    if (prepare_for_owner(&query, state, COLUMNS, owner, rest, error) < 0) {
        return -1;
    }
    query_bind_text(&query, kind);
    query_bind_text(&query, owner);
    query_bind_number(&query, clock_wall());
    return take_entries(&query, entries, error);
}

int entries_count(State *state, const char *kind, const char *owner, Nanoseconds *soonest,
                  Error *error)
{
    AUTO_QUERY Query query = {0};
    if (prepare_for_owner(&query, state, "count(*), min(nullif(due, 0))", owner, "", error) < 0) {
        return -1;
    }
    query_bind_text(&query, kind);
    query_bind_text(&query, owner);
    if (query_step(&query, error) < 0) {
        return -1;
    }
    int count = (int)query_take_number(&query);
    if (soonest) {
        *soonest = query_take_number(&query);
    }
    return count;
}
