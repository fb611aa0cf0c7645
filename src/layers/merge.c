#include "layers/merge.h"

#include <limits.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/first_names.h"
#include "base/memory.h"
#include "base/owners.h"
#include "base/text.h"
#include "layers/store.h"

typedef struct {
    const Pile *pile;
    MergeOptions options;
    int directories[TREE_DEEPEST + 3]; /* from the target down to the one being filled */
    size_t depth;
    FirstNames first_names;
    List offered; /* owns the paths that first_names points to */
    char *names;  /* room for the names of a file's attributes, and for one's value */
    char *value;
} Merge;

/*
 * An overlay leaves whiteouts out of a listing only if the directory is merged with another, or has
 * the mark of a copy. Without the mark they would be listed as names that cannot be opened.
 */
int make_device_whiteout(int directory, const char *name)
{
    if (mknodat(directory, name, S_IFCHR, 0) < 0) {
        return -1;
    }
    setxattr(fd_path(directory).text, OVERLAY_ATTRIBUTES "origin", "", 0, XATTR_CREATE);
    return 0;
}

/* An overlay, such as a container's root, refuses them. To a stage, a socket is a deletion too. */
int make_whiteout(int directory, const char *name)
{
    if (make_device_whiteout(directory, name) == 0) {
        return 0;
    }
    return errno == EPERM ? mknodat(directory, name, S_IFSOCK, 0) : -1;
}

static int copy_attributes(const Merge *merge, int source, int target)
{
    ssize_t size = flistxattr(source, merge->names, XATTR_LIST_MAX);
    for (ssize_t offset = 0; offset < size; offset += (ssize_t)strlen(merge->names + offset) + 1) {
        const char *name = merge->names + offset;
        if (!attribute_is_portable(name) ||
            (merge->options.reclaims && !text_after(name, "user."))) {
            continue;
        }
        ssize_t length = fgetxattr(source, name, merge->value, XATTR_SIZE_MAX);
        if (length < 0 && errno == ENODATA) {
            /* A sandbox that runs has removed it since. */
            continue;
        }
        if (length < 0 || fsetxattr(target, name, merge->value, (size_t)length, 0) < 0) {
            return -1;
        }
    }
    return size < 0 && errno != ENOTSUP ? -1 : 0;
}

/* In a user namespace, an owner or group that it lacks cannot be given. */
static int copy_owner(const Merge *merge, const struct stat *status, int directory,
                      const char *name)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    if (merge->options.reclaims ||
        fchownat(directory, name, status->st_uid, status->st_gid, flags) == 0) {
        return 0;
    }
    return errno == EINVAL ? 0 : -1;
}

/* In this order, since a change of owner clears setuid bits and capabilities. */
static int copy_status(const Merge *merge, int source, const struct stat *status, int target)
{
    if (copy_owner(merge, status, target, "") < 0 || copy_attributes(merge, source, target) < 0 ||
        fchmod(target, status->st_mode & ALLPERMS) < 0) {
        return -1;
    }
    return futimens(target, (struct timespec[]){status->st_atim, status->st_mtim});
}

/* Returns the path under which this file was copied before, or NULL. */
static const char *find_earlier_path(Merge *merge, const TreeEntry *file)
{
    list_add(&merge->offered, file->path);
    const char *own = merge->offered.items[merge->offered.count - 1];
    const char *first = first_names_offer(&merge->first_names, &file->status, own);
    return first == own ? NULL : first;
}

static int copy_regular(const Merge *merge, const TreeEntry *file, int directory)
{
    AUTO_CLOSE int source = open_regular(file->parent, file->name);
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int target = source < 0 ? -1 : openat(directory, file->name, flags, 0600);
    if (target < 0 || (ioctl(target, FICLONE, source) < 0 && copy_contents(source, target) < 0)) {
        return -1;
    }
    return copy_status(merge, source, &file->status, target);
}

static int copy_special(const Merge *merge, const TreeEntry *file, int directory)
{
    const struct stat *status = &file->status;
    if (S_ISLNK(status->st_mode)) {
        AUTO_FREE char *target = read_link(file->parent, file->name);
        if (!target || symlinkat(target, directory, file->name) < 0) {
            return -1;
        }
    } else if (mknodat(directory, file->name, status->st_mode, 0) < 0 ||
               change_mode(directory, file->name, status->st_mode & ALLPERMS) < 0) {
        return -1;
    }
    if (copy_owner(merge, status, directory, file->name) < 0) {
        return -1;
    }
    struct timespec times[] = {status->st_atim, status->st_mtim};
    return utimensat(directory, file->name, times, AT_SYMLINK_NOFOLLOW);
}

