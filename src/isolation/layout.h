/*
 * What a sandbox's file system holds, as plain data that any tier can build. Whatever comes from
 * the host appears at its own real path, so one path names the same thing inside and outside.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/list.h"

#define OWN_DIRECTORY "/run/cordon"
#define GUEST_PATH OWN_DIRECTORY "/guest"
#define SANDBOX_HOSTNAME "cordon"

/* Runtimes count processors and caches there. */
#define PROCESSORS_PATH "/sys/devices/system/cpu"

typedef enum {
    /* From the host. */
    MOUNT_SYSTEM, /* read-only, with only the rights that any user has */
    MOUNT_DEVICE,
    MOUNT_READ,
    MOUNT_WRITE,
    MOUNT_STAGED, /* writes go to the stage */
    MOUNT_SOCKET,
    MOUNT_COPY,

    /* Made for the sandbox. */
    MOUNT_PRIVATE, /* a writable directory: empty, unless it has a store */
    MOUNT_FILE,    /* holds `text` */
    MOUNT_LINK,    /* points to `text` */
    MOUNT_MASK,    /* an empty, read-only file or directory over something hidden */
    MOUNT_PROCESSES,
    MOUNT_TERMINALS,
} MountKind;

/* What git expects to find in place of something hidden that it tracks. A file is blank. */
typedef struct {
    char *path;  /* below the mount; "" for a mask that is itself the file */
    mode_t mode; /* type and permissions */
    uint32_t size;
    time_t modified;
    char *target; /* of a link */
} StandIn;

typedef struct {
    MountKind kind;
    char *path;
    char *source; /* the host's path, in the rare case that it differs; else NULL */
    char *text;
    mode_t mode; /* type and permissions */
    uid_t owner; /* on the host */
    gid_t group;
    bool is_granted; /* the policy names it */
    bool is_toolchain;
    bool is_volume;
    bool is_seed; /* a file or a copy that is left out where an earlier start has left one */

    /* A staged or a private mount can be an overlay with its writes on disk. */
    char *store; /* the host's directory that holds "upper" and "work"; or NULL */
    List layers; /* the IDs of those beneath it, the lowest first */

    size_t root;  /* of a staged mount: its number in the stage */
    List removed; /* of a staged mount: paths below it that do not exist inside */
    StandIn *stand_ins;
    size_t stand_in_count;
} Mount;

/* Kept in path order, so that a mount comes after those it lies in. */
typedef struct {
    Mount *mounts;
    size_t count;
} Layout;

void layout_done(Layout *layout);

/*
 * Adds a mount, replacing any at the same path. The pointers that these functions return last
 * until the next addition.
 */
Mount *layout_add(Layout *layout, MountKind kind, const char *path);
void layout_remove(Layout *layout, size_t position);

/* Where a mount at this path is, or would be. Those below the path follow directly. */
size_t layout_position(const Layout *layout, const char *path);

/* The deepest mount at or above a path, or NULL. */
Mount *layout_find(const Layout *layout, const char *path);

/* The mount that this one lies in, or NULL. */
const Mount *layout_outer(const Layout *layout, const Mount *mount);

/* Whether the mount's place lies in what is the sandbox's alone, where things may be created. */
bool mount_is_on_own_ground(const Layout *layout, const Mount *mount);

/* Whether "/" is a mount. If so, it comes first. */
bool layout_has_own_root(const Layout *layout);

bool layout_has(const Layout *layout, MountKind kind);
bool layout_has_any(const Layout *layout, bool (*is_wanted)(const Mount *mount));

bool mount_is_from_host(const Mount *mount);

/* Whether it is private, and kept on disk. */
bool mount_is_kept(const Mount *mount);

/* Whether it is the host's and no part of the system, so that the caller's rights apply to it. */
bool mount_is_grant(const Mount *mount);

/* The user and group that a sandbox on the host's system is, in its own eyes. Neither is 0. */
uid_t sandbox_user(void);
gid_t sandbox_group(void);
