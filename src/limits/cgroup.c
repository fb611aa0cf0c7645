#include "limits/cgroup.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#define NAME_PREFIX "cordon-"
#define NOTE_NAME "cgroups"

enum { CPU_PERIOD_MICROSECONDS = 100000, MOST_REMOVAL_PAUSES = 200 };

void cgroup_plan(Cgroup *cgroup, const MountTable *mounts, const char *sandbox)
{
    *cgroup = (Cgroup){.birthplace = -1};
    AUTO_FREE char *name = text_format(NAME_PREFIX "%s", sandbox);
    hierarchy_find(&cgroup->hierarchy, mounts, name);
    for (int i = 0; i < CONTROL_COUNT; i++) {
        const char *parent = cgroup->hierarchy.parents[i];
        cgroup->paths[i] = parent ? path_join(parent, name) : NULL;
    }
}

int cgroup_note(const Cgroup *cgroup, const char *directory, Error *error)
{
    AUTO_BUFFER Buffer lines = {0};
    for (int i = 0; i < CONTROL_COUNT; i++) {
        if (cgroup->paths[i]) {
            buffer_format(&lines, "%s\n", cgroup->paths[i]);
        }
    }

    AUTO_FREE char *note = path_join(directory, NOTE_NAME);
    if (lines.size > 0 && create_file(AT_FDCWD, note, 0600, lines.data) < 0) {
        return fail_errno(error, "cannot write %s", note);
    }
    return 0;
}

static int set_text(const char *directory, const char *name, const char *text)
{
    AUTO_FREE char *path = path_join(directory, name);
    return write_setting(AT_FDCWD, path, text);
}

static int set_number(const char *directory, const char *name, uint64_t number)
{
    AUTO_FREE char *text = text_format("%" PRIu64, number);
    return set_text(directory, name, text);
}

/* Swap must count too, or the limit would only slow a runaway down. Not every kernel has it. */
static int limit_memory(const char *path, bool is_unified, uint64_t bytes)
{
    if (is_unified) {
        if (set_number(path, "memory.swap.max", 0) < 0 && errno != ENOENT) {
            return -1;
        }
        return set_number(path, "memory.max", bytes);
    }

    if (set_number(path, "memory.limit_in_bytes", bytes) < 0) {
        return -1;
    }
    if (set_number(path, "memory.memsw.limit_in_bytes", bytes) < 0) {
        return set_number(path, "memory.swappiness", 0);
    }
    return 0;
}

static int limit_cpu(const char *path, bool is_unified, double cpus)
{
    uint64_t quota = (uint64_t)(cpus * CPU_PERIOD_MICROSECONDS);
    if (quota == 0) {
        return 0;
    }
    if (is_unified) {
        return set_number(path, "cpu.max", quota);
    }
    /* Version 1 refuses a quota above the parent's, and then that one holds. */
    return set_number(path, "cpu.cfs_quota_us", quota) < 0 && errno != EINVAL ? -1 : 0;
}

static int set_limit(const Cgroup *cgroup, Controller controller, const CgroupLimits *limits)
{
    const char *path = cgroup->paths[controller];
    switch (controller) {
    case CONTROL_MEMORY:
        return limit_memory(path, cgroup->hierarchy.is_unified, limits->memory);
    case CONTROL_PROCESSES:
        return set_number(path, "pids.max", limits->tasks);
    default:
        return limit_cpu(path, cgroup->hierarchy.is_unified, limits->cpus);
    }
}