static int copy_file(Merge *merge, const TreeEntry *file, int directory)
{
    const char *earlier = file->status.st_nlink > 1 ? find_earlier_path(merge, file) : NULL;
    if (earlier) {
        return linkat(merge->directories[0], earlier, directory, file->name, 0);
    }
    return (S_ISREG(file->status.st_mode) ? copy_regular : copy_special)(merge, file, directory);
}

static bool may_link(const Merge *merge, const PileEntry *entry)
{
    const struct stat *status = &entry->file.status;
    if (merge->options.stands_alone ||
        (merge->options.copies_top && entry->layer + 1 == merge->pile->count)) {
        return false;
    }
    return !merge->options.reclaims || (status->st_uid == geteuid() && status->st_mode & S_IRUSR);
}

static int place_file(Merge *merge, const PileEntry *entry, int directory)
{
    const TreeEntry *file = &entry->file;
    if (is_whiteout(&file->status)) {
        return merge->options.stands_alone ? 0 : make_whiteout(directory, file->name);
    }
    if (!S_ISREG(file->status.st_mode) || !may_link(merge, entry)) {
        return copy_file(merge, file, directory);
    }
    if (linkat(file->parent, file->name, directory, file->name, 0) == 0) {
        return 0;
    }
    return errno == EMLINK ? copy_file(merge, file, directory) : -1;
}

static int begin_directory(Merge *merge, const PileEntry *entry, int parent)
{
    const char *name = entry->file.name;
    bool is_top = !*entry->file.path;
    if (!is_top && mkdirat(parent, name, S_IRWXU) < 0) {
        return -1;
    }
    int directory = open_exactly(parent, name, O_RDONLY | O_DIRECTORY);
    if (directory < 0) {
        return -1;
    }
    merge->directories[++merge->depth] = directory;
    return entry->is_opaque ? fsetxattr(directory, OPAQUE_ATTRIBUTE, "y", 1, 0) : 0;
}

static bool lies_too_deep(const Merge *merge, const TreeEntry *directory)
{
    return merge->depth >= TREE_DEEPEST || strlen(directory->path) >= PATH_MAX - 2 * (NAME_MAX + 1);
}

/* A sandbox that runs may have removed a file since it was seen. */
static TreeStep enter(const PileEntry *entry, void *context, Error *error)
{
    Merge *merge = context;
    int parent = merge->directories[merge->depth];
    bool is_directory = S_ISDIR(entry->file.status.st_mode);
    if (is_directory && merge->options.too_deep && lies_too_deep(merge, &entry->file)) {
        ++*merge->options.too_deep;
        mkdirat(parent, entry->file.name, S_IRWXU);
        return TREE_SKIP;
    }
    if ((is_directory ? begin_directory : place_file)(merge, entry, parent) == 0) {
        return TREE_ENTER;
    }
    error_set_errno(error, "cannot copy %.200s", entry->file.path);
    return errno == ENOENT ? TREE_SKIP : TREE_FAIL;
}

static int leave(const PileEntry *entry, void *context, Error *error)
{
    Merge *merge = context;
    const TreeEntry *file = &entry->file;
    AUTO_CLOSE int target = merge->directories[merge->depth--];
    AUTO_CLOSE int source = open_exactly(file->parent, file->name, O_RDONLY | O_DIRECTORY);
    if (source < 0 ? !means_absent(errno) : copy_status(merge, source, &file->status, target) < 0) {
        return fail_errno(error, "cannot copy the directory %.200s", file->path);
    }
    return 0;
}

static int merge_all(void *context, Error *error)
{
    Merge *merge = context;
    AUTO_FREE char *names = allocate(XATTR_LIST_MAX);
    AUTO_FREE char *value = allocate(XATTR_SIZE_MAX);
    merge->names = names;
    merge->value = value;
    int result = pile_walk(merge->pile, &(PileVisitor){enter, leave, merge}, error);

    for (; merge->depth > 0; merge->depth--) {
        close_fd(&merge->directories[merge->depth]);
    }
    first_names_done(&merge->first_names);
    list_done(&merge->offered);
    return result;
}

/* owners_run may do the work in a child, so the count is kept where both see it. */
static int merge_and_count(Merge *merge, size_t *too_deep, Error *error)
{
    size_t *count =
        mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (count == MAP_FAILED) {
        return fail_errno(error, "cannot map memory");
    }
    merge->options.too_deep = count;
    int result = owners_run(merge_all, merge, error);
    *too_deep += *count;
    munmap(count, sizeof *count);
    return result;
}

int pile_merge(const Pile *pile, int target, MergeOptions options, Error *error)
{
    Merge merge = {.pile = pile, .options = options, .directories = {target}};
    if (pile->count == 0) {
        return 0;
    }
    return options.too_deep ? merge_and_count(&merge, options.too_deep, error)
                            : owners_run(merge_all, &merge, error);
}
