#include "backup/pending.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

int pending_locate(Pending *pending, const char *path, Error *error)
{
    AUTO_FREE char *whole = from_current_directory(path);
    AUTO_LIST List names = list_split(whole, '/');
    if (names.count == 0) {
        return fail(error, "%s exists already; give a new name", path);
    }

    const char *name = names.items[names.count - 1];
    AUTO_FREE char *above = list_join(&(List){names.items, names.count - 1}, "/");
    AUTO_FREE char *named_parent = text_format("%s%s/.", whole[0] == '/' ? "/" : "./", above);
    AUTO_FREE char *parent = realpath(named_parent, NULL);
    pending->parent = parent ? open_exactly(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY) : -1;
    if (pending->parent < 0) {
        return fail_errno(error, "cannot open the directory that is to hold %s", path);
    }

    AUTO_FREE char *workshop = text_format(".%s.partial", name);
    pending->path = path_join(parent, name);
    pending->workshop_path = path_join(parent, workshop);
    pending->workshop = -1;
    return 0;
}

static int fail_busy(const Pending *pending, Error *error)
{
    return fail(error, "another backup is writing %s", pending->path);
}

/* The last holder of the lock removed the directory before it let go. */
static int lock_workshop(const Pending *pending, int workshop, Error *error)
{
    if (flock(workshop, LOCK_EX | LOCK_NB) < 0) {
        return errno == EWOULDBLOCK ? fail_busy(pending, error)
                                    : fail_errno(error, "cannot lock %s", pending->workshop_path);
    }
    struct stat held;
    struct stat named;
    if (fstat(workshop, &held) < 0 ||
        stat_exactly(pending->parent, path_name(pending->workshop_path), &named) < 0 ||
        held.st_ino != named.st_ino) {
        return fail_busy(pending, error);
    }
    if (held.st_uid != geteuid() || (held.st_mode & (S_IRWXG | S_IRWXO))) {
        return fail(error,
                    "%s is not yours alone; remove it, or choose a file system that keeps "
                    "owners and modes",
                    pending->workshop_path);
    }
    return 0;
}

static int take_workshop(Pending *pending, Error *error)
{
    const char *name = path_name(pending->workshop_path);
    if (mkdirat(pending->parent, name, S_IRWXU) < 0 && errno != EEXIST) {
        return fail_errno(error, "cannot make %s", pending->workshop_path);
    }
    AUTO_CLOSE int workshop = open_exactly(pending->parent, name, O_RDONLY | O_DIRECTORY);
    if (workshop < 0) {
        return errno == ENOENT ? fail_busy(pending, error)
                               : fail_errno(error, "cannot open %s", pending->workshop_path);
    }
    if (lock_workshop(pending, workshop, error) < 0) {
        return -1;
    }
    pending->workshop = take_fd(&workshop);
    return tree_remove(pending->workshop, PENDING_NAME, error);
}

static int require_vacant(const Pending *pending, Error *error)
{
    if (faccessat(pending->parent, path_name(pending->path), F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        return fail(error, "%s exists already; give a new name", pending->path);
    }
    return errno == ENOENT ? 0 : fail_errno(error, "cannot examine %s", pending->path);
}

int pending_begin(Pending *pending, Error *error)
{
    if (require_vacant(pending, error) < 0 || take_workshop(pending, error) < 0) {
        return -1;
    }
    /* The lock's last holder may just have published. */
    return require_vacant(pending, error);
}

int pending_publish(const Pending *pending, Error *error)
{
    const char *name = path_name(pending->path);
    int result =
        renameat2(pending->workshop, PENDING_NAME, pending->parent, name, RENAME_NOREPLACE);

    /* NFS has no such flag. The lock still keeps other backups out. */
    if (result < 0 && errno == EINVAL) {
        if (require_vacant(pending, error) < 0) {
            return -1;
        }
        result = renameat(pending->workshop, PENDING_NAME, pending->parent, name);
    }
    if (result < 0 || sync_directory(pending->parent, "") < 0) {
        return fail_errno(error, "cannot write %s", pending->path);
    }
    return 0;
}

void pending_done(Pending *pending)
{
    if (!pending->path) {
        return;
    }
    Error ignored;
    if (pending->workshop >= 0) {
        tree_remove(pending->workshop, PENDING_NAME, &ignored);
    }
    if (pending->workshop >= 0 || require_vacant(pending, &ignored) < 0) {
        unlinkat(pending->parent, path_name(pending->workshop_path), AT_REMOVEDIR);
    }
    close_fd(&pending->workshop);
    close_fd(&pending->parent);
    free(pending->path);
    free(pending->workshop_path);
    *pending = (Pending){0};
}
