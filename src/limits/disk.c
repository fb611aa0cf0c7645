#include "limits/disk.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/units.h"

/* Even an empty file uses an inode, of which a disk has only so many. */
#define LEAST_CHARGE (4 * KIB)
#define LEAST_PAUSE (500 * MILLISECOND)

/* Walks that nothing calls for take at most one part in this many of the time. */
enum { WALK_SHARE = 50 };

static int64_t free_space(const char *path)
{
    struct statvfs status;
    return statvfs(path, &status) < 0 ? 0 : (int64_t)(status.f_bfree * status.f_frsize);
}

static uint64_t filled_since(int64_t free_before, int64_t free_now)
{
    return (uint64_t)MAX(0, free_before - free_now);
}

void disk_meter_add(DiskMeter *meter, const char *path, bool is_shared)
{
    int64_t free = free_space(path);
    DiskArea area = {text_copy(path), is_shared, free, free, 0};
    APPEND(meter->areas, meter->count, area);
    /* File times come from a clock that lags by up to a tick. */
    meter->started = clock_wall() - 10 * MILLISECOND;
}

void disk_meter_done(DiskMeter *meter)
{
    for (size_t i = 0; i < meter->count; i++) {
        free(meter->areas[i].path);
    }
    free(meter->areas);
    *meter = (DiskMeter){0};
}

typedef struct {
    Nanoseconds since;
    uint64_t bytes;
    bool is_incomplete;
} Tally;

static TreeStep add_entry(const TreeEntry *entry, void *context, Error *error)
{
    (void)error;
    Tally *tally = context;
    const struct stat *status = &entry->status;
    if (nanoseconds_from(status->st_ctim) >= tally->since) {
        uint64_t names = S_ISDIR(status->st_mode) ? 1 : MAX(status->st_nlink, 1);
        tally->bytes += MAX(LEAST_CHARGE, (uint64_t)status->st_blocks * DEV_BSIZE) / names;
    }

    if (S_ISDIR(status->st_mode) && faccessat(entry->parent, entry->name, R_OK | X_OK, 0) < 0) {
        tally->is_incomplete = true;
        return TREE_SKIP;
    }
    return TREE_ENTER;
}

/* What cannot be walked is charged all that the file system lost, so hiding gains nothing. */
static void walk_area(const DiskMeter *meter, DiskArea *area)
{
    Tally tally = {.since = area->is_shared ? meter->started : 0};
    Error ignored;
    area->free_at_walk = free_space(area->path);
    if (tree_walk(AT_FDCWD, area->path, add_entry, &tally, &ignored) < 0) {
        tally.is_incomplete = true;
    }

    uint64_t filled = filled_since(area->free_at_start, area->free_at_walk);
    if (area->is_shared) {
        area->used_at_walk = tally.is_incomplete ? filled : MIN(tally.bytes, filled);
    } else {
        area->used_at_walk = tally.is_incomplete ? MAX(tally.bytes, filled) : tally.bytes;
    }
}

uint64_t disk_meter_read(DiskMeter *meter, uint64_t room, bool is_final)
{
    uint64_t at_most = 0;
    for (size_t i = 0; i < meter->count; i++) {
        const DiskArea *area = &meter->areas[i];
        at_most += area->used_at_walk + filled_since(area->free_at_walk, free_space(area->path));
    }

    /* Space that others freed can mask what the sandbox took, so its own areas are walked anyway.
     */
    Nanoseconds begun = clock_steady();
    bool is_due = is_final || begun >= meter->next_walk;
    uint64_t used = 0;
    for (size_t i = 0; i < meter->count; i++) {
        DiskArea *area = &meter->areas[i];
        if (at_most > room || (is_due && !area->is_shared)) {
            walk_area(meter, area);
        }
        used += area->used_at_walk;
    }

    if (is_due) {
        meter->next_walk = begun + MAX(LEAST_PAUSE, WALK_SHARE * (clock_steady() - begun));
    }
    return used;
}
