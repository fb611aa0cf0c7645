/* SHA-256, in hexadecimal. */
#pragma once

#include <stddef.h>

enum { DIGEST_TEXT_SIZE = 65 };

typedef struct {
    char text[DIGEST_TEXT_SIZE];
} Digest;

Digest digest_of(const void *bytes, size_t size);

/* Any bytes in hexadecimal. The caller frees the result. */
char *hex_of(const void *bytes, size_t size);
