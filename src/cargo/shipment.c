#include "cargo/shipment.h"

#include <sodium.h>

#include "base/memory.h"
#include "base/owners.h"
#include "base/process.h"
#include "branch/foreign.h"
#include "layers/store.h"
#include "portable/packer.h"

typedef struct {
    const Shipment *shipment;
    Chute *chute;
} Sending;

static void take_status(Node *node, const Node *noted)
{
    node->kind = node_is_directory(node) ? node->kind : noted->kind;
    node->mode = noted->mode;
    node->owner = noted->owner;
    node->group = noted->group;
    node->modified = noted->modified;
    buffer_done(&node->attributes);
    buffer_add(&node->attributes, buffer_text(&noted->attributes), noted->attributes.size);
    for (size_t i = 0; i < noted->pieces.count; i++) {
        pieces_add(&node->pieces, noted->pieces.items[i]);
    }
}

static int heed_inventory(Cargo *cargo, const Shipment *shipment, size_t position, Error *error)
{
    const char *layer = shipment->layers.items[position];
    CLEANUP(inventory_done) Inventory inventory = {0};
    if (foreign_read(shipment->state, layer, &inventory, error) < 0) {
        return -1;
    }
    for (Item *item = cargo->items; item < cargo->items + cargo->count; item++) {
        if (item->layer != position) {
            continue;
        }
        const Node *noted = inventory_find(&inventory, item->node.path);
        if (!noted) {
            return fail(error, "the layer %s has a file that its inventory lacks", layer);
        }
        bool is_link = noted->kind == NODE_HARD_LINK;
        take_status(&item->node, is_link ? inventory_find(&inventory, noted->target) : noted);
        item->is_cut = true;
    }
    return 0;
}

static int gather(Cargo *cargo, const Shipment *shipment, size_t tree, Error *error)
{
    if (cargo_gather_tree(cargo, shipment->state, &(Stack){shipment->layers, false}, tree, error) <
        0) {
        return -1;
    }

    /* Outside a user namespace, the caller's own files show an ID that is 0 everywhere else. */
    for (size_t i = 0; (geteuid() != 0 || tree == PART_HOME) && i < cargo->count; i++) {
        cargo->items[i].node.owner = 0;
        cargo->items[i].node.group = 0;
    }
    for (size_t i = 0; i < shipment->layers.count; i++) {
        if (layer_is_foreign(shipment->state, shipment->layers.items[i]) &&
            heed_inventory(cargo, shipment, i, error) < 0) {
            return -1;
        }
    }
    cargo_join_links(cargo);
    AUTO_PACKER Packer *packer = packer_open(NULL, NULL, process_count_cores());
    return packer_add_files(packer, cargo, NULL, error);
}

static int send_inventory(const Cargo *cargo, size_t tree, Chute *chute, Error *error)
{
    AUTO_BUFFER Buffer nodes = {0};
    AUTO_BUFFER Buffer size = {0};
    cargo_encode_tree(cargo, tree, &nodes);
    buffer_add_u64(&size, nodes.size);
    if (nodes.size > LARGEST_SECTIONS) {
        return fail(error, "the list of files is too long");
    }
    if (chute_write(chute, size.data, size.size, error) < 0 ||
        chute_write(chute, nodes.data, nodes.size, error) < 0) {
        return -1;
    }
    return chute_flush(chute, error);
}

static size_t count_chunks(const Cargo *cargo)
{
    size_t count = 0;
    for (const Item *item = cargo->items; item < cargo->items + cargo->count; item++) {
        for (size_t i = 0; !item->first_name && i < item->node.pieces.count; i++) {
            count += !piece_is_hole(&item->node.pieces.items[i]);
        }
    }
    return count;
}

/* `wants` is NULL for every chunk. */
static int send_file(const Cargo *cargo, const Item *item, Reader *wants, Chute *chute,
                     Error *error)
{
    AUTO_CLOSE int file = -1;
    AUTO_BUFFER Buffer chunk = {0};
    const Pieces *pieces = &item->node.pieces;
    uint64_t offset = 0;
    for (size_t i = 0; i < pieces->count; offset += pieces->items[i++].size) {
        const Piece *piece = &pieces->items[i];
        if (piece_is_hole(piece) || (wants && reader_number(wants, 1) == 0)) {
            continue;
        }
        file = file < 0 ? cargo_open_file(cargo, item, error) : file;
        if (file < 0) {
            return -1;
        }
        errno = ENODATA;
        char *room = buffer_reserve(&chunk, piece->size);
        if (pread(file, room, piece->size, (off_t)offset) != (ssize_t)piece->size) {
            return fail_errno(error, "cannot read %.300s", item->node.path);
        }
        if (chute_write(chute, room, piece->size, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int send_tree(void *context, Error *error)
{
    const Sending *sending = context;
    const Shipment *shipment = sending->shipment;
    Chute *chute = sending->chute;
    size_t tree = shipment->is_on_image ? SECTION_IMAGE : shipment->part;
    CLEANUP(cargo_done) Cargo cargo = {0};
    AUTO_BUFFER Buffer answer = {0};
    if (gather(&cargo, shipment, tree, error) < 0 ||
        send_inventory(&cargo, tree, chute, error) < 0 ||
        (chute->channel && chute_read(chute, count_chunks(&cargo), &answer, error) < 0)) {
        return -1;
    }

    Reader wants = reader_over(answer.data, answer.size);
    for (const Item *item = cargo.items; item < cargo.items + cargo.count; item++) {
        if (!item->first_name &&
            send_file(&cargo, item, chute->channel ? &wants : NULL, chute, error) < 0) {
            return -1;
        }
    }
    return chute_flush(chute, error);
}

int shipment_send(const Shipment *shipment, Chute *chute, Error *error)
{
    bool has_owners = false;
    for (size_t i = 0; shipment->part == PART_SYSTEM && i < shipment->layers.count; i++) {
        has_owners |= !layer_is_foreign(shipment->state, shipment->layers.items[i]);
    }
    if (sodium_init() < 0) {
        return fail(error, "cannot start libsodium");
    }

    /* A child would send again what is still waiting here. */
    if (chute_flush(chute, error) < 0) {
        return -1;
    }
    Sending sending = {shipment, chute};
    return has_owners ? owners_run(send_tree, &sending, error) : send_tree(&sending, error);
}
