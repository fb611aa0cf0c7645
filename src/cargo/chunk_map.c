#include "cargo/chunk_map.h"

#include <stdlib.h>

#include "base/memory.h"

/* One hash with two sizes is a lie, which shows when the chunk is sent. */
static int compare_chunks(const void *left_item, const void *right_item)
{
    const Piece *left = ((const ChunkPlace *)left_item)->piece;
    const Piece *right = ((const ChunkPlace *)right_item)->piece;
    int order = hash_compare(&left->hash, &right->hash);
    return order ? order : (left->size > right->size) - (left->size < right->size);
}

/* Not by path: a hostile list could make each of many comparisons read two very long ones. */
static int compare_uses(const void *left_item, const void *right_item)
{
    const ChunkPlace *left = left_item;
    const ChunkPlace *right = right_item;
    int order = compare_chunks(left, right);
    return order ? order : (left->position > right->position) - (left->position < right->position);
}

static void keep_first_uses(ChunkMap *map)
{
    qsort(map->places, map->count, sizeof *map->places, compare_uses);
    size_t kept = 1;
    for (size_t i = 1; i < map->count; i++) {
        if (compare_chunks(&map->places[kept - 1], &map->places[i]) != 0) {
            map->places[kept++] = map->places[i];
        }
    }
    map->count = kept;
}

ChunkMap chunk_map_make(const Inventory *inventory)
{
    ChunkMap map = {0};
    for (const Node *node = inventory->nodes; node < inventory->nodes + inventory->count; node++) {
        uint64_t offset = 0;
        for (size_t i = 0; i < node->pieces.count; offset += node->pieces.items[i++].size) {
            const Piece *piece = &node->pieces.items[i];
            if (!piece_is_hole(piece)) {
                ChunkPlace use = {piece, node->path, offset, .position = (uint32_t)map.count};
                APPEND(map.places, map.count, use);
            }
        }
    }
    if (map.count > 0) {
        keep_first_uses(&map);
    }
    return map;
}

void chunk_map_done(ChunkMap *map)
{
    free(map->places);
    *map = (ChunkMap){0};
}

ChunkPlace *chunk_map_find(const ChunkMap *map, const Piece *piece)
{
    ChunkPlace wanted = {.piece = piece};
    return map->count > 0 ? bsearch(&wanted, map->places, map->count, sizeof wanted, compare_chunks)
                          : NULL;
}

void chunk_map_offer(const ChunkMap *map, const char *path, const Pieces *pieces)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < pieces->count; offset += pieces->items[i++].size) {
        ChunkPlace *place = chunk_map_find(map, &pieces->items[i]);
        if (place) {
            *place = (ChunkPlace){place->piece, path, offset, .is_earlier = true};
        }
    }
}
