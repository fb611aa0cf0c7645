#include "isolation/namespace/root.h"

#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "isolation/namespace/ground.h"
#include "isolation/namespace/mounting.h"
#include "isolation/namespace/overlay.h"

/* Any directory would do to hold the scratch while the root is built. This one must exist. */
#define BUILDING_SITE "/dev"

enum { BLOCK_ON_DISK = 4096, FILES_OF_OUR_OWN = 16384 };

static const char *in_root(const Mount *mount)
{
    return mount->path + 1;
}

static int open_mount_point(const Site *site, const Mount *mount)
{
    const char *path = in_root(mount);
    if (!mount_is_on_own_ground(site->layout, mount)) {
        const Mount *outer = layout_outer(site->layout, mount);
        bool may_create = mount->is_volume && (outer->kind == MOUNT_STAGED || outer->is_volume);
        return may_create ? ground_find_directory(site->ground.root, path)
                          : open_exactly(site->ground.root, path, O_PATH);
    }
    if (S_ISDIR(mount->mode)) {
        return ground_make_directory(site->ground.root, path);
    }

    struct stat status;
    if (stat_exactly(site->ground.root, path, &status) < 0 || !S_ISREG(status.st_mode)) {
        AUTO_CLOSE int parent = ground_clear(site->ground.root, path);
        if (parent < 0 || mknodat(parent, path_name(path), S_IFREG | 0600, 0) < 0) {
            return -1;
        }
    }
    return open_exactly(site->ground.root, path, O_PATH);
}

/*
 * Most places are empty, and then one call makes the mount point. That call fails on whatever is
 * there, a link included. Returns the parent, which the ground keeps; or -1.
 */
static int make_new_mount_point(Site *site, const Mount *mount)
{
    if (!mount_is_on_own_ground(site->layout, mount)) {
        return -1;
    }
    int parent = ground_reach_parent(&site->ground, in_root(mount));
    if (parent < 0) {
        return -1;
    }
    const char *name = path_name(mount->path);
    int result = S_ISDIR(mount->mode) ? mkdirat(parent, name, 0755)
                                      : mknodat(parent, name, S_IFREG | 0600, 0);
    return result < 0 ? -1 : parent;
}

static int attach_tree(Site *site, const Mount *mount, int tree)
{
    int parent = make_new_mount_point(site, mount);
    if (parent >= 0) {
        return mount_attach(tree, parent, path_name(mount->path));
    }
    AUTO_CLOSE int point = open_mount_point(site, mount);
    return point < 0 ? -1 : mount_attach(tree, point, "");
}

static bool is_sown(const Site *site, const Mount *mount)
{
    struct stat status;
    return mount->is_seed && stat_exactly(site->ground.root, in_root(mount), &status) == 0;
}

/* Takes over `opened`, which may be the -1 of a failed call. */
static int attach(Site *site, const Mount *mount, int opened, Error *error)
{
    AUTO_CLOSE int tree = opened;
    if (tree < 0 || attach_tree(site, mount, tree) < 0) {
        return fail_errno(error, "cannot mount %s in the sandbox", mount->path);
    }
    return 0;
}

static char *scratch_name(const Site *site, const Mount *mount)
{
    return text_format("mount-%td", mount - site->layout->mounts);
}

static int build_private(const Site *site, const Mount *mount)
{
    AUTO_FREE char *name = scratch_name(site, mount);
    return mkdir(name, mount->mode & ~(mode_t)S_IFMT) < 0 ? -1 : mount_clone(AT_FDCWD, name);
}

static int build_mask(const Site *site, const Mount *mount)
{
    AUTO_FREE char *name = scratch_name(site, mount);
    if (S_ISDIR(mount->mode) && mkdir(name, 0755) < 0) {
        return -1;
    }
    for (size_t i = 0; i < mount->stand_in_count; i++) {
        AUTO_FREE char *path = path_join(name, mount->stand_ins[i].path);
        if (stand_in_write(&mount->stand_ins[i], AT_FDCWD, path) < 0) {
            return -1;
        }
    }
    if (!S_ISDIR(mount->mode) && mknod(name, S_IFREG | 0644, 0) < 0 && errno != EEXIST) {
        return -1;
    }
    return mount_clone_read_only(name);
}

static int place_file(Site *site, const Mount *mount, Error *error)
{
    if (!mount_is_on_own_ground(site->layout, mount)) {
        AUTO_FREE char *name = scratch_name(site, mount);
        int result = create_file(AT_FDCWD, name, 0644, mount->text);
        return attach(site, mount, result < 0 ? -1 : mount_clone_read_only(name), error);
    }
    if (is_sown(site, mount) || ground_has_file(site->ground.root, in_root(mount), mount->text)) {
        return 0;
    }
    AUTO_CLOSE int parent = ground_clear(site->ground.root, in_root(mount));
    if (parent < 0 || create_file(parent, path_name(mount->path), 0644, mount->text) < 0) {
        return fail_errno(error, "cannot write %s in the sandbox", mount->path);
    }
    return 0;
}

static int place_link(Site *site, const Mount *mount, Error *error)
{
    if (!mount_is_on_own_ground(site->layout, mount)) {
        return 0;
    }
    int reached = ground_reach_parent(&site->ground, in_root(mount));
    if ((reached >= 0 && symlinkat(mount->text, reached, path_name(mount->path)) == 0) ||
        ground_has_link(site->ground.root, in_root(mount), mount->text)) {
        return 0;
    }
    AUTO_CLOSE int parent = ground_clear(site->ground.root, in_root(mount));
    if (parent < 0 || symlinkat(mount->text, parent, path_name(mount->path)) < 0) {
        return fail_errno(error, "cannot link %s in the sandbox", mount->path);
    }
    return 0;
}

