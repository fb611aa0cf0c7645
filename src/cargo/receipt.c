#include "cargo/receipt.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/owners.h"
#include "branch/foreign.h"
#include "cargo/chunk_map.h"
#include "layers/store.h"
#include "portable/deep_path.h"
#include "portable/manifest.h"
#include "portable/planter.h"

#define SPARE_ROOM (16 * MIB)

/* What a block and a name are taken to cost, whatever the file system. */
enum { BLOCK_COST = 4096, NAME_COST = 256 };

typedef struct {
    const Receipt *receipt;
    Chute *chute;
    const char *layer;
    Sapling sapling;
    bool is_same;

    Buffer earlier; /* its nodes, which are never all decoded */
    int earlier_tree;
    int *twins;
    ChunkMap chunks;
} Taking;

static void taking_done(Taking *taking)
{
    inventory_done(&taking->sapling.inventory);
    buffer_done(&taking->earlier);
    close_fd(&taking->sapling.top);
    close_fd(&taking->earlier_tree);
    free(taking->twins);
    chunk_map_done(&taking->chunks);
}

uint64_t receipt_room_for(uint64_t disk_limit)
{
    uint64_t limit = MIN(disk_limit, UINT64_MAX / 2);
    return limit + limit / 4 + SPARE_ROOM;
}

static int fail_too_large(const Receipt *receipt, Error *error)
{
    AUTO_FREE char *room = format_size(receipt->room);
    return fail(error, "they take more than the %s that the sandbox's disk limit allows", room);
}

