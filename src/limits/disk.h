/*
 * How much of the host's disks a sandbox has filled. No quota is to be had without root, so
 * directories are walked; a file system's free space, which is cheap to read, says when to.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"

typedef struct {
    char *path;
    bool is_shared; /* the host writes there too, so only what changed since the start counts */
    int64_t free_at_start;
    int64_t free_at_walk;
    uint64_t used_at_walk;
} DiskArea;

/* Zeroed is empty. */
typedef struct {
    DiskArea *areas;
    size_t count;
    Nanoseconds started;   /* wall time */
    Nanoseconds next_walk; /* steady time */
} DiskMeter;

void disk_meter_add(DiskMeter *meter, const char *path, bool is_shared);
void disk_meter_done(DiskMeter *meter);

/* The bytes used. It may lag behind while it is well below `room`, unless `is_final`. */
uint64_t disk_meter_read(DiskMeter *meter, uint64_t room, bool is_final);
