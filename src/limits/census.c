#include "limits/census.h"

#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/first_names.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "limits/disk.h"
#include "limits/members.h"

/* Positions in /proc/PID/stat, counted from the field after the name. */
enum {
    STAT_STATE = 0,
    STAT_PARENT = 1,
    STAT_GROUP = 2,
    STAT_FLAGS = 6,
    STAT_FIRST_TIME = 11, /* user and system time, then the same for reaped children */
    STAT_LAST_TIME = 14,
    STAT_THREADS = 17,
    STAT_VIRTUAL = 20,
    STAT_RESIDENT = 21,
};

/* The kernel's PF_FORKNOEXEC. */
enum { FLAG_HAS_NOT_EXECUTED = 0x40 };

#define LONGEST_WAIT_FOR_SHELLS (50 * MILLISECOND)

/* Once its first thread has exited, a process shows its memory and files only under the others. */
static char *find_living_thread(int processes, const char *process)
{
    AUTO_FREE char *threads = path_join(process, "task");
    AUTO_LIST List names = {0};
    list_directory(processes, threads, &names);
    return names.count > 0 ? path_join(threads, names.items[names.count - 1]) : text_copy(process);
}

static List read_stat(int processes, const char *process)
{
    AUTO_FREE char *path = path_join(process, "stat");
    AUTO_BUFFER Buffer text = {0};
    read_file(processes, path, MIB, &text);
    const char *name_end = strrchr(buffer_text(&text), ')');
    return list_split(name_end ? name_end + 1 : "", ' ');
}

static uint64_t field_of(const List *fields, size_t position)
{
    return position < fields->count ? strtoull(fields->items[position], NULL, 10) : 0;
}

static uint64_t resident_pages(int processes, const char *process, const List *fields)
{
    if (field_of(fields, STAT_RESIDENT) > 0 || field_of(fields, STAT_THREADS) < 2) {
        return field_of(fields, STAT_RESIDENT);
    }
    AUTO_FREE char *thread = find_living_thread(processes, process);
    AUTO_LIST List thread_fields = read_stat(processes, thread);
    return field_of(&thread_fields, STAT_RESIDENT);
}

Census census_take(int processes)
{
    Census census = {0};
    Nanoseconds tick = SECOND / sysconf(_SC_CLK_TCK);
    AUTO_MEMBERS Members all = members_list(processes);

    for (size_t i = 0; i < all.numbers.count; i++) {
        AUTO_LIST List fields = read_stat(all.proc, all.numbers.items[i]);
        census.tasks += field_of(&fields, STAT_THREADS);
        census.runnable += fields.count > 0 && fields.items[STAT_STATE][0] == 'R';
        census.resident +=
            resident_pages(all.proc, all.numbers.items[i], &fields) * (uint64_t)getpagesize();
        for (size_t field = STAT_FIRST_TIME; field <= STAT_LAST_TIME; field++) {
            census.cpu_time += (Nanoseconds)field_of(&fields, field) * tick;
        }
    }
    return census;
}

void census_kill(int processes)
{
    AUTO_MEMBERS Members all = members_list(processes);
    for (size_t i = 0; i < all.numbers.count; i++) {
        if (!text_equals(all.numbers.items[i], all.first)) {
            members_signal(&all, all.numbers.items[i], SIGKILL);
        }
    }
}

static bool can_be_stopped(const Members *all, const char *process, const List *fields)
{
    return fields->count > STAT_GROUP && fields->items[STAT_STATE][0] != 'T' &&
           !text_equals(process, all->first);
}

/* A shell that has been sent SIGSTOP, but has not run since, would still see its job stop. */
static void wait_for_shell(const Members *all, const List *job, Nanoseconds deadline)
{
    const char *parent = job->items[STAT_PARENT];
    while (clock_steady() < deadline) {
        AUTO_LIST List fields = read_stat(all->proc, parent);
        if (!can_be_stopped(all, parent, &fields) ||
            field_of(&fields, STAT_GROUP) == field_of(job, STAT_GROUP)) {
            return;
        }
        clock_sleep(MILLISECOND);
    }
}

/* Whether SIGSTOP will stop a thread that no tracer is going to resume. */
static bool has_free_thread(int processes, const char *process)
{
    AUTO_FREE char *threads = path_join(process, "task");
    AUTO_LIST List names = {0};
    list_directory(processes, threads, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = text_format("%s/%s/status", threads, names.items[i]);
        AUTO_BUFFER Buffer status = {0};
        read_file(processes, path, MIB, &status);
        if (text_labelled_number(buffer_text(&status), "TracerPid:") == 0 &&
            !strstr(buffer_text(&status), "\nState:\tT")) {
            return true;
        }
    }
    return false;
}

