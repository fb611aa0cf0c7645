#include "portable/inventory.h"

#include <limits.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "layers/store.h"

void node_done(Node *node)
{
    free(node->path);
    buffer_done(&node->attributes);
    free(node->target);
    pieces_done(&node->pieces);
}

bool node_is_directory(const Node *node)
{
    return node->kind == NODE_DIRECTORY || node->kind == NODE_OPAQUE_DIRECTORY;
}

bool node_has_status(const Node *node)
{
    return node->kind != NODE_DELETION && node->kind != NODE_HARD_LINK;
}

static bool has_target(const Node *node)
{
    return node->kind == NODE_SYMBOLIC_LINK || node->kind == NODE_HARD_LINK;
}

void node_encode(const Node *node, Buffer *bytes)
{
    buffer_add_terminated(bytes, node->path);
    buffer_add_char(bytes, (char)node->kind);
    if (node_has_status(node)) {
        buffer_add_u32(bytes, node->mode);
        buffer_add_u32(bytes, node->owner);
        buffer_add_u32(bytes, node->group);
        buffer_add_u64(bytes, (uint64_t)node->modified.tv_sec);
        buffer_add_u32(bytes, (uint32_t)node->modified.tv_nsec);
        buffer_add_field(bytes, node->attributes.data, node->attributes.size);
    }
    if (has_target(node)) {
        buffer_add_terminated(bytes, node->target);
    }
    if (node->kind == NODE_FILE) {
        buffer_add_pieces(bytes, &node->pieces);
    }
}

bool path_is_portable(const char *path)
{
    const char *name = path;
    for (int depth = 0; *path && depth <= TREE_DEEPEST; depth++) {
        size_t length = strcspn(name, "/");
        if (length > NAME_MAX || (length <= 2 && strspn(name, ".") == length)) {
            return false;
        }
        if (!name[length]) {
            return true;
        }
        name += length + 1;
    }
    return !*path;
}

void inventory_done(Inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++) {
        node_done(&inventory->nodes[i]);
    }
    free(inventory->nodes);
    *inventory = (Inventory){0};
}

Node node_decode(Reader *reader)
{
    Node node = {.path = reader_copy_text(reader)};
    node.kind = (NodeKind)reader_number(reader, 1);
    if (node_has_status(&node)) {
        node.mode = reader_u32(reader);
        node.owner = reader_u32(reader);
        node.group = reader_u32(reader);
        node.modified.tv_sec = (time_t)reader_u64(reader);
        node.modified.tv_nsec = reader_u32(reader);
        Reader attributes = reader_field(reader);
        if (attributes.left > 0) {
            /* No larger than it needs to be, since there may be a million of them. */
            size_t capacity = attributes.left + 1;
            node.attributes = (Buffer){.data = allocate(capacity), .capacity = capacity};
            buffer_add(&node.attributes, attributes.next, attributes.left);
        }
    }
    if (has_target(&node)) {
        node.target = reader_copy_text(reader);
    }
    if (node.kind == NODE_FILE) {
        node.pieces = reader_pieces(reader);
    }
    return node;
}

static int check_attributes(const Node *node, Error *error)
{
    Reader reader = reader_over(node->attributes.data, node->attributes.size);
    while (reader.left > 0) {
        const char *name = reader_text(&reader);
        Reader value = reader_field(&reader);
        if (reader.failed || strlen(name) > XATTR_NAME_MAX || value.left > XATTR_SIZE_MAX) {
            return fail(error, "its attributes are malformed");
        }
        if (!attribute_is_portable(name)) {
            return fail(error, "no snapshot may have the attribute %s", name);
        }
    }
    return 0;
}

static int check_status(const Node *node, Error *error)
{
    if (node->kind == 0 || !strchr("doflhpsw", (int)node->kind)) {
        return fail(error, "no snapshot may have a file of its kind");
    }
    if (node->mode & ~(mode_t)ALLPERMS || node->owner == (uid_t)-1 || node->group == (gid_t)-1 ||
        node->modified.tv_nsec < 0 || node->modified.tv_nsec >= SECOND) {
        return fail(error, "its mode, owner or time is out of range");
    }
    return check_attributes(node, error);
}

static int compare_with_node(const void *path, const void *node)
{
    return path_compare(path, ((const Node *)node)->path);
}

const Node *inventory_find(const Inventory *inventory, const char *path)
{
    return bsearch(path, inventory->nodes, inventory->count, sizeof(Node), compare_with_node);
}

static int check_place(const Inventory *earlier, const Node *node, Error *error)
{
    if (earlier->count == 0) {
        bool is_top = !*node->path && node->kind == NODE_DIRECTORY;
        return is_top ? 0 : fail(error, "the top directory must come first");
    }
    if (!path_is_portable(node->path)) {
        return fail(error, "its name leads outside, or is too long or too deep");
    }
    if (path_compare(earlier->nodes[earlier->count - 1].path, node->path) >= 0) {
        return fail(error, "it is out of order, or named twice");
    }

    AUTO_FREE char *above = path_parent(node->path);
    const Node *parent = inventory_find(earlier, above);
    return parent && node_is_directory(parent) ? 0 : fail(error, "it lies in no directory");
}

static int check_target(const Inventory *earlier, const Node *node, Error *error)
{
    if (node->kind == NODE_SYMBOLIC_LINK && (!*node->target || strlen(node->target) >= PATH_MAX)) {
        return fail(error, "its target is empty or too long");
    }
    if (node->kind == NODE_HARD_LINK) {
        const Node *first = inventory_find(earlier, node->target);
        if (!first || node_is_directory(first) || !node_has_status(first)) {
            return fail(error, "it is a hard link to no file of the snapshot");
        }
    }
    return 0;
}

int inventory_decode(Inventory *inventory, const Buffer *bytes, Error *error)
{
    return inventory_decode_some(inventory, bytes, MOST_NODES, error);
}

int inventory_decode_some(Inventory *inventory, const Buffer *bytes, size_t most, Error *error)
{
    Reader reader = reader_over(bytes->data, bytes->size);
    do {
        if (inventory->count == most) {
            return fail(error, "a tree has more than %zu files", most);
        }
        Inventory earlier = {.count = inventory->count};
        APPEND(inventory->nodes, inventory->count, node_decode(&reader));
        earlier.nodes = inventory->nodes;

        const Node *node = &inventory->nodes[earlier.count];
        if (reader.failed) {
            return fail(error, "a list of files is malformed");
        }
        if (check_status(node, error) < 0 || check_place(&earlier, node, error) < 0 ||
            check_target(&earlier, node, error) < 0) {
            return fail_within(error, "'%.300s'", node->path);
        }
    } while (reader.left > 0);
    return 0;
}
