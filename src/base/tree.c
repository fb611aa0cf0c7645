#include "base/tree.h"

#include <stdio.h>

#include "base/file.h"
#include "base/first_names.h"
#include "base/litter.h"
#include "base/path.h"
#include "base/text.h"

typedef struct {
    TreeVisitor *visit;
    void *context;
    Error *error;
} Walk;

static TreeStep walk_directory(const Walk *walk, const TreeEntry *directory, int depth)
{
    if (depth > TREE_DEEPEST) {
        error_set(walk->error, "directories are nested more than %d deep", TREE_DEEPEST);
        return TREE_FAIL;
    }

    AUTO_LIST List names = {0};
    AUTO_CLOSE int fd = open_exactly(directory->parent, directory->name, O_PATH | O_DIRECTORY);
    if (fd < 0 || list_directory(fd, "", &names) < 0) {
        error_set_errno(walk->error, "cannot list %s", depth ? directory->path : directory->name);
        return depth > 0 && means_absent(errno) ? TREE_SKIP : TREE_FAIL;
    }

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(directory->path, names.items[i]);
        TreeEntry entry = {.parent = fd, .name = names.items[i], .path = path};
        if (fstatat(fd, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT) {
                continue;
            }
            error_set_errno(walk->error, "cannot examine %s", path);
            return TREE_FAIL;
        }

        TreeStep step = walk->visit(&entry, walk->context, walk->error);
        if (step == TREE_ENTER && S_ISDIR(entry.status.st_mode)) {
            step = walk_directory(walk, &entry, depth + 1);
        }
        if (step == TREE_FAIL || step == TREE_STOP) {
            return step;
        }
    }
    return TREE_SKIP;
}

int tree_walk(int directory, const char *path, TreeVisitor *visit, void *context, Error *error)
{
    Walk walk = {.visit = visit, .context = context, .error = error};
    TreeEntry top = {.parent = directory, .name = path, .path = ""};
    return walk_directory(&walk, &top, 0) == TREE_FAIL ? -1 : 0;
}

/* Takes over `opened`, which may be the -1 of a failed open. */
static int copy_file(int opened, const struct stat *status, int directory, const char *path)
{
    AUTO_CLOSE int source = opened;
    if (source < 0) {
        return -1;
    }

    AUTO_CLOSE int target = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target < 0 || copy_contents(source, target) < 0 ||
        fchmod(target, status->st_mode & PERMISSION_BITS) < 0) {
        return -1;
    }
    return futimens(target, (struct timespec[]){status->st_atim, status->st_mtim});
}

typedef struct {
    int target;
    FirstNames first_names;
    List offered; /* owns the paths that first_names points to */
} Copy;

/* Returns the name under which this file was copied before, or NULL. */
static const char *find_earlier_name(Copy *copy, const TreeEntry *entry)
{
    list_add(&copy->offered, entry->path);
    const char *own = copy->offered.items[copy->offered.count - 1];
    const char *first = first_names_offer(&copy->first_names, &entry->status, own);
    return first == own ? NULL : first;
}

static TreeStep copy_entry(const TreeEntry *entry, void *context, Error *error)
{
    Copy *copy = context;
    int target = copy->target;
    mode_t mode = entry->status.st_mode;
    int result = 0;

    bool has_others = S_ISREG(mode) && entry->status.st_nlink > 1;
    const char *earlier = has_others ? find_earlier_name(copy, entry) : NULL;
    if (earlier) {
        result = linkat(target, earlier, target, entry->path, 0);
    } else if (S_ISDIR(mode)) {
        result = mkdirat(target, entry->path, (mode & PERMISSION_BITS) | S_IRWXU);
    } else if (S_ISLNK(mode)) {
        AUTO_FREE char *link = read_link(entry->parent, entry->name);
        result = link ? symlinkat(link, target, entry->path) : -1;
    } else if (S_ISREG(mode)) {
        int source = open_regular(entry->parent, entry->name);
        result = copy_file(source, &entry->status, target, entry->path);
    }

    if (result < 0) {
        error_set_errno(error, "cannot copy %s", entry->path);
        return TREE_FAIL;
    }
    return TREE_ENTER;
}

