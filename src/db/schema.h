/* The database's format. Its version is stored in SQLite's user_version. */
#pragma once

enum { SCHEMA_VERSION = 7 };

/* Entry N turns version N into N + 1. A released entry is never edited: add another. */
extern const char *const SCHEMA_MIGRATIONS[SCHEMA_VERSION];
