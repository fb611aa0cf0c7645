#include "limits/watchdog.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "base/process.h"
#include "channel/messages.h"
#include "limits/census.h"

#define LONGEST_THROTTLE (5 * WATCHDOG_TICK)

enum { CROWDED_PER_PROCESSOR = 4, NICE_WHEN_CROWDED = 15, TICKS_PER_SEARCH = 5 };

/* What one look leaves for the next. */
typedef struct {
    unsigned ticks;
    NamelessFiles nameless;
    Nanoseconds looked;
    Nanoseconds cpu_time;
    Nanoseconds cpu_debt;
} History;

int watchdog_init(Watchdog *watchdog, const Restraints *restraints, Watched sandbox, Error *error)
{
    int sharing = MAP_SHARED | MAP_ANONYMOUS;
    void *readings = mmap(NULL, sizeof(Readings), PROT_READ | PROT_WRITE, sharing, -1, 0);
    if (readings == MAP_FAILED) {
        return fail_errno(error, "cannot set up the watchdog");
    }
    watchdog->restraints = restraints;
    watchdog->sandbox = sandbox;
    watchdog->started = clock_steady();
    watchdog->readings = readings;
    return 0;
}

static bool has_cgroup(const Watchdog *watchdog, Controller controller)
{
    return watchdog->restraints->cgroup.paths[controller] != NULL;
}

static uint64_t scratch_used(const Watchdog *watchdog)
{
    struct statvfs status;
    if (fstatvfs(watchdog->sandbox.scratch, &status) < 0) {
        return 0;
    }
    return (uint64_t)(status.f_blocks - status.f_bfree) * status.f_frsize;
}

static bool is_over_memory(const Watchdog *watchdog, const Census *census, const History *history)
{
    if (has_cgroup(watchdog, CONTROL_MEMORY)) {
        return cgroup_was_hit(&watchdog->restraints->cgroup, CONTROL_MEMORY);
    }

    uint64_t limit = watchdog->restraints->limits.memory;
    uint64_t in_files = scratch_used(watchdog) + history->nameless.in_memory;
    uint64_t used = census->resident + in_files;
    if (used > limit) {
        /* Shared memory is mostly those same files, mapped. */
        MemoryShares shares = census_memory_shares(watchdog->sandbox.processes);
        used = shares.anonymous + MAX(shares.shared, in_files);
    }
    watchdog->readings->peak_memory = MAX(watchdog->readings->peak_memory, used);
    return used > limit;
}

static bool is_over_processes(const Watchdog *watchdog, const Census *census)
{
    return census->tasks > watchdog->restraints->most_tasks ||
           cgroup_was_hit(&watchdog->restraints->cgroup, CONTROL_PROCESSES);
}

static bool is_over_disk(Watchdog *watchdog, const History *history, bool is_final)
{
    uint64_t limit = watchdog->restraints->limits.disk;
    uint64_t used = scratch_used(watchdog) + history->nameless.on_disk;
    used += disk_meter_read(&watchdog->disk, limit - MIN(limit, used), is_final);
    watchdog->readings->disk = used;
    return used > limit;
}

static Nanoseconds time_left(const Watchdog *watchdog)
{
    Nanoseconds limit = watchdog->restraints->limits.time;
    return limit == TIME_UNLIMITED ? DAY : limit - (clock_steady() - watchdog->started);
}

/* Returns true if the sandbox ended meanwhile. */
static bool rest(const Watchdog *watchdog, Nanoseconds pause)
{
    return wait_readable(watchdog->sandbox.pidfd, MAX(0, MIN(pause, time_left(watchdog))));
}

static void tell_guest(const Watchdog *watchdog, MessageType type, uint32_t value)
{
    Error ignored;
    message_send(watchdog->sandbox.channel, type, 0, value, &ignored);
}

/* Stops every process for as long as it takes to pay back the time used beyond the limit. */
static void throttle(const Watchdog *watchdog, const Census *census, History *history)
{
    double cpus = watchdog->restraints->limits.cpus;
    Nanoseconds now = clock_steady();
    Nanoseconds earned = (Nanoseconds)(cpus * (double)(now - history->looked));
    Nanoseconds spent = MAX(0, census->cpu_time - history->cpu_time);
    Nanoseconds allowance = (Nanoseconds)(cpus * WATCHDOG_TICK);
    history->cpu_debt = MAX(0, history->cpu_debt + spent - earned);
    history->looked = now;
    history->cpu_time = census->cpu_time;
    if (history->cpu_debt <= allowance) {
        return;
    }

    Nanoseconds pause = (Nanoseconds)((double)history->cpu_debt / cpus);
    watchdog->readings->last_throttled = now;
    tell_guest(watchdog, MESSAGE_SIGNAL_ALL, SIGSTOP);
    rest(watchdog, pause);
    tell_guest(watchdog, MESSAGE_SIGNAL_ALL, SIGCONT);
}

