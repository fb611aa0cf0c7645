/* A tree as a list of nodes, and the bytes that stand for it: see docs/portable.md. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "portable/pieces.h"

enum { MOST_NODES = 4000000 };

/* These letters are stored. */
typedef enum {
    NODE_DIRECTORY = 'd',
    NODE_OPAQUE_DIRECTORY = 'o',
    NODE_FILE = 'f',
    NODE_SYMBOLIC_LINK = 'l',
    NODE_HARD_LINK = 'h',
    NODE_FIFO = 'p',
    NODE_SOCKET = 's',
    NODE_DELETION = 'w',
} NodeKind;

/* A deletion has only the first two, and a hard link only those and its target. */
typedef struct {
    char *path; /* "" for the top */
    NodeKind kind;
    mode_t mode; /* without the type */
    uid_t owner;
    gid_t group;
    struct timespec modified;
    Buffer attributes; /* for each, by name: the name with its NUL, and the value as a field */
    char *target;      /* a symbolic link's text; for a hard link, the path of an earlier node */
    Pieces pieces;
} Node;

void node_done(Node *node);

bool node_is_directory(const Node *node);
bool node_has_status(const Node *node);

/* Adds the node's bytes to those of the nodes that come before it by path_compare. */
void node_encode(const Node *node, Buffer *bytes);

/* Reads one node, whose bytes begin with its path. It checks only that they are all there. */
Node node_decode(Reader *reader);

/* Whether it is relative, and each of its parts a name other than "." and "..". "" passes. */
bool path_is_portable(const char *path);

/* Zeroed is empty. */
typedef struct {
    Node *nodes;
    size_t count;
} Inventory;

void inventory_done(Inventory *inventory);

/*
 * Takes any bytes. What it accepts starts with the top directory, has each path once, and has each
 * node in a directory that came before it: so making the nodes in order follows no link.
 */
int inventory_decode(Inventory *inventory, const Buffer *bytes, Error *error);

/* The same, with a limit below MOST_NODES. */
int inventory_decode_some(Inventory *inventory, const Buffer *bytes, size_t most, Error *error);

/* NULL if it has no such path. */
const Node *inventory_find(const Inventory *inventory, const char *path);
