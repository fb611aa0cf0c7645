#include "plan/grants.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/placing.h"

/*
 * Whoever wrote the workspace chose where its links lead. A trusted "read: [data]" must not come
 * to mean ~/.ssh because a later commit or run made `data` a link.
 */
static int refuse_link_out_of(const char *area, const List *links, const char *real, Error *error)
{
    for (size_t i = 0; i < links->count; i++) {
        if (path_below(links->items[i], area) && !path_below(real, area)) {
            return fail(error,
                        "a link leads it out of %s, where a sandbox can write, to %s; if you mean "
                        "that, name it instead",
                        area, real);
        }
    }
    return 0;
}

static int refuse_planted_link(const Plan *plan, const char *path, const char *real, Error *error)
{
    if (text_equals(path, real)) {
        return 0;
    }
    AUTO_LIST List links = {0};
    if (list_links_on_the_way(path, &links) < 0) {
        return fail(error, "%s", strerror(errno));
    }
    if (plan->workspace && refuse_link_out_of(plan->workspace, &links, real, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < plan->policy->write.count; i++) {
        AUTO_FREE char *area = realpath(plan->policy->write.items[i], NULL);
        if (area && refuse_link_out_of(area, &links, real, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int refuse_wrong_type(MountKind kind, mode_t mode, Error *error)
{
    if (kind == MOUNT_SOCKET) {
        return S_ISSOCK(mode) ? 0 : fail(error, "it is not a Unix socket");
    }
    if (S_ISSOCK(mode)) {
        return fail(error, "it is a socket; name it under files.sockets in a policy");
    }
    return S_ISDIR(mode) || S_ISREG(mode) ? 0 : fail(error, "it is not a file or a directory");
}

static int refuse_place(const Plan *plan, const char *real, Error *error)
{
    if (is_reserved(real)) {
        return fail(error, "the sandbox has its own %s; name something narrower", real);
    }
    if (plan->workspace && text_equals(real, plan->workspace)) {
        return fail(error, "it is the workspace; use --workspace staged, direct or readonly");
    }
    const Mount *present = layout_find(&plan->layout, real);
    if (present && text_equals(present->path, real) && present->kind == MOUNT_STAGED) {
        return fail(error, "it is staged with the workspace");
    }
    return 0;
}

static int add_grant(Plan *plan, MountKind kind, const char *path, Error *error)
{
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0) {
        return fail(error, "%s", strerror(errno));
    }
    if (refuse_place(plan, real, error) < 0 || refuse_wrong_type(kind, status.st_mode, error) < 0 ||
        refuse_planted_link(plan, path, real, error) < 0) {
        return -1;
    }

    const Mount *present = layout_find(&plan->layout, real);
    if (present && text_equals(present->path, real) && present->is_granted &&
        present->kind != kind) {
        return fail(error, "%s is already given in another way; keep one", real);
    }
    Mount *mount = place_host(plan, kind, real);
    if (!mount) {
        return fail(error, "%s", strerror(errno));
    }
    mount->is_granted = true;
    place_alias(plan, path, real);
    return 0;
}

/* A toolchain or an alias in a granted directory is the host's own anyway, and may be writable. */
static void drop_covered_extras(Plan *plan)
{
    for (size_t i = plan->layout.count; i > 0; i--) {
        const Mount *mount = &plan->layout.mounts[i - 1];
        if (!mount->is_toolchain && mount->kind != MOUNT_LINK) {
            continue;
        }
        AUTO_FREE char *parent = path_parent(mount->path);
        const Mount *outer = layout_find(&plan->layout, parent);
        if (outer && outer->is_granted) {
            layout_remove(&plan->layout, i - 1);
        }
    }
}

int plan_grants(Plan *plan, Error *error)
{
    const struct {
        const char *key;
        const List *paths;
        MountKind kind;
    } grants[] = {
        {"read", &plan->policy->read, MOUNT_READ},
        {"write", &plan->policy->write, MOUNT_WRITE},
        {"copy", &plan->policy->copy, MOUNT_COPY},
        {"sockets", &plan->policy->sockets, MOUNT_SOCKET},
    };

    for (size_t i = 0; i < LENGTH(grants); i++) {
        for (size_t j = 0; j < grants[i].paths->count; j++) {
            const char *path = grants[i].paths->items[j];
            if (add_grant(plan, grants[i].kind, path, error) < 0) {
                return fail_within(error, "%s %s", grants[i].key, path);
            }
        }
    }
    drop_covered_extras(plan);
    return 0;
}