static int read_nodes(const Taking *taking, Buffer *nodes, Error *error)
{
    const Receipt *receipt = taking->receipt;
    if (chute_read(taking->chute, sizeof(uint64_t), nodes, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(nodes->data, nodes->size);
    uint64_t size = reader_u64(&reader);
    uint64_t most = receipt->room ? MIN(receipt->room, LARGEST_LIST_FROM_WORKER) : LARGEST_SECTIONS;
    if (size > most) {
        AUTO_FREE char *limit = format_size(most);
        return fail(error, "the list of files is too long: it may take %s; remove some", limit);
    }
    uint64_t earlier = receipt->earlier ? foreign_size(receipt->state, receipt->earlier) : 0;
    if (receipt->await_memory && size + earlier > LONG_LIST &&
        receipt->await_memory(taking->chute->context, error) < 0) {
        return -1;
    }
    return chute_read(taking->chute, size, nodes, error);
}

/* The list counts twice, since links' targets are in it and on the disk. */
static int check_nodes(Taking *taking, const Buffer *nodes, Error *error)
{
    const Receipt *receipt = taking->receipt;
    Inventory *inventory = &taking->sapling.inventory;
    size_t most =
        receipt->room ? MIN(receipt->room / NAME_COST, MOST_FILES_FROM_WORKER) : MOST_NODES;
    if (inventory_decode_some(inventory, nodes, most, error) < 0) {
        return -1;
    }
    uint64_t cost = planter_count_blocks(inventory, BLOCK_COST) * BLOCK_COST + 2 * nodes->size;
    if (receipt->room && cost > receipt->room) {
        return fail_too_large(receipt, error);
    }
    return planter_check_room(&taking->sapling, 1, receipt->state->directory, error);
}

static int compare_with_earlier(Taking *taking, const Buffer *nodes, Error *error)
{
    const Receipt *receipt = taking->receipt;
    AUTO_BUFFER Buffer earlier = {0};
    taking->earlier_tree = layer_open(receipt->state, receipt->earlier, error);
    if (taking->earlier_tree < 0 ||
        foreign_read_nodes(receipt->state, receipt->earlier, &earlier, error) < 0) {
        return -1;
    }
    taking->is_same = earlier.size == nodes->size &&
                      memcmp(buffer_text(&earlier), buffer_text(nodes), nodes->size) == 0;
    return 0;
}

/* Of this list, the earlier one and the inventory, no more than two are ever in memory. */
static int take_list(Taking *taking, Error *error)
{
    const Receipt *receipt = taking->receipt;
    AUTO_BUFFER Buffer nodes = {0};
    if (read_nodes(taking, &nodes, error) < 0 ||
        (receipt->earlier && compare_with_earlier(taking, &nodes, error) < 0) ||
        check_nodes(taking, &nodes, error) < 0) {
        return -1;
    }
    bool is_kept = receipt->is_foreign && !taking->is_same;
    return is_kept ? foreign_write(receipt->state, taking->layer, &nodes, error) : 0;
}

static bool are_twins(const Node *node, const Node *other)
{
    return node->kind == NODE_FILE && other->kind == NODE_FILE && node->mode == other->mode &&
           node->modified.tv_sec == other->modified.tv_sec &&
           node->modified.tv_nsec == other->modified.tv_nsec &&
           pieces_equal(&node->pieces, &other->pieces);
}

static int consult_earlier(Taking *taking, Error *error)
{
    const Receipt *receipt = taking->receipt;
    const Inventory *inventory = &taking->sapling.inventory;
    if (foreign_read_nodes(receipt->state, receipt->earlier, &taking->earlier, error) < 0) {
        return -1;
    }
    taking->twins = allocate(inventory->count * sizeof *taking->twins);
    taking->sapling.twins = taking->twins;
    for (size_t i = 0; i < inventory->count; i++) {
        taking->twins[i] = -1;
    }

    for (Reader reader = reader_over(taking->earlier.data, taking->earlier.size);
         reader.left > 0;) {
        /* A node begins with its path. The map needs that one, which outlasts the decoded copy. */
        const char *path = (const char *)reader.next;
        CLEANUP(node_done) Node old = node_decode(&reader);
        if (reader.failed || !path_is_portable(path)) {
            return fail(error, "the inventory of the layer %s is damaged", receipt->earlier);
        }
        chunk_map_offer(&taking->chunks, path, &old.pieces);
        const Node *node = inventory_find(inventory, path);
        if (node && are_twins(node, &old)) {
            taking->twins[node - inventory->nodes] = taking->earlier_tree;
        }
    }
    return 0;
}

/* Nothing can be left out of what comes through a file. */
static bool is_sent(const Taking *taking, const Piece *piece)
{
    if (!taking->chute->channel) {
        return true;
    }
    const ChunkPlace *place = chunk_map_find(&taking->chunks, piece);
    return place->piece == piece && !place->is_earlier;
}

static int receive_chunk(const Taking *taking, const Piece *piece, Buffer *chunk, Error *error)
{
    if (chute_read(taking->chute, piece->size, chunk, error) < 0) {
        return -1;
    }
    Hash actual = hash_of(chunk->data, chunk->size);
    return hash_equals(&actual, &piece->hash) ? 0 : fail(error, "the hash of a chunk is wrong");
}

static int recall_chunk(const Taking *taking, const Piece *piece, Buffer *chunk, Error *error)
{
    const ChunkPlace *source = chunk_map_find(&taking->chunks, piece);
    int tree = source->is_earlier ? taking->earlier_tree : taking->sapling.top;
    AUTO_CLOSE int file = open_deep(tree, source->path, O_RDONLY);
    buffer_truncate(chunk, 0);
    char *room = buffer_reserve(chunk, piece->size);
    if (file < 0 || pread(file, room, piece->size, (off_t)source->offset) != (ssize_t)piece->size) {
        return fail(error, "cannot read a chunk that it shares with '%.300s'", source->path);
    }
    buffer_commit(chunk, piece->size);
    return 0;
}

static int fill_file(const Taking *taking, const Node *node, Error *error)
{
    AUTO_CLOSE int file = open_deep(taking->sapling.top, node->path, O_WRONLY);
    AUTO_BUFFER Buffer chunk = {0};
    uint64_t offset = 0;
    for (size_t i = 0; i < node->pieces.count; offset += node->pieces.items[i++].size) {
        const Piece *piece = &node->pieces.items[i];
        if (piece_is_hole(piece)) {
            continue;
        }
        int result = is_sent(taking, piece) ? receive_chunk(taking, piece, &chunk, error)
                                            : recall_chunk(taking, piece, &chunk, error);
        if (result < 0) {
            return -1;
        }
        if (file < 0 || lseek(file, (off_t)offset, SEEK_SET) < 0 ||
            write_all(file, chunk.data, chunk.size) < 0) {
            return fail_errno(error, "cannot write it");
        }
    }
    return 0;
}

/* A twin is another layer's file too, and must never be written. */
static int fill_files(const Taking *taking, Error *error)
{
    const Inventory *inventory = &taking->sapling.inventory;
    for (size_t i = 0; i < inventory->count; i++) {
        const Node *node = &inventory->nodes[i];
        bool is_twin = taking->twins && taking->twins[i] >= 0;
        if (!is_twin && node->pieces.count > 0 && fill_file(taking, node, error) < 0) {
            return fail_within(error, "'%.300s'", node->path);
        }
    }
    return 0;
}

static int ask_for_chunks(Taking *taking, Error *error)
{
    const Inventory *inventory = &taking->sapling.inventory;
    taking->chunks = chunk_map_make(inventory);
    if (taking->receipt->earlier && consult_earlier(taking, error) < 0) {
        return -1;
    }

    AUTO_BUFFER Buffer wants = {0};
    for (const Node *node = inventory->nodes; node < inventory->nodes + inventory->count; node++) {
        for (size_t i = 0; i < node->pieces.count; i++) {
            if (!piece_is_hole(&node->pieces.items[i])) {
                buffer_add_char(&wants, is_sent(taking, &node->pieces.items[i]) ? 1 : 0);
            }
        }
    }
    return chute_write(taking->chute, wants.data, wants.size, error) < 0
               ? -1
               : chute_flush(taking->chute, error);
}

static int take_tree(void *context, Error *error)
{
    Taking *taking = context;
    if (take_list(taking, error) < 0 ||
        (taking->chute->channel && ask_for_chunks(taking, error) < 0)) {
        return -1;
    }
    if (taking->is_same) {
        return 0;
    }
    if (planter_make(&taking->sapling, error) < 0 || fill_files(taking, error) < 0) {
        return -1;
    }
    return planter_finish(&taking->sapling, &(UnpackLosses){0}, error);
}

static Planting choose_planting(const Receipt *receipt)
{
    if (receipt->is_foreign) {
        return PLANT_TAME;
    }
    return receipt->part == PART_SYSTEM ? PLANT_EXACT : PLANT_AS_OWN;
}

int receipt_take(const Receipt *receipt, Chute *chute, SandboxId *layer, Error *error)
{
    if (sodium_init() < 0) {
        return fail(error, "cannot start libsodium");
    }
    CLEANUP(taking_done) Taking taking = {receipt, chute, layer->text, .earlier_tree = -1};
    Sapling *sapling = &taking.sapling;
    sapling->planting = choose_planting(receipt);
    sapling->top = layer_create(receipt->state, layer, error);

    int result = sapling->top < 0 ? -1 : 0;
    if (result == 0) {
        result = sapling->planting == PLANT_EXACT ? owners_run(take_tree, &taking, error)
                                                  : take_tree(&taking, error);
    }
    if (result == 0 && !taking.is_same) {
        result = layer_flush(sapling->top, error) < 0 ? -1 : 1;
    }
    if (result <= 0) {
        layer_abandon(receipt->state, layer);
    }
    return result;
}
