#include "base/digest.h"

#include <sodium.h>

#include "base/memory.h"

Digest digest_of(const void *bytes, size_t size)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, bytes, size);

    Digest digest;
    sodium_bin2hex(digest.text, sizeof digest.text, hash, sizeof hash);
    return digest;
}

char *hex_of(const void *bytes, size_t size)
{
    size_t text_size = 2 * size + 1;
    return sodium_bin2hex(allocate(text_size), text_size, bytes, size);
}
