/* Where this process may make cgroups: beneath its own, or in a scope that systemd delegates. */
#pragma once

#include <stdbool.h>

#include "base/mounts.h"

typedef enum { CONTROL_MEMORY, CONTROL_PROCESSES, CONTROL_CPU, CONTROL_COUNT } Controller;

typedef struct {
    char *parents[CONTROL_COUNT]; /* NULL where the controller is not ours to use */
    bool is_unified;              /* cgroup v2, in which all the parents are one */
    char *rearranged;             /* a cgroup that we stepped out of, and must put back; or NULL */
} Hierarchy;

/* Never fails: what cannot be had stays NULL. It may move this process to another cgroup. */
void hierarchy_find(Hierarchy *hierarchy, const MountTable *mounts, const char *name);

/* Every cgroup made under the parents must be gone by now. */
void hierarchy_done(Hierarchy *hierarchy);
