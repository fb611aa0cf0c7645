/* The certificates to trust, each once, with the kinds of input that held it. */
#pragma once

#include "authority/crypto.h"
#include "authority/inputs.h"

typedef struct {
    X509 *certificate; /* without its public key */
    Buffer encoded;    /* DER */
    bool is_from[INPUT_KINDS];
} Anchor;

/* Zeroed is empty. */
typedef struct {
    Anchor *items;
    size_t count;
    OSSL_LIB_CTX *library; /* in which they are parsed */
    OSSL_PROVIDER *no_algorithms;
} Anchors;

void anchors_done(Anchors *anchors);
#define AUTO_ANCHORS CLEANUP(anchors_done)

/* Adds one certificate in DER. Returns false if it is none, or is marked as not to be trusted. */
bool anchors_add(Anchors *anchors, InputKind kind, const unsigned char *bytes, size_t size);

/* Adds the certificates of a file in PEM or DER, and nothing else of it. Returns if it had any. */
bool anchors_add_contents(Anchors *anchors, InputKind kind, const Buffer *contents);

/* Adds the certificate in PEM. */
void anchor_format(const Anchor *anchor, Buffer *text);

/* A name that no other certificate has. The caller frees it. */
char *anchor_label(const Anchor *anchor);
