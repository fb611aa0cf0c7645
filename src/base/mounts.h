/* The calling process's mount table. */
#pragma once

#include <stddef.h>

#include "base/error.h"

typedef struct {
    char *root; /* the part of the file system that is mounted */
    char *point;
    char *type;
    char *options; /* the file system's own */
} MountEntry;

typedef struct {
    MountEntry *entries;
    size_t count;
} MountTable;

int mount_table_read(MountTable *table, Error *error);
void mount_table_done(MountTable *table);
