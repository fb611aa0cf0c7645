#include "plan/placing.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/sorted.h"
#include "base/text.h"

Mount *place_host(Plan *plan, MountKind kind, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        return NULL;
    }
    if (S_ISLNK(status.st_mode)) {
        errno = ELOOP;
        return NULL;
    }

    Mount *mount = layout_add(&plan->layout, kind, path);
    mount->mode = status.st_mode;
    mount->owner = status.st_uid;
    mount->group = status.st_gid;
    return mount;
}

void place_text(Plan *plan, const char *path, const char *text)
{
    Mount *mount = layout_add(&plan->layout, MOUNT_FILE, path);
    mount->mode = S_IFREG | 0644;
    mount->text = text_copy(text);
}

void place_link(Plan *plan, const char *path, const char *target)
{
    Mount *mount = layout_add(&plan->layout, MOUNT_LINK, path);
    mount->mode = S_IFLNK | 0777;
    mount->text = text_copy(target);
}

/* Inside something of the host's, the host's own links are there already. */
void place_alias(Plan *plan, const char *alias, const char *real)
{
    const Mount *outer = layout_find(&plan->layout, alias);
    bool is_free = !outer || (outer->kind == MOUNT_PRIVATE && !text_equals(outer->path, alias));
    if (is_free && !text_equals(alias, real)) {
        place_link(plan, alias, real);
    }
}

void pin_parents(Plan *plan, const char *path)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *parent = text_copy_part(path, (size_t)(slash - path));
        const Mount *outer = layout_find(&plan->layout, parent);
        if (!outer || outer->kind != MOUNT_WRITE || text_equals(outer->path, parent)) {
            continue;
        }

        Mount like = *outer;
        Mount *pin = layout_add(&plan->layout, MOUNT_WRITE, parent);
        pin->mode = like.mode;
        pin->owner = like.owner;
        pin->group = like.group;
    }
}

static bool is_asked_for(const Plan *plan, const Mount *mount)
{
    return mount->is_granted || (plan->workspace && text_equals(mount->path, plan->workspace));
}

/* A git directory outside the workspace is the only other staged root. */
static void forget_git(Plan *plan)
{
    git_repository_done(&plan->git);
    if (plan->roots.count > 0) {
        list_done(&plan->roots);
        list_add(&plan->roots, plan->workspace);
    }
}

/* What Cordon added by itself, such as a toolchain, gives way. */
static int clear_below(Plan *plan, const char *path, Error *error)
{
    size_t first = layout_position(&plan->layout, path);
    size_t end = first;
    while (end < plan->layout.count && path_below(plan->layout.mounts[end].path, path)) {
        end++;
    }
    for (size_t i = end; i > first; i--) {
        const Mount *mount = &plan->layout.mounts[i - 1];
        if (is_asked_for(plan, mount)) {
            return fail(error, "%s cannot be given to the sandbox, since %s is hidden from it",
                        mount->path, path);
        }
        if (plan->git.common && text_equals(mount->path, plan->git.common)) {
            forget_git(plan);
        }
        if (mount_is_from_host(mount) || mount->kind == MOUNT_MASK) {
            layout_remove(&plan->layout, i - 1);
        }
    }
    return 0;
}

bool is_concealed(const Plan *plan, const char *path)
{
    return path_is_within(path, &plan->hidden);
}

int conceal(Plan *plan, const char *path, Error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0 || is_concealed(plan, path)) {
        return 0;
    }
    if (clear_below(plan, path, error) < 0) {
        return -1;
    }

    Mount *outer = layout_find(&plan->layout, path);
    if (!mount_is_from_host(outer)) {
        return 0;
    }
    sorted_add(&plan->hidden, path);
    if (outer->kind == MOUNT_STAGED) {
        list_add(&outer->removed, path_below(path, outer->path));
        return 0;
    }

    /* A mask moves with its directory, and at the new path the next run would not hide it. */
    pin_parents(plan, path);
    layout_add(&plan->layout, MOUNT_MASK, path)->mode = S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG;
    return 0;
}

static void pin_link(Plan *plan, const char *path)
{
    const Mount *outer = layout_find(&plan->layout, path);
    struct stat status;
    if (!outer || is_concealed(plan, path) || stat_exactly(AT_FDCWD, path, &status) < 0 ||
        !S_ISLNK(status.st_mode)) {
        return;
    }

    if (outer->kind == MOUNT_STAGED) {
        sorted_add(&plan->hidden, path);
    } else if (outer->kind == MOUNT_WRITE) {
        Mount like = *outer;
        pin_parents(plan, path);
        Mount *pin = layout_add(&plan->layout, MOUNT_READ, path);
        pin->mode = status.st_mode;
        pin->owner = like.owner;
        pin->group = like.group;
    }
}

int pin_links(Plan *plan, const char *path, Error *error)
{
    AUTO_LIST List links = {0};
    if (list_links_on_the_way(path, &links) < 0) {
        return fail_errno(error, "cannot follow %s", path);
    }
    for (size_t i = 0; i < links.count; i++) {
        pin_link(plan, links.items[i]);
    }
    return 0;
}

bool lies_in_writable_grant(const Plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->layout.count; i++) {
        const Mount *mount = &plan->layout.mounts[i];
        if (mount->kind == MOUNT_WRITE && path_below(path, mount->path)) {
            return true;
        }
    }
    return false;
}

bool is_reserved(const char *path)
{
    return path_below(GUEST_PATH, path) || path_below(path, OWN_DIRECTORY) ||
           path_below(path, "/proc") || path_below(path, "/sys") ||
           (path_below(path, "/dev") && !text_after(path, "/dev/shm/"));
}