int cgroup_create(Cgroup *cgroup, const CgroupLimits *limits, Error *error)
{
    for (int i = 0; i < CONTROL_COUNT; i++) {
        char **path = &cgroup->paths[i];
        if (*path && mkdir(*path, 0755) < 0 && errno != EEXIST) {
            free(take_text(path));
        }
        if (!*path) {
            continue;
        }

        if (set_limit(cgroup, (Controller)i, limits) < 0) {
            return fail_errno(error, "cannot set the limit of the cgroup %s", *path);
        }
        if (cgroup->hierarchy.is_unified && cgroup->birthplace < 0) {
            cgroup->birthplace = open(*path, O_PATH | O_DIRECTORY | O_CLOEXEC);
            if (cgroup->birthplace < 0) {
                return fail_errno(error, "cannot open the cgroup %s", *path);
            }
        }
    }
    return 0;
}

/* Moving one thread by `tasks` skips a system-wide lock that costs `cgroup.procs` 12 ms. */
int cgroup_open_entrances(const Cgroup *cgroup, int *entrances, size_t *count, Error *error)
{
    for (int i = 0; i < CONTROL_COUNT && !cgroup->hierarchy.is_unified; i++) {
        if (!cgroup->paths[i]) {
            continue;
        }
        AUTO_FREE char *path = path_join(cgroup->paths[i], "tasks");
        int entrance = open(path, O_WRONLY | O_CLOEXEC);
        if (entrance < 0) {
            return fail_errno(error, "cannot open %s", path);
        }
        entrances[(*count)++] = entrance;
    }
    return 0;
}

int cgroup_join(const int *entrances, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (write_all(entrances[i], "0", 1) < 0) {
            return -1;
        }
    }
    return 0;
}

static uint64_t read_counter(const char *directory, const char *name, const char *label)
{
    AUTO_FREE char *path = directory ? path_join(directory, name) : NULL;
    AUTO_BUFFER Buffer text = {0};
    if (!path || read_file(AT_FDCWD, path, MIB, &text) < 0) {
        return 0;
    }
    return text_labelled_number(buffer_text(&text), label);
}

bool cgroup_was_hit(const Cgroup *cgroup, Controller controller)
{
    const char *path = cgroup->paths[controller];
    if (controller == CONTROL_PROCESSES) {
        return read_counter(path, "pids.events", "max ") > 0;
    }
    const char *name = cgroup->hierarchy.is_unified ? "memory.events" : "memory.oom_control";
    return read_counter(path, name, "oom_kill ") > 0;
}

uint64_t cgroup_peak_memory(const Cgroup *cgroup)
{
    const char *name = cgroup->hierarchy.is_unified ? "memory.peak" : "memory.max_usage_in_bytes";
    return read_counter(cgroup->paths[CONTROL_MEMORY], name, "");
}

/* Processes that were killed a moment ago may still be on their way out. */
static bool remove_cgroup(const char *path)
{
    for (int pauses = 0; rmdir(path) < 0; pauses++) {
        if (errno != EBUSY || pauses == MOST_REMOVAL_PAUSES) {
            return errno != EBUSY;
        }
        clock_sleep(MILLISECOND);
    }
    return true;
}

bool cgroup_done(Cgroup *cgroup)
{
    bool is_gone = true;
    close_fd(&cgroup->birthplace);
    for (int i = 0; i < CONTROL_COUNT; i++) {
        AUTO_FREE char *path = take_text(&cgroup->paths[i]);
        is_gone = (!path || remove_cgroup(path)) && is_gone;
    }
    hierarchy_done(&cgroup->hierarchy);
    return is_gone;
}

bool cgroup_remove_noted(const char *directory)
{
    AUTO_FREE char *note = path_join(directory, NOTE_NAME);
    AUTO_FREE char *name = text_format(NAME_PREFIX "%s", path_name(directory));
    AUTO_BUFFER Buffer text = {0};
    read_file(AT_FDCWD, note, MIB, &text);

    bool is_gone = true;
    AUTO_LIST List paths = list_split(buffer_text(&text), '\n');
    for (size_t i = 0; i < paths.count; i++) {
        if (text_equals(path_name(paths.items[i]), name)) {
            is_gone = remove_cgroup(paths.items[i]) && is_gone;
        }
    }
    return is_gone;
}