int tree_copy(int source, int target_directory, const char *name, Error *error)
{
    struct stat status;
    if (fstat(source, &status) < 0) {
        return fail_errno(error, "cannot examine the original");
    }

    if (S_ISREG(status.st_mode)) {
        int readable = open(fd_path(source).text, O_RDONLY | O_CLOEXEC);
        if (copy_file(readable, &status, target_directory, name) < 0) {
            return fail_errno(error, "cannot copy the file");
        }
        return 0;
    }

    if (make_directories(target_directory, name, (status.st_mode & PERMISSION_BITS) | S_IRWXU) <
        0) {
        return fail_errno(error, "cannot make the copy's directory");
    }
    AUTO_CLOSE int target = open_exactly(target_directory, name, O_PATH | O_DIRECTORY);
    if (target < 0) {
        return fail_errno(error, "cannot open the copy's directory");
    }
    Copy copy = {.target = target};
    int result = tree_walk(source, "", copy_entry, &copy, error);
    first_names_done(&copy.first_names);
    list_done(&copy.offered);
    return result;
}

/*
 * A tree may be deeper than any stack or descriptor limit. Whatever lies below TREE_DEEPEST is
 * lifted to the top, and removed by the next pass.
 */
typedef struct {
    int top;
    unsigned lifted;
    bool may_litter;
    Litter litter;
} Removal;

/* NFS lacks RENAME_NOREPLACE. Without it, a directory can replace only an empty one. */
static int lift(Removal *removal, int parent, const char *name)
{
    for (;;) {
        AUTO_FREE char *new_name = text_format("lifted-%u", removal->lifted++);
        if (renameat(parent, name, removal->top, new_name) == 0) {
            return 0;
        }
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR) {
            return -1;
        }
    }
}

/* The first way needs no /proc, which a volume's clerk lacks; the second no right to search. */
static int unlock(int directory, int parent, const char *name)
{
    return fchmodat(directory, ".", S_IRWXU, 0) == 0 ? 0 : change_mode(parent, name, S_IRWXU);
}

static int remove_entry(Removal *removal, int parent, const char *name, int depth);

static int remove_children(Removal *removal, int directory, int depth)
{
    AUTO_LIST List names = {0};
    if (list_directory(directory, "", &names) < 0) {
        return -1;
    }
    for (size_t i = 0; i < names.count; i++) {
        if (remove_entry(removal, directory, names.items[i], depth + 1) < 0) {
            return -1;
        }
    }
    return 0;
}

static int remove_entry(Removal *removal, int parent, const char *name, int depth)
{
    if (removal->may_litter && litter_has_room(&removal->litter)) {
        litter_add(&removal->litter, open_exactly(parent, name, O_PATH));
    }
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT) {
        return 0;
    }
    if (errno != EISDIR) {
        return -1;
    }
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0) {
        return 0;
    }

    AUTO_CLOSE int directory = open_exactly(parent, name, O_PATH | O_DIRECTORY);
    struct stat status;
    if (directory < 0 || fstat(directory, &status) < 0) {
        return -1;
    }
    if ((status.st_mode & S_IRWXU) != S_IRWXU && unlock(directory, parent, name) < 0) {
        return -1;
    }
    if (depth == TREE_DEEPEST) {
        return lift(removal, parent, name);
    }
    if (depth == 0) {
        removal->top = directory;
    }

    unsigned lifted_before = 0;
    do {
        lifted_before = removal->lifted;
        if (remove_children(removal, directory, depth) < 0) {
            return -1;
        }
    } while (depth == 0 && removal->lifted != lifted_before);
    return unlinkat(parent, name, AT_REMOVEDIR);
}

int tree_remove(int directory, const char *name, Error *error)
{
    Removal removal = {.top = -1, .may_litter = litter_is_harmless(directory, name)};
    int result = remove_entry(&removal, directory, name, 0);
    if (result < 0) {
        error_set_errno(error, "cannot remove %s", name);
    }
    litter_done(&removal.litter);
    return result;
}