/* In a private directory the copy is no mount, so that programs can replace it by renaming. */
static int place_copy(Site *site, const Mount *mount, const Source *source, Error *error)
{
    const Mount *outer = layout_outer(site->layout, mount);
    if (outer && outer->kind == MOUNT_PRIVATE) {
        if (is_sown(site, mount)) {
            return 0;
        }
        AUTO_CLOSE int parent = ground_clear(site->ground.root, in_root(mount));
        if (parent < 0) {
            return fail_errno(error, "cannot make room for %s", mount->path);
        }
        if (tree_copy(source->tree, parent, path_name(mount->path), error) < 0) {
            return fail_within(error, "%s", mount->path);
        }
        return 0;
    }

    AUTO_FREE char *name = scratch_name(site, mount);
    if (tree_copy(source->tree, AT_FDCWD, name, error) < 0) {
        return fail_within(error, "%s", mount->path);
    }
    return attach(site, mount, mount_clone(AT_FDCWD, name), error);
}

static int place_overlay(Site *site, const Mount *mount, const Source *source, Error *error)
{
    int overlay = overlay_build(site->blueprint, mount, source, error);
    return overlay < 0 ? -1 : attach(site, mount, overlay, error);
}

static int place(Site *site, const Mount *mount, const Source *source, Error *error)
{
    switch (mount->kind) {
    case MOUNT_STAGED:
        return place_overlay(site, mount, source, error);
    case MOUNT_COPY:
        return place_copy(site, mount, source, error);
    case MOUNT_FILE:
        return place_file(site, mount, error);
    case MOUNT_LINK:
        return place_link(site, mount, error);
    case MOUNT_PRIVATE:
        return mount->store ? place_overlay(site, mount, source, error)
                            : attach(site, mount, build_private(site, mount), error);
    case MOUNT_MASK:
        return attach(site, mount, build_mask(site, mount), error);
    case MOUNT_PROCESSES:
        return attach(site, mount, mount_new_proc(), error);
    case MOUNT_TERMINALS:
        return attach(site, mount, mount_new_terminals(), error);
    default:
        return attach(site, mount, source->tree, error);
    }
}

/* A stage in memory ends up on disk, where even an empty directory takes a block. */
static char *limit_files(const Blueprint *blueprint)
{
    unsigned long long count = blueprint->scratch_size / BLOCK_ON_DISK + FILES_OF_OUR_OWN;
    return blueprint->stage ? NULL : text_format("nr_inodes=%llu", count);
}

static int make_scratch(const Blueprint *blueprint)
{
    AUTO_FREE char *size = text_format("size=%llu", (unsigned long long)blueprint->scratch_size);
    AUTO_FREE char *files = limit_files(blueprint);
    const char *const options[] = {size, "mode=0700", files, NULL};

    AUTO_CLOSE int scratch = mount_new("tmpfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (scratch < 0 || mount_attach(scratch, AT_FDCWD, BUILDING_SITE) < 0 || fchdir(scratch) < 0) {
        return -1;
    }
    return take_fd(&scratch);
}

static int make_root(const Site *site, const Source *sources, Error *error)
{
    if (mkdir("root", 0755) < 0) {
        return fail_errno(error, "cannot make the sandbox's root");
    }
    bool is_overlay = layout_has_own_root(site->layout);
    AUTO_CLOSE int root = is_overlay
                              ? overlay_build(site->blueprint, site->layout->mounts, sources, error)
                              : mount_clone(AT_FDCWD, "root");
    if (root < 0 && is_overlay) {
        return -1;
    }
    if (root < 0 || mount_attach(root, AT_FDCWD, "root") < 0) {
        return fail_errno(error, "cannot mount the sandbox's root");
    }
    return take_fd(&root);
}

/* pivot_root(".", ".") stacks the old root on the new one, from where it is detached. */
static int pivot(const Site *site)
{
    int root = site->ground.root;
    if ((!layout_has_own_root(site->layout) && mount_make_read_only(root) < 0) ||
        fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0) {
        return -1;
    }
    return chdir("/");
}

/* Places either the grants and all that lies in them, or everything else. */
static int place_some(Site *site, const Source *sources, bool wants_grants, Error *error)
{
    const char *grant = NULL;
    for (size_t i = layout_has_own_root(site->layout); i < site->layout->count; i++) {
        const Mount *mount = &site->layout->mounts[i];
        if (!grant || !path_below(mount->path, grant)) {
            grant = mount_is_grant(mount) ? mount->path : NULL;
        }
        if ((grant != NULL) == wants_grants && place(site, mount, &sources[i], error) < 0) {
            return -1;
        }
    }
    return 0;
}

int root_begin(Site *site, const Blueprint *blueprint, const Source *sources, Error *error)
{
    site->blueprint = blueprint;
    site->layout = &blueprint->layout;
    site->scratch = make_scratch(blueprint);
    if (site->scratch < 0) {
        return fail_errno(error, "cannot mount the sandbox's root");
    }
    site->ground = (Ground){.root = make_root(site, sources, error)};
    return site->ground.root < 0 ? -1 : place_some(site, sources, false, error);
}

int root_enter(Site *site, const Source *sources, Error *error)
{
    if (place_some(site, sources, true, error) < 0) {
        return -1;
    }
    ground_done(&site->ground);
    return pivot(site) < 0 ? fail_errno(error, "cannot enter the sandbox's root") : 0;
}
