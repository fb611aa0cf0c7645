/* A policy's limits made concrete for this machine: their values, and what holds each. */
#pragma once

#include "limits/cgroup.h"
#include "policy/policy.h"

typedef enum {
    LIMIT_NONE,
    LIMIT_MEMORY,
    LIMIT_CPUS,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    LIMIT_TIME,
    LIMIT_COUNT,
} LimitKind;

/* What a vehicle is allowed on top of the limits, which are for what runs in it. Zero if none. */
typedef struct {
    uint64_t memory;
    uint64_t tasks;
    uint64_t tasks_for_each; /* on the host, for each task inside */
} Overhead;

typedef struct {
    Limits limits; /* with the defaults filled in, but for `cpus` */
    Cgroup cgroup;
    uint64_t most_inner_tasks; /* the limit on processes, and Cordon's own inside */
    uint64_t most_tasks;       /* that, as the host counts them */
    uint64_t most_memory;      /* likewise */
    uint64_t scratch_size;     /* of the memory that holds private files */
    uint64_t largest_file;     /* 0 for any size */
    bool is_stage_in_memory;
    bool has_no_namespaces; /* so the kernel counts its processes with the user's others */
    bool has_vehicle;
    Nanoseconds before_vehicle; /* by disk_clock: its memory is a file that is made after this */
} Restraints;

#define RESTRAINTS_NONE ((Restraints){.cgroup = {.birthplace = -1}})

typedef struct {
    const Limits *limits;
    const char *directory; /* on the disk that will hold the stage */
    bool has_terminal;
    bool has_no_namespaces;
    Overhead overhead;
    uint64_t most_default_memory; /* 0 for no bound */
} RestraintsRequest;

/* For one task or command. */
Nanoseconds default_time(bool has_terminal);

/* With `idle` and `lifetime` filled in. */
Limits limits_of_named(const Limits *limits);

/* Fills in all but the cgroups. */
int restraints_settle(Restraints *restraints, const RestraintsRequest *request, Error *error);

/*
 * `directory` is the sandbox's own, which is named for its ID. This fails if limits must be hard
 * and only a watchdog could hold one.
 */
int restraints_make_cgroups(Restraints *restraints, const MountTable *mounts, const char *directory,
                            Error *error);

/* Sets, on a child that has started nothing yet, the limits that its cgroups will not hold. */
int restraints_impose(const Restraints *restraints, pid_t pid, Error *error);

/* The limit's key under `limits` in a policy; NULL for LIMIT_NONE. */
const char *limit_name(LimitKind kind);

/* The limit as a person would write it. The caller frees it. */
char *restraints_describe(const Restraints *restraints, LimitKind kind);

/* {"memory": {"value": 1073741824, "mechanism": "cgroup-v2"}, ...} */
json_t *restraints_to_json(const Restraints *restraints);
