/* A directory or a bucket that holds pushed snapshots. Whatever is read from one is hostile. */
#pragma once

#include "base/list.h"

typedef enum { SHELF_PACKS, SHELF_TABLES, SHELF_SNAPSHOTS, SHELF_COUNT } Shelf;

typedef struct Depot Depot;

/*
 * `place` is a path or s3://BUCKET[/PREFIX]. It makes nothing and connects nowhere, and a directory
 * that does not exist is an empty depot. Call it before owners_enter, which changes who asks.
 */
Depot *depot_new(const char *place, Error *error);
void depot_free(Depot **depot);

/* The URL, or the absolute path. */
const char *depot_place(const Depot *depot);

/* How many threads may read and write at once, each in a lane of its own. The rest uses lane 0. */
size_t depot_lanes(const Depot *depot);

typedef struct {
    Shelf shelf;
    const char *name;
    size_t lane;
} DepotKey;

/* For a person. The caller frees it. */
char *depot_describe(const Depot *depot, DepotKey key);

int depot_list(Depot *depot, Shelf shelf, List *names, Error *error);

/* Replaces what the buffer held. It fails with ENOENT if there is no such object. */
int depot_read(Depot *depot, DepotKey key, size_t limit, Buffer *contents, Error *error);

/* Comes before any write. It also clears away what killed pushes left long ago. */
int depot_prepare(Depot *depot, Error *error);

/* An object appears whole or not at all. depot_create fails with EEXIST if the name is taken. */
int depot_write(Depot *depot, DepotKey key, const Buffer *contents, Error *error);
int depot_create(Depot *depot, DepotKey key, const Buffer *contents, Error *error);

/* Makes all that was written so far outlast a power cut. */
int depot_flush(Depot *depot, Error *error);
