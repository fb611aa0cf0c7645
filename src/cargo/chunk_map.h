/* For each chunk of a tree that arrives, the one place from which its other uses are copied. */
#pragma once

#include "portable/inventory.h"

typedef struct {
    const Piece *piece; /* its first use in the tree, which is sent unless `is_earlier` */
    const char *path;
    uint64_t offset;
    uint32_t position; /* of that use, among all in the order in which they are written */
    bool is_earlier;   /* the path is in the layer that this one replaces */
} ChunkPlace;

/* Zeroed is empty. */
typedef struct {
    ChunkPlace *places;
    size_t count;
} ChunkMap;

/* It points into the inventory. */
ChunkMap chunk_map_make(const Inventory *inventory);
void chunk_map_done(ChunkMap *map);

/* NULL for a hole, and for a chunk that the tree lacks. */
ChunkPlace *chunk_map_find(const ChunkMap *map, const Piece *piece);

/* Notes the chunks that a file of the earlier layer has. `path` must last as long as the map. */
void chunk_map_offer(const ChunkMap *map, const char *path, const Pieces *pieces);
