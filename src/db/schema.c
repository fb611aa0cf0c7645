#include "db/schema.h"

/* The columns are described with the structures in the other headers of this folder. */
const char *const SCHEMA_MIGRATIONS[SCHEMA_VERSION] = {
    "CREATE TABLE audit ("
    " seq INTEGER PRIMARY KEY, time TEXT NOT NULL, caller TEXT NOT NULL,"
    " user TEXT, agent TEXT, task TEXT, sandbox TEXT,"
    " action TEXT NOT NULL, target TEXT, decision TEXT NOT NULL, rule TEXT,"
    " detail TEXT NOT NULL, hash TEXT NOT NULL);"

    "CREATE TABLE trust (path TEXT PRIMARY KEY, digest TEXT NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE stages ("
    " id TEXT PRIMARY KEY, phase INTEGER NOT NULL, started INTEGER NOT NULL,"
    " command TEXT NOT NULL, user TEXT, agent TEXT, task TEXT,"
    " roots BLOB NOT NULL, hidden BLOB NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE changes ("
    " stage TEXT NOT NULL, position INTEGER NOT NULL, root INTEGER NOT NULL, path TEXT NOT NULL,"
    " new_mode INTEGER NOT NULL, old_mode INTEGER NOT NULL, old_inode INTEGER NOT NULL,"
    " old_size INTEGER NOT NULL, old_modified INTEGER NOT NULL, old_changed INTEGER NOT NULL,"
    " overtaken INTEGER NOT NULL, index_digest TEXT,"
    " PRIMARY KEY (stage, position)) WITHOUT ROWID;",

    "CREATE TABLE secrets ("
    " name TEXT PRIMARY KEY, sealed BLOB, stored INTEGER, revoked INTEGER,"
    " generation INTEGER NOT NULL) WITHOUT ROWID;",

    "ALTER TABLE stages ADD aftermath TEXT;"
    "ALTER TABLE stages ADD guarded BLOB;"
    "ALTER TABLE changes ADD is_set_id INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE changes ADD course INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE changes ADD stamp INTEGER NOT NULL DEFAULT 0;"

    "CREATE TABLE artifacts ("
    " id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, version INTEGER NOT NULL,"
    " sha256 TEXT NOT NULL, size INTEGER NOT NULL, type TEXT NOT NULL, mode INTEGER NOT NULL,"
    " sandbox TEXT NOT NULL, caller TEXT NOT NULL, user TEXT, agent TEXT, task TEXT,"
    " command TEXT NOT NULL, time INTEGER NOT NULL, expires INTEGER NOT NULL,"
    " findings TEXT NOT NULL, decision TEXT NOT NULL, destination TEXT,"
    " is_stored INTEGER NOT NULL, removed INTEGER, UNIQUE (name, version));"
    "CREATE INDEX artifacts_by_content ON artifacts (sha256);",

    "CREATE TABLE branches ("
    " id TEXT PRIMARY KEY, kind INTEGER NOT NULL, name TEXT NOT NULL, origin TEXT,"
    " created INTEGER NOT NULL, used INTEGER NOT NULL, retention INTEGER NOT NULL,"
    " user TEXT, agent TEXT, task TEXT, directory TEXT, policy_file TEXT, policy_text TEXT,"
    " code_digest TEXT, flags BLOB, image TEXT, image_environment BLOB, started INTEGER NOT NULL,"
    " roots BLOB, hidden BLOB, guarded BLOB, aftermath TEXT, traces BLOB,"
    " is_started INTEGER NOT NULL, ending TEXT, has_applied INTEGER NOT NULL,"
    " is_set_up INTEGER NOT NULL DEFAULT 0, UNIQUE (kind, name));"

    "CREATE TABLE stacks ("
    " branch TEXT, part INTEGER, position INTEGER, layer TEXT NOT NULL, is_open INTEGER NOT NULL,"
    " PRIMARY KEY (branch, part, position)) WITHOUT ROWID;"
    "CREATE INDEX stacks_by_layer ON stacks (layer);"

    "CREATE TABLE baselines ("
    " branch TEXT, root INTEGER, path TEXT, fingerprint TEXT NOT NULL,"
    " is_applied INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (branch, root, path)) WITHOUT ROWID;"

    "CREATE TABLE images ("
    " name TEXT PRIMARY KEY, layer TEXT NOT NULL, digest TEXT, source TEXT NOT NULL,"
    " environment BLOB, size INTEGER NOT NULL, created INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE volumes ("
    " name TEXT PRIMARY KEY, id TEXT NOT NULL, created INTEGER NOT NULL, used INTEGER NOT NULL,"
    " retention INTEGER NOT NULL) WITHOUT ROWID;",

    "CREATE TABLE questions ("
    " id TEXT PRIMARY KEY, digest TEXT NOT NULL, sandbox TEXT, caller TEXT NOT NULL,"
    " user TEXT, agent TEXT, task TEXT, tool TEXT NOT NULL, target TEXT NOT NULL, rule TEXT,"
    " particulars TEXT, asked INTEGER NOT NULL, deadline INTEGER NOT NULL, joined INTEGER NOT NULL,"
    " shown INTEGER NOT NULL, answer INTEGER NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE quarantines ("
    " sandbox TEXT PRIMARY KEY, since INTEGER NOT NULL, reason TEXT) WITHOUT ROWID;",

    "CREATE TABLE entries ("
    " kind TEXT, name TEXT, owner TEXT NOT NULL, created INTEGER NOT NULL, due INTEGER NOT NULL,"
    " body TEXT NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID;"
    "CREATE INDEX entries_by_owner ON entries (kind, owner, due);",

    /* The first also holds all that artifacts_measure reads. */
    "CREATE INDEX artifacts_by_expiry ON artifacts (expires, is_stored, size, removed)"
    " WHERE removed IS NULL;"
    "CREATE INDEX audit_prunings ON audit (seq) WHERE action = 'audit.prune';",
};
