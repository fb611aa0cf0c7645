/*
 * The server's records: tenants, keys, leases, templates and the like. Each is a JSON object under
 * a kind and a name. The fields of a body are a stored format: add to them, and change none.
 */
#pragma once

#include "base/json.h"
#include "db/database.h"

typedef struct {
    char *name;
    char *owner;         /* what it is listed and counted under; NULL is stored as "" */
    Nanoseconds created; /* wall times */
    Nanoseconds due;     /* when it expires; 0 for never */
    json_t *body;
} Entry;

/* A new one, made now. It takes over `body`. */
Entry entry_make(const char *name, const char *owner, json_t *body);
void entry_done(Entry *entry);
#define AUTO_ENTRY CLEANUP(entry_done)

/* A field of its body: NULL, 0 or false if there is none. */
const char *entry_text(const Entry *entry, const char *field);
int64_t entry_number(const Entry *entry, const char *field);
bool entry_flag(const Entry *entry, const char *field);

/* Returns 1, or 0 if there is none. It replaces what `entry` held, into which `name` may point. */
int entry_load(State *state, const char *kind, const char *name, Entry *entry, Error *error);

/* Adds it, or replaces the one of its name. */
int entry_save(State *state, const char *kind, const Entry *entry, Error *error);
int entry_delete(State *state, const char *kind, const char *name, Error *error);

typedef struct {
    Entry *items;
    size_t count;
} Entries;

void entries_done(Entries *entries);
#define AUTO_ENTRIES CLEANUP(entries_done)

/* Oldest first. An `owner` of NULL stands for any. */
int entries_list(State *state, const char *kind, const char *owner, Entries *entries, Error *error);

/* Those that are never due. */
int entries_list_lasting(State *state, const char *kind, const char *owner, Entries *entries,
                         Error *error);

/* Those that have expired. */
int entries_list_due(State *state, const char *kind, const char *owner, Entries *entries,
                     Error *error);

/* Returns how many there are. `soonest` may be NULL; it gets the first time that is due, or 0. */
int entries_count(State *state, const char *kind, const char *owner, Nanoseconds *soonest,
                  Error *error);

typedef bool EntryTest(const Entry *entry, const void *context);

/* Returns 1 with one that passes, or 0. It holds only one in memory at a time. */
int entries_search(State *state, const char *kind, EntryTest *test, const void *context,
                   Entry *entry, Error *error);

typedef struct {
    const char *kind;
    const char *owner;
    EntryTest *test;
    const void *context;
} EntrySearch;

/* As entries_search, among one owner's and in the order in which they fall due. */
int entries_search_soonest(State *state, const EntrySearch *search, Entry *entry, Error *error);
