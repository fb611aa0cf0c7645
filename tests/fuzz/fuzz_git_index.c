#include "fuzz.h"

#include "git/index.h"

static bool copy_entry(const GitIndexEntry *entry, void *context)
{
    unsigned char object[GIT_SHA256_SIZE];
    memcpy(object, entry->object, *(const size_t *)context);
    require(strlen(entry->path) > 0);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    size_t hash_sizes[] = {GIT_SHA1_SIZE, GIT_SHA256_SIZE};
    for (size_t i = 0; i < LENGTH(hash_sizes); i++) {
        git_index_parse(bytes, size, hash_sizes[i], copy_entry, &hash_sizes[i]);
    }
    return 0;
}
