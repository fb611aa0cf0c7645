#include "export/disks.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

static int add_disk(Disks *disks, int host, const char *root, const char *path)
{
    AUTO_CLOSE int directory = open_exactly(host, path, O_RDONLY | O_DIRECTORY);
    struct stat status;
    if (directory < 0 || fstat(directory, &status) < 0) {
        return -1;
    }
    for (size_t i = 0; i < disks->count; i++) {
        if (disks->items[i].device == status.st_dev) {
            return 0;
        }
    }
    Disk disk = {status.st_dev, take_fd(&directory), path_join(root, path)};
    APPEND(disks->items, disks->count, disk);
    return 0;
}

int disks_open(Disks *disks, const Stage *stage, const Roots *roots, Error *error)
{
    for (size_t i = 0; i < roots->count; i++) {
        if (add_disk(disks, roots->hosts[i], stage->roots.items[i], "") < 0) {
            return fail_errno(error, "cannot open %s", stage->roots.items[i]);
        }
    }

    /* A directory that is not there yet will be made in one that is. */
    AUTO_FREE char *last = text_copy("");
    for (size_t i = 0; i < stage->change_count; i++) {
        const Change *change = &stage->changes[i];
        AUTO_FREE char *parent = path_parent(change->path);
        if (change->course == COURSE_GOES && !text_equals(parent, last)) {
            add_disk(disks, roots->hosts[change->root], stage->roots.items[change->root], parent);
            text_replace(&last, parent);
        }
    }
    return 0;
}

int disks_flush(const Disks *disks, Error *error)
{
    for (size_t i = 0; i < disks->count; i++) {
        if (syncfs(disks->items[i].directory) < 0) {
            return fail_errno(error, "cannot write %s to disk", disks->items[i].path);
        }
    }
    return 0;
}

void disks_done(Disks *disks)
{
    for (size_t i = 0; i < disks->count; i++) {
        close_fd(&disks->items[i].directory);
        free(disks->items[i].path);
    }
    free(disks->items);
    *disks = (Disks){0};
}
