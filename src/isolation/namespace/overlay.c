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

/* Before Linux 6.15, a layer must be attached somewhere. */
static int lay_out(const Mount *mount, const Source *source, const char *name)
{
    AUTO_FREE char *host = text_format("%s-host", name);
    if (mkdir(host, S_IRWXU) < 0 || mount_attach(source->tree, AT_FDCWD, host) < 0 ||
        mkdir(name, S_IRWXU) < 0) {
        return -1;
    }

    if (mount->removed.count > 0) {
        AUTO_FREE char *hiding = text_format("%s-hiding", name);
        AUTO_CLOSE int layers = open_new_directory(AT_FDCWD, hiding);
        if (layers < 0 || build_hiding_layers(mount, source->tree, layers) < 0) {
            return -1;
        }
    }

    if (source->stage >= 0) {
        return mount_attach(source->stage, AT_FDCWD, name);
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
                source->stage < 0
                    ? "with limits.hard the stage is in memory, which needs Linux 6.6"
                    : "the state directory's file system has no extended attributes; set "
                      "CORDON_HOME to a directory on a local disk");
}

int overlay_build(const Mount *mount, const Source *source, Error *error)
{
    AUTO_FREE char *name = text_format("%zu", mount->root);
    if (lay_out(mount, source, name) < 0) {
        return fail_errno(error, "cannot lay out the stage of %s", mount->path);
    }
    if (require_attributes(mount, source, name, error) < 0) {
        return -1;
    }

    AUTO_FREE char *lower =
        mount->removed.count == 0
            ? text_format("lowerdir=%s-host", name)
            : text_format("lowerdir=%s-hiding/stand-ins:%s-hiding/whiteouts:%s-host", name, name,
                          name);
    AUTO_FREE char *upper = text_format("upperdir=%s/upper", name);
    AUTO_FREE char *work = text_format("workdir=%s/work", name);

    /* Without "volatile", unmounting would sync the whole file system that holds the stage. */
    const char *const options[] = {lower, upper, work, "userxattr", "volatile", "index=off", NULL};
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
