/* Git's index, versions 2 to 4, as gitformat-index(5) gives them. Its bytes are not trusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GIT_SHA1_SIZE = 20, GIT_SHA256_SIZE = 32 };

typedef struct {
    const char *path;
    uint32_t mode;
    uint32_t size;
    uint32_t modified; /* in seconds */
    uint32_t flags;    /* the merge stage and marks such as skip-worktree */
    const unsigned char *object;
} GitIndexEntry;

/* Returns false to stop. Entries come in the byte order of their paths. */
typedef bool GitIndexVisitor(const GitIndexEntry *entry, void *context);

/*
 * Both return false if the index is malformed, or keeps entries in another file (a split index).
 * A file is read only as far as the visitor goes.
 */
bool git_index_parse(const void *bytes, size_t size, size_t hash_size, GitIndexVisitor *visit,
                     void *context);
bool git_index_read(int fd, size_t hash_size, GitIndexVisitor *visit, void *context);

/*
 * A digest of what an index stages, without the cached file times that `git status` refreshes.
 * NULL if the file cannot be read as an index; else the caller frees it.
 */
char *git_index_digest(int fd);
