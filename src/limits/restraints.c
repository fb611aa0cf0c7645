#include "limits/restraints.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "limits/disk.h"

#define DEFAULT_DISK (20 * GIB)
#define DEFAULT_TIME (2 * HOUR)
#define DEFAULT_IDLE DAY

/* The kernel's bounds stand a little above a limit, so that passing the limit can be seen. */
#define DISK_SLACK (64 * KIB)

enum { DEFAULT_PROCESSES = 4096 };

Nanoseconds default_time(bool has_terminal)
{
    return has_terminal ? TIME_UNLIMITED : DEFAULT_TIME;
}

Limits limits_of_named(const Limits *limits)
{
    Limits filled = *limits;
    filled.idle = limits->idle ? limits->idle : DEFAULT_IDLE;
    filled.lifetime = limits->lifetime ? limits->lifetime : TIME_UNLIMITED;
    return filled;
}

static int fill_in_defaults(Limits *limits, const RestraintsRequest *request, Error *error)
{
    struct sysinfo machine;
    struct statvfs disk;
    if (sysinfo(&machine) < 0 || statvfs(request->directory, &disk) < 0) {
        return fail_errno(error, "cannot measure this machine's memory and disk");
    }

    if (limits->memory == 0) {
        limits->memory = (uint64_t)machine.totalram * machine.mem_unit / 2 / MIB * MIB;
        uint64_t most = request->most_default_memory;
        limits->memory = most ? MIN(most, limits->memory) : limits->memory;
    }
    if (limits->processes == 0) {
        limits->processes = DEFAULT_PROCESSES;
    }
    if (limits->disk == 0) {
        uint64_t half_of_free = (uint64_t)disk.f_bavail * disk.f_frsize / 2 / MIB * MIB;
        limits->disk = MAX(MIB, MIN(DEFAULT_DISK, half_of_free));
    }
    if (limits->time == 0) {
        limits->time = default_time(request->has_terminal);
    }
    return 0;
}

static const char *cgroup_or(const Cgroup *cgroup, Controller controller, const char *otherwise)
{
    if (!cgroup->paths[controller]) {
        return otherwise;
    }
    return cgroup->hierarchy.is_unified ? "cgroup-v2" : "cgroup-v1";
}

/* "cgroup-v2", "cgroup-v1", "rlimit", "tmpfs", "timer", "watchdog", or "none" for no limit. */
static const char *find_mechanism(const Restraints *restraints, LimitKind kind)
{
    switch (kind) {
    case LIMIT_MEMORY:
        return cgroup_or(&restraints->cgroup, CONTROL_MEMORY, "watchdog");
    case LIMIT_CPUS:
        return cgroup_or(&restraints->cgroup, CONTROL_CPU, "watchdog");
    case LIMIT_PROCESSES:
        return cgroup_or(&restraints->cgroup, CONTROL_PROCESSES,
                         restraints->has_no_namespaces ? "watchdog" : "rlimit");
    case LIMIT_DISK:
        return restraints->is_stage_in_memory ? "tmpfs" : "watchdog";
    default:
        return restraints->limits.time == TIME_UNLIMITED ? "none" : "timer";
    }
}

static int refuse_watchdogs(const Restraints *restraints, Error *error)
{
    for (LimitKind kind = LIMIT_MEMORY; kind < LIMIT_COUNT; kind++) {
        if (text_equals(find_mechanism(restraints, kind), "watchdog")) {
            return fail(error,
                        "limits.hard: only a watchdog could hold limits.%s here, since you have no "
                        "cgroup for it; see: cordon doctor",
                        limit_name(kind));
        }
    }
    return 0;
}

int restraints_settle(Restraints *restraints, const RestraintsRequest *request, Error *error)
{
    Limits *limits = &restraints->limits;
    *limits = *request->limits;
    if (fill_in_defaults(limits, request, error) < 0) {
        return -1;
    }

    /* The guest, and on a terminal the process that leads its session. */
    uint64_t tasks = limits->processes + (request->has_terminal ? 2 : 1);
    const Overhead *overhead = &request->overhead;
    restraints->has_vehicle = overhead->tasks > 0;
    restraints->before_vehicle = restraints->has_vehicle ? disk_clock() : 0;
    restraints->most_inner_tasks = tasks;
    restraints->most_tasks =
        restraints->has_vehicle ? overhead->tasks + tasks * overhead->tasks_for_each : tasks;
    restraints->most_memory = limits->memory + overhead->memory;
    restraints->scratch_size = limits->disk + DISK_SLACK;
    restraints->has_no_namespaces = request->has_no_namespaces;
    restraints->is_stage_in_memory = limits->hard;
    /* By default there is no bound on one file, since it would break sparse files. */
    restraints->largest_file = request->limits->disk ? limits->disk + DISK_SLACK : 0;
    return 0;
}

int restraints_make_cgroups(Restraints *restraints, const MountTable *mounts, const char *directory,
                            Error *error)
{
    const Limits *limits = &restraints->limits;
    uint64_t mediators = restraints->has_no_namespaces ? 1 : 0;
    CgroupLimits held = {restraints->most_memory, restraints->most_tasks + mediators, limits->cpus};
    cgroup_plan(&restraints->cgroup, mounts, path_name(directory));
    if (cgroup_note(&restraints->cgroup, directory, error) < 0 ||
        hierarchy_note(&restraints->cgroup.hierarchy, directory, error) < 0 ||
        cgroup_create(&restraints->cgroup, &held, error) < 0) {
        return -1;
    }
    return limits->hard ? refuse_watchdogs(restraints, error) : 0;
}

