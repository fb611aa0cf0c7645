/*
 * The host's file systems that a stage's changes go to. A workspace or a destination may have
 * others mounted in it, and syncfs reaches only one.
 */
#pragma once

#include "export/roots.h"

typedef struct {
    dev_t device;
    int directory;
    char *path;
} Disk;

/* Zeroed is empty. */
typedef struct {
    Disk *items;
    size_t count;
} Disks;

/*
 * Call it before anything is written. A failed write that some other process has been told of is
 * reported only to the descriptors that were open by then.
 */
int disks_open(Disks *disks, const Stage *stage, const Roots *roots, Error *error);

int disks_flush(const Disks *disks, Error *error);

void disks_done(Disks *disks);
