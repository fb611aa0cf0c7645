/* YAML text as a tree, with positions, within limits that keep a hostile file cheap to refuse. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

enum {
    DOCUMENT_LARGEST = 1024 * 1024,
    DOCUMENT_DEEPEST = 16,
    DOCUMENT_MOST_ALIASES = 100,  /* and as many anchors */
    DOCUMENT_MOST_NODES = 200000, /* counted with aliases expanded */
};

typedef enum { NODE_SCALAR, NODE_SEQUENCE, NODE_MAPPING } NodeKind;

typedef struct Node Node;

struct Node {
    NodeKind kind;
    size_t line; /* from 1 */
    size_t column;
    char *text;      /* of a scalar; holds no NUL */
    bool is_null;    /* a scalar that was left out, or an unquoted null or ~ */
    Node **children; /* of a mapping: key, value, key, value. Keys are scalars, and differ */
    size_t count;
    size_t weight; /* nodes in and below this one, with aliases expanded */
};

typedef struct {
    const Node *root; /* NULL if the text holds only comments */
    Node **nodes;
    size_t count;
} Document;

/* An error starts with "NAME:LINE:COLUMN: ". */
int document_parse(Document *document, const char *name, const char *text, size_t size,
                   Error *error);
void document_done(Document *document);
#define AUTO_DOCUMENT CLEANUP(document_done)
