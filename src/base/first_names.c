#include "base/first_names.h"

#include <search.h>
#include <stdlib.h>

#include "base/memory.h"

typedef struct {
    dev_t device;
    ino_t inode;
    const void *name;
} Entry;

static int compare_files(const void *left_item, const void *right_item)
{
    const Entry *left = left_item;
    const Entry *right = right_item;
    if (left->device != right->device) {
        return left->device < right->device ? -1 : 1;
    }
    return (left->inode > right->inode) - (left->inode < right->inode);
}

const void *first_names_offer(FirstNames *names, const struct stat *file, const void *name)
{
    Entry *offered = allocate(sizeof *offered);
    *offered = (Entry){file->st_dev, file->st_ino, name};
    Entry **found = tsearch(offered, &names->tree, compare_files);
    if (!found || *found != offered) {
        free(offered);
    }
    return found ? (*found)->name : name;
}

bool first_names_is_new(FirstNames *names, const struct stat *file)
{
    Entry wanted = {file->st_dev, file->st_ino, NULL};
    if (tfind(&wanted, &names->tree, compare_files)) {
        return false;
    }
    first_names_offer(names, file, NULL);
    return true;
}

void first_names_done(FirstNames *names)
{
    tdestroy(names->tree, free);
    names->tree = NULL;
}
