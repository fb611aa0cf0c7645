#include "isolation/namespace/overlay.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "isolation/namespace/mounting.h"

/* The topmost layer that has a directory decides its mode, so each one repeats the host's. */
static int mirror_parents(int host, int layer, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *parent = text_copy_part(path, (size_t)(slash - path));
        struct stat status;
        bool is_there = stat_exactly(host, parent, &status) == 0 && S_ISDIR(status.st_mode);
        if (mkdirat(layer, parent, is_there ? status.st_mode : 0755) < 0 && errno != EEXIST) {
            return -1;
        }
    }
    return 0;
}

static int open_new_directory(int parent, const char *name)
{
    return mkdirat(parent, name, S_IRWXU) < 0 ? -1 : open_exactly(parent, name, O_PATH);
}

static int build_hiding_layers(const Mount *mount, int host, int layers)
{
    AUTO_CLOSE int whiteouts = open_new_directory(layers, "whiteouts");
    AUTO_CLOSE int stand_ins = open_new_directory(layers, "stand-ins");
    if (whiteouts < 0 || stand_ins < 0) {
        return -1;
    }

    for (size_t i = 0; i < mount->removed.count; i++) {
        const char *path = mount->removed.items[i];
        if (mirror_parents(host, whiteouts, path) < 0 || mknodat(whiteouts, path, S_IFCHR, 0) < 0) {
            return -1;
        }
    }
    for (size_t i = 0; i < mount->stand_in_count; i++) {
        const StandIn *stand_in = &mount->stand_ins[i];
        if (mirror_parents(host, stand_ins, stand_in->path) < 0 ||
            stand_in_write(stand_in, stand_ins, stand_in->path) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Each gets a short link, since an option of a mount can have only 255 bytes. */
static int lay_out_shared(const Mount *mount, const Source *source, const char *name, List *lower)
{
    AUTO_FREE char *layers = text_format("%s-layers", name);
    if (mkdir(layers, S_IRWXU) < 0 || mount_attach(source->layers, AT_FDCWD, layers) < 0) {
        return -1;
    }
    for (size_t i = mount->layers.count; i > 0; i--) {
        AUTO_FREE char *target = text_format("%s/%s/upper", layers, mount->layers.items[i - 1]);
        list_adopt(lower, text_format("%s-%zu", name, i));
        if (symlink(target, lower->items[lower->count - 1]) < 0) {
            return -1;
        }
    }
    return 0;
}

/*
 * Makes the system's mount points and top links in a root's lower layer, since in the store each
 * would be made and removed on disk. It only saves time: root.c makes whatever is missing or has
 * been replaced, so a snapshot need not hold them.
 */
static int build_skeleton(const Layout *layout, const char *directory)
{
    AUTO_CLOSE int layer = open_exactly(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    for (size_t i = 1; layer >= 0 && i < layout->count; i++) {
        const Mount *mount = &layout->mounts[i];
        const char *path = mount->path + 1;
        if (layout_outer(layout, mount) != layout->mounts || mount_is_grant(mount)) {
            continue;
        }
        bool is_link = mount->kind == MOUNT_LINK;
        if ((is_link && !strchr(path, '/') && symlinkat(mount->text, layer, path) < 0) ||
            (!is_link && S_ISDIR(mount->mode) && make_directories(layer, path, 0755) < 0)) {
            return -1;
        }
    }
    return layer < 0 ? -1 : 0;
}

/*
 * An overlay needs a lower layer. With neither a host's directory nor any other, one in memory
 * takes that place: empty, but for a root's skeleton.
 */
static int lay_out_host(const Layout *layout, const Mount *mount, const Source *source,
                        const char *name, List *lower)
{
    AUTO_FREE char *host = text_format("%s-host", name);
    if (mkdir(host, S_IRWXU) < 0 ||
        (source->tree >= 0 && mount_attach(source->tree, AT_FDCWD, host) < 0)) {
        return -1;
    }

    if (mount->removed.count > 0) {
        AUTO_FREE char *hiding = text_format("%s-hiding", name);
        AUTO_CLOSE int layers = open_new_directory(AT_FDCWD, hiding);
        if (layers < 0 || build_hiding_layers(mount, source->tree, layers) < 0) {
            return -1;
        }
        list_adopt(lower, path_join(hiding, "stand-ins"));
        list_adopt(lower, path_join(hiding, "whiteouts"));
    }
    if (source->tree < 0 && lower->count > 0) {
        return 0;
    }
    list_add(lower, host);
    return source->tree < 0 && text_equals(mount->path, "/") ? build_skeleton(layout, host) : 0;
}

/* Before Linux 6.15, a layer must be attached somewhere. */
static int lay_out(const Layout *layout, const Mount *mount, const Source *source, const char *name,
                   List *lower)
{
    if ((mount->layers.count > 0 && lay_out_shared(mount, source, name, lower) < 0) ||
        lay_out_host(layout, mount, source, name, lower) < 0 || mkdir(name, S_IRWXU) < 0) {
        return -1;
    }

    if (source->store >= 0) {
        return mount_attach(source->store, AT_FDCWD, name);
    }
    AUTO_CLOSE int stage = open_exactly(AT_FDCWD, name, O_PATH);
    if (stage < 0 || mkdirat(stage, "upper", mount->mode & PERMISSION_BITS) < 0) {
        return -1;
    }
    return mkdirat(stage, "work", S_IRWXU);
}

/* The kernel would only log a warning, and then a replaced directory could not be told. */
static int require_attributes(const Mount *mount, const Source *source, const char *name,
                              Error *error)
{
    if (getxattr(name, "user.overlay.opaque", NULL, 0) >= 0 || errno != ENOTSUP) {
        return 0;
    }
    return fail(error, "cannot stage %s: %s; or use --workspace direct or readonly", mount->path,
                source->store < 0
                    ? "with limits.hard the stage is in memory, which needs Linux 6.6"
                    : "the state directory's file system has no extended attributes; set "
                      "CORDON_HOME to a directory on a local disk");
}

int overlay_build(const Blueprint *blueprint, const Mount *mount, const Source *source,
                  Error *error)
{
    /* A sandbox keeps its home or its root, and never both. */
    AUTO_FREE char *name =
        mount->kind == MOUNT_STAGED ? text_format("%zu", mount->root) : text_copy("k");
    AUTO_LIST List layers = {0};
    if (lay_out(&blueprint->layout, mount, source, name, &layers) < 0) {
        return fail_errno(error, "cannot lay out the stage of %s", mount->path);
    }
    if (require_attributes(mount, source, name, error) < 0) {
        return -1;
    }

    AUTO_FREE char *joined = list_join(&layers, ":");
    AUTO_FREE char *lower = text_format("lowerdir=%s", joined);
    AUTO_FREE char *upper = text_format("upperdir=%s/upper", name);
    AUTO_FREE char *work = text_format("workdir=%s/work", name);

    /* Without "volatile", unmounting syncs the whole file system that holds the store. */
    const char *haste = blueprint->is_durable ? NULL : "volatile";
    const char *const options[] = {lower, upper, work, "userxattr", "index=off", haste, NULL};
    int overlay = mount_new("overlay", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (overlay < 0) {
        error_set_errno(error, "cannot stage %s", mount->path);
        error_advise(error, "staging needs an overlay, and CORDON_HOME on a local file system that "
                            "is not one itself (and for root, Linux 5.19); or use --workspace "
                            "direct or readonly");
        error->number = 0;
    }
    return overlay;
}