void census_stop(int processes, bool is_vehicle, List *stopped)
{
    Nanoseconds deadline = clock_steady() + LONGEST_WAIT_FOR_SHELLS;
    AUTO_MEMBERS Members all = members_list(processes);
    for (size_t i = 0; i < all.numbers.count; i++) {
        const char *process = all.numbers.items[i];
        AUTO_LIST List fields = read_stat(all.proc, process);
        if (!can_be_stopped(&all, process, &fields)) {
            continue;
        }
        wait_for_shell(&all, &fields, deadline);
        bool needs_resuming = !is_vehicle || has_free_thread(all.proc, process);
        members_signal(&all, process, SIGSTOP);
        if (needs_resuming && !list_contains(stopped, process)) {
            list_add(stopped, process);
        }
    }
}

void census_resume(int processes, List *stopped)
{
    if (stopped->count == 0) {
        return;
    }
    AUTO_MEMBERS Members all = members_open(processes);
    for (size_t i = stopped->count; i > 0; i--) {
        members_signal(&all, stopped->items[i - 1], SIGCONT);
    }
    list_done(stopped);
}

/* A process that may not be inspected is charged for all that it has resident. */
static void add_shares(MemoryShares *shares, int processes, const char *thread)
{
    AUTO_FREE char *exact = path_join(thread, "smaps_rollup");
    AUTO_FREE char *rough = path_join(thread, "status");
    AUTO_BUFFER Buffer text = {0};
    bool is_exact = read_file(processes, exact, MIB, &text) == 0;
    if (!is_exact && read_file(processes, rough, MIB, &text) < 0) {
        return;
    }

    const char *lines = buffer_text(&text);
    shares->anonymous += KIB * text_labelled_number(lines, is_exact ? "Pss_Anon:" : "RssAnon:");
    shares->anonymous += KIB * text_labelled_number(lines, is_exact ? "SwapPss:" : "VmSwap:");
    shares->shared += KIB * text_labelled_number(lines, is_exact ? "Pss_Shmem:" : "RssShmem:");
    shares->cached += KIB * text_labelled_number(lines, is_exact ? "Pss_File:" : "RssFile:");
}

/*
 * Between vfork and exec, a child shows all of its parent's memory as its own. Where the kernel
 * will not say, equal sizes are taken for that.
 */
static bool borrows_memory(const Members *all, const char *process)
{
    AUTO_LIST List own = read_stat(all->proc, process);
    if (!(field_of(&own, STAT_FLAGS) & FLAG_HAS_NOT_EXECUTED) || !field_of(&own, STAT_RESIDENT)) {
        return false;
    }
    int is_shared = members_share_memory(all, process, own.items[STAT_PARENT]);
    if (is_shared >= 0) {
        return is_shared;
    }
    AUTO_LIST List parent = read_stat(all->proc, own.items[STAT_PARENT]);
    return field_of(&own, STAT_VIRTUAL) == field_of(&parent, STAT_VIRTUAL) &&
           field_of(&own, STAT_RESIDENT) == field_of(&parent, STAT_RESIDENT);
}

MemoryShares census_memory_shares(int processes)
{
    MemoryShares shares = {0};
    AUTO_MEMBERS Members all = members_list(processes);
    for (size_t i = 0; i < all.numbers.count; i++) {
        if (!borrows_memory(&all, all.numbers.items[i])) {
            AUTO_FREE char *thread = find_living_thread(all.proc, all.numbers.items[i]);
            add_shares(&shares, all.proc, thread);
        }
    }
    return shares;
}

typedef struct {
    NamelessFiles totals;
    dev_t counted_elsewhere;
    Nanoseconds since;
    FirstNames seen;
} FileCount;

static void count_if_nameless(FileCount *count, int processes, const char *link)
{
    struct stat status;
    if (fstatat(processes, link, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
        status.st_nlink > 0 || status.st_blocks == 0 || status.st_dev == count->counted_elsewhere) {
        return;
    }

    AUTO_CLOSE int file = openat(processes, link, O_PATH | O_CLOEXEC);
    struct statfs file_system;
    if (file < 0 || fstatfs(file, &file_system) < 0 ||
        !disk_is_born_since(file, "", count->since, true) ||
        !first_names_is_new(&count->seen, &status)) {
        return;
    }

    bool is_in_memory = file_system.f_type == TMPFS_MAGIC;
    uint64_t *total = is_in_memory ? &count->totals.in_memory : &count->totals.on_disk;
    *total += (uint64_t)status.st_blocks * DEV_BSIZE;
}

NamelessFiles census_nameless_files(int processes, dev_t counted_elsewhere, Nanoseconds since)
{
    FileCount count = {.counted_elsewhere = counted_elsewhere, .since = since};
    AUTO_MEMBERS Members all = members_list(processes);

    for (size_t i = 0; i < all.numbers.count; i++) {
        AUTO_FREE char *thread = find_living_thread(all.proc, all.numbers.items[i]);
        AUTO_FREE char *directory = path_join(thread, "fd");
        AUTO_LIST List descriptors = {0};
        list_directory(all.proc, directory, &descriptors);
        for (size_t j = 0; j < descriptors.count; j++) {
            AUTO_FREE char *link = path_join(directory, descriptors.items[j]);
            count_if_nameless(&count, all.proc, link);
        }
    }
    first_names_done(&count.seen);
    return count.totals;
}