static int lower_limit(pid_t pid, enum __rlimit_resource resource, uint64_t most)
{
    struct rlimit limit;
    if (prlimit(pid, resource, NULL, &limit) < 0) {
        return -1;
    }
    limit.rlim_cur = MIN(limit.rlim_cur, most);
    limit.rlim_max = MIN(limit.rlim_max, most);
    return prlimit(pid, resource, &limit, NULL);
}

/* A real-time task would be above every fair share, and a cgroup of version 1 refuses it. */
static int forbid_real_time(pid_t pid)
{
    int policy = sched_getscheduler(pid);
    if ((policy == SCHED_FIFO || policy == SCHED_RR) &&
        sched_setscheduler(pid, SCHED_OTHER, &(struct sched_param){0}) < 0) {
        return -1;
    }
    return lower_limit(pid, RLIMIT_RTPRIO, 0);
}

/* This spares the watchdog most of its work. Starting from the current one spreads siblings out. */
static int keep_to_processors(pid_t pid, double cpus)
{
    cpu_set_t allowed;
    cpu_set_t chosen = {0};
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) {
        return -1;
    }

    int first = MAX(sched_getcpu(), 0);
    for (int i = 0; i < CPU_SETSIZE && CPU_COUNT(&chosen) < cpus; i++) {
        size_t processor = (size_t)(first + i) % CPU_SETSIZE;
        if (CPU_ISSET(processor, &allowed)) {
            CPU_SET(processor, &chosen);
        }
    }
    return sched_setaffinity(pid, sizeof chosen, &chosen);
}

/*
 * One more than the limit, so that the watchdog can tell "refused" from "just enough". Where the
 * count is the whole user's, it only keeps half for that user's work outside any sandbox.
 */
static uint64_t bound_on_processes(const Restraints *restraints)
{
    struct rlimit own = {RLIM_INFINITY, RLIM_INFINITY};
    if (!restraints->has_no_namespaces) {
        return restraints->most_tasks + 1;
    }
    getrlimit(RLIMIT_NPROC, &own);
    return own.rlim_cur == RLIM_INFINITY ? RLIM_INFINITY : own.rlim_cur / 2;
}

int restraints_impose(const Restraints *restraints, pid_t pid, Error *error)
{
    const Cgroup *cgroup = &restraints->cgroup;
    if (forbid_real_time(pid) < 0) {
        return fail_errno(error, "cannot give the sandbox an ordinary priority");
    }

    if (!cgroup->paths[CONTROL_PROCESSES] &&
        lower_limit(pid, RLIMIT_NPROC, bound_on_processes(restraints)) < 0) {
        return fail_errno(error, "cannot limit the sandbox's processes");
    }
    /* A vehicle's memory is a file too, so there the ferry sets this inside. */
    if (restraints->largest_file && !restraints->has_vehicle &&
        lower_limit(pid, RLIMIT_FSIZE, restraints->largest_file) < 0) {
        return fail_errno(error, "cannot limit the sandbox's files");
    }
    if (!cgroup->paths[CONTROL_CPU] && restraints->limits.cpus > 0 &&
        keep_to_processors(pid, restraints->limits.cpus) < 0) {
        return fail_errno(error, "cannot limit the sandbox's processors");
    }

    /* If memory runs out between two looks of the watchdog, the sandbox should go first. */
    if (!cgroup->paths[CONTROL_MEMORY]) {
        AUTO_FREE char *path = text_format("/proc/%d/oom_score_adj", pid);
        write_setting(AT_FDCWD, path, "1000");
    }
    return 0;
}

const char *limit_name(LimitKind kind)
{
    static const char *const names[LIMIT_COUNT] = {
        NULL, "memory", "cpus", "processes", "disk", "time",
    };
    return names[kind];
}

char *restraints_describe(const Restraints *restraints, LimitKind kind)
{
    const Limits *limits = &restraints->limits;
    switch (kind) {
    case LIMIT_MEMORY:
        return format_size(limits->memory);
    case LIMIT_CPUS:
        return limits->cpus > 0 ? text_format("%g", limits->cpus) : text_copy("a fair share");
    case LIMIT_PROCESSES:
        return text_format("%" PRIu64, limits->processes);
    case LIMIT_DISK:
        return format_size(limits->disk);
    default:
        return limits->time == TIME_UNLIMITED ? text_copy("none") : format_duration(limits->time);
    }
}

json_t *restraints_to_json(const Restraints *restraints)
{
    AUTO_JSON json_t *values = limits_to_json(&restraints->limits);
    json_t *object = json_object();
    for (LimitKind kind = LIMIT_MEMORY; kind < LIMIT_COUNT; kind++) {
        json_t *entry = json_pack("{sOss}", "value", json_object_get(values, limit_name(kind)),
                                  "mechanism", find_mechanism(restraints, kind));
        json_object_set_new(object, limit_name(kind), entry);
    }
    return object;
}
