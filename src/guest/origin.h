/* Tells the sandbox's own socket files, and those that it was granted, from the host's. */
#pragma once

#include <sys/stat.h>

#include "base/list.h"

#define ORIGIN_STATUS (STATX_TYPE | STATX_INO | STATX_MNT_ID)

typedef struct {
    dev_t device;
    ino_t inode;
} GrantedSocket;

typedef struct {
    bool is_known;
    dev_t *host_devices; /* every file system that the host shares with the sandbox */
    size_t host_device_count;
    GrantedSocket *granted;
    size_t granted_count;
} Origins;

/*
 * To be called before any command runs. `own_mounts` names the granted sockets, and a directory on
 * each file system that was made for the sandbox. Without any, nothing is admitted.
 */
int origins_init(Origins *origins, const List *own_mounts, Error *error);

/* Whether `thread` may connect to a socket file, which must be held open meanwhile. */
bool origins_admit(const Origins *origins, unsigned thread, const struct statx *file);
