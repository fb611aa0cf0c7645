/* The inventory of a foreign layer (layers/store.h): a header, and nodes as in docs/portable.md. */
#pragma once

#include "db/state.h"
#include "portable/inventory.h"

int foreign_write(const State *state, const char *layer, const Buffer *nodes, Error *error);

/* Of its file; 0 if that cannot be told. */
uint64_t foreign_size(const State *state, const char *layer);

int foreign_read(const State *state, const char *layer, Inventory *inventory, Error *error);

/* Fills an empty buffer with the bytes that foreign_write was given. They are not checked. */
int foreign_read_nodes(const State *state, const char *layer, Buffer *nodes, Error *error);
