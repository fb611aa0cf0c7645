/* One sandbox's cgroups: one in version 2, or one for each controller in version 1. */
#pragma once

#include <stdint.h>

#include "limits/hierarchy.h"

typedef struct {
    Hierarchy hierarchy;
    char *paths[CONTROL_COUNT]; /* NULL where no cgroup holds the limit */
    int birthplace;             /* version 2: the directory to clone into. Else -1 */
} Cgroup;

typedef struct {
    uint64_t memory;
    uint64_t tasks;
    double cpus; /* 0 for an equal share of all of them */
} CgroupLimits;

/* Chooses the paths, and makes nothing yet. `sandbox` is its ID. */
void cgroup_plan(Cgroup *cgroup, const MountTable *mounts, const char *sandbox);

/* Notes the paths in the sandbox's directory, for cgroup_remove_noted. */
int cgroup_note(const Cgroup *cgroup, const char *directory, Error *error);

/* Makes the cgroups. Where the system refuses one, its path becomes NULL. */
int cgroup_create(Cgroup *cgroup, const CgroupLimits *limits, Error *error);

/*
 * Version 1: adds up to CONTROL_COUNT descriptors, with which a process of one thread can join the
 * cgroups from any mount namespace. cgroup_join moves the caller, or returns -1 and sets errno.
 */
int cgroup_open_entrances(const Cgroup *cgroup, int *entrances, size_t *count, Error *error);
int cgroup_join(const int *entrances, size_t count);

/* Whether the kernel has killed for memory, or refused a process. False without that cgroup. */
bool cgroup_was_hit(const Cgroup *cgroup, Controller controller);

/* 0 if it is not known. */
uint64_t cgroup_peak_memory(const Cgroup *cgroup);

/* Both remove the cgroups, whose processes must have ended. They return false if one is left. */
bool cgroup_done(Cgroup *cgroup);
bool cgroup_remove_noted(const char *directory);