static void share_processors(const Watchdog *watchdog, const Census *census, History *history)
{
    if (census->runnable > (uint64_t)get_nprocs() * CROWDED_PER_PROCESSOR) {
        tell_guest(watchdog, MESSAGE_LOWER_PRIORITY, NICE_WHEN_CROWDED);
    }
    if (watchdog->restraints->limits.cpus > 0) {
        throttle(watchdog, census, history);
    }
}

static Census take_census(const Watchdog *watchdog)
{
    Census census = census_take(watchdog->sandbox.processes);
    watchdog->readings->cpu_time = MAX(watchdog->readings->cpu_time, census.cpu_time);
    return census;
}

static LimitKind look(Watchdog *watchdog, History *history)
{
    struct stat scratch;
    if (history->ticks++ % TICKS_PER_SEARCH == 0 &&
        fstat(watchdog->sandbox.scratch, &scratch) == 0) {
        history->nameless = census_nameless_files(watchdog->sandbox.processes, scratch.st_dev);
    }

    bool has_all = has_cgroup(watchdog, CONTROL_MEMORY) && has_cgroup(watchdog, CONTROL_CPU) &&
                   has_cgroup(watchdog, CONTROL_PROCESSES);
    Census census = has_all ? (Census){0} : take_census(watchdog);
    if (is_over_memory(watchdog, &census, history)) {
        return LIMIT_MEMORY;
    }
    if (is_over_processes(watchdog, &census)) {
        return LIMIT_PROCESSES;
    }
    if (is_over_disk(watchdog, history, false)) {
        return LIMIT_DISK;
    }
    if (!has_cgroup(watchdog, CONTROL_CPU)) {
        share_processors(watchdog, &census, history);
    }
    return time_left(watchdog) <= 0 ? LIMIT_TIME : LIMIT_NONE;
}

static _Noreturn void watch(Watchdog *watchdog, int supervisor)
{
    const Watched *sandbox = &watchdog->sandbox;
    int kept[] = {sandbox->pidfd, sandbox->channel, sandbox->processes, sandbox->scratch,
                  supervisor};
    close_all_but(kept, LENGTH(kept));
    setsid();

    History history = {.looked = watchdog->started};
    LimitKind fired = LIMIT_NONE;
    while ((fired = look(watchdog, &history)) == LIMIT_NONE) {
        if (rest(watchdog, WATCHDOG_TICK)) {
            _exit(EXIT_SUCCESS);
        }
    }

    /* Processes that die with the sandbox are reaped without their times being added up. */
    if (fired != LIMIT_PROCESSES) {
        take_census(watchdog);
    }
    watchdog->readings->fired = fired;
    process_signal(sandbox->pidfd, SIGKILL);
    process_signal(supervisor, SIGCONT);
    _exit(EXIT_SUCCESS);
}

int watchdog_start(Watchdog *watchdog, Error *error)
{
    if (watchdog->pid > 0) {
        return 0;
    }

    AUTO_CLOSE int supervisor = process_open(getpid());
    pid_t pid = supervisor < 0 ? -1 : fork();
    if (pid == 0) {
        watch(watchdog, supervisor);
    }
    if (pid < 0) {
        return fail_errno(error, "cannot start the watchdog");
    }
    watchdog->pid = pid;
    watchdog->pidfd = process_open(pid);
    return watchdog->pidfd < 0 ? fail_errno(error, "cannot keep track of the watchdog") : 0;
}

bool watchdog_is_throttling(const Watchdog *watchdog)
{
    Nanoseconds last = watchdog->readings->last_throttled;
    return last > 0 && clock_steady() - last < LONGEST_THROTTLE;
}

static void end_process(Watchdog *watchdog)
{
    if (watchdog->pid > 0) {
        kill(watchdog->pid, SIGKILL);
        process_wait(watchdog->pid);
    }
    watchdog->pid = 0;
    close_fd(&watchdog->pidfd);
}

void watchdog_stop(Watchdog *watchdog, bool has_command_failed)
{
    end_process(watchdog);
    if (watchdog->readings->fired == LIMIT_NONE && has_command_failed) {
        Census census = take_census(watchdog);
        /* The command itself has gone by now, and was one of them. */
        census.tasks++;
        watchdog->readings->fired =
            is_over_processes(watchdog, &census) ? LIMIT_PROCESSES : LIMIT_NONE;
    }
}

void watchdog_look_back(Watchdog *watchdog)
{
    const Cgroup *cgroup = &watchdog->restraints->cgroup;
    Readings *readings = watchdog->readings;
    if (readings->fired != LIMIT_NONE) {
        return;
    }

    if (cgroup_was_hit(cgroup, CONTROL_MEMORY)) {
        readings->fired = LIMIT_MEMORY;
    } else if (cgroup_was_hit(cgroup, CONTROL_PROCESSES)) {
        readings->fired = LIMIT_PROCESSES;
    } else if (is_over_disk(watchdog, &(History){0}, true)) {
        readings->fired = LIMIT_DISK;
    }
}

void watchdog_done(Watchdog *watchdog)
{
    end_process(watchdog);
    disk_meter_done(&watchdog->disk);
    if (watchdog->readings) {
        munmap(watchdog->readings, sizeof(Readings));
    }
    *watchdog = WATCHDOG_NONE;
}
