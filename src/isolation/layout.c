#include "isolation/layout.h"

#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/sorted.h"
#include "base/text.h"

/* Programs that see uid 0 expect to be able to chown, and browsers refuse to run. */
enum { ID_IN_PLACE_OF_ROOT = 1000 };

static void mount_done(Mount *mount)
{
    for (size_t i = 0; i < mount->stand_in_count; i++) {
        free(mount->stand_ins[i].path);
        free(mount->stand_ins[i].target);
    }
    free(mount->stand_ins);
    list_done(&mount->removed);
    list_done(&mount->layers);
    free(mount->store);
    free(mount->path);
    free(mount->source);
    free(mount->text);
}

void layout_done(Layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        mount_done(&layout->mounts[i]);
    }
    free(layout->mounts);
    *layout = (Layout){0};
}

static int compare_with_mount(const void *path, const void *mount)
{
    return path_compare(path, ((const Mount *)mount)->path);
}

size_t layout_position(const Layout *layout, const char *path)
{
    return sorted_position(path, layout->mounts, layout->count, sizeof(Mount), compare_with_mount);
}

Mount *layout_add(Layout *layout, MountKind kind, const char *path)
{
    Mount mount = {.kind = kind, .path = text_copy(path)};
    size_t position = layout_position(layout, path);
    if (position < layout->count && text_equals(layout->mounts[position].path, path)) {
        mount_done(&layout->mounts[position]);
    } else {
        size_t later = layout->count - position;
        APPEND(layout->mounts, layout->count, mount);
        memmove(layout->mounts + position + 1, layout->mounts + position, later * sizeof mount);
    }
    layout->mounts[position] = mount;
    return &layout->mounts[position];
}

void layout_remove(Layout *layout, size_t position)
{
    Mount *mount = &layout->mounts[position];
    mount_done(mount);
    layout->count--;
    memmove(mount, mount + 1, (layout->count - position) * sizeof *mount);
}

Mount *layout_find(const Layout *layout, const char *path)
{
    AUTO_FREE char *place = text_copy(path);
    for (;;) {
        size_t position = layout_position(layout, place);
        if (position < layout->count && text_equals(layout->mounts[position].path, place)) {
            return &layout->mounts[position];
        }
        char *slash = strrchr(place, '/');
        if (!slash || text_equals(place, "/")) {
            return NULL;
        }
        char *end = slash == place ? slash + 1 : slash; /* the root keeps its slash */
        *end = '\0';
    }
}

const Mount *layout_outer(const Layout *layout, const Mount *mount)
{
    AUTO_FREE char *parent = path_parent(mount->path);
    const Mount *outer = layout_find(layout, parent);
    return outer == mount ? NULL : outer;
}

bool mount_is_on_own_ground(const Layout *layout, const Mount *mount)
{
    const Mount *outer = layout_outer(layout, mount);
    return !outer || outer->kind == MOUNT_PRIVATE;
}

bool layout_has_own_root(const Layout *layout)
{
    return layout->count > 0 && text_equals(layout->mounts[0].path, "/");
}

bool layout_has(const Layout *layout, MountKind kind)
{
    for (size_t i = 0; i < layout->count; i++) {
        if (layout->mounts[i].kind == kind) {
            return true;
        }
    }
    return false;
}

bool layout_has_any(const Layout *layout, bool (*is_wanted)(const Mount *mount))
{
    for (size_t i = 0; i < layout->count; i++) {
        if (is_wanted(&layout->mounts[i])) {
            return true;
        }
    }
    return false;
}

bool mount_is_from_host(const Mount *mount)
{
    return mount && mount->kind <= MOUNT_COPY;
}

bool mount_is_kept(const Mount *mount)
{
    return mount->kind == MOUNT_PRIVATE && mount->store;
}

bool mount_is_grant(const Mount *mount)
{
    return mount_is_from_host(mount) && mount->kind != MOUNT_SYSTEM && mount->kind != MOUNT_DEVICE;
}

uid_t sandbox_user(void)
{
    return geteuid() == 0 ? ID_IN_PLACE_OF_ROOT : geteuid();
}

gid_t sandbox_group(void)
{
    return geteuid() == 0 || getegid() == 0 ? ID_IN_PLACE_OF_ROOT : getegid();
}
