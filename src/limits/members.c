#include "limits/members.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/nsfs.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

/* Linux 6.11: the caller's number for a process of another PID namespace. */
#ifndef NS_GET_PID_FROM_PIDNS
#define NS_GET_PID_FROM_PIDNS _IOR(NSIO, 0x6, int)
#endif

/* The kernel has no more numbers, so a longer walk would be going in circles. */
enum { MOST_MEMBERS = 1 << 22 };

static uint64_t read_status(int directory, const char *path, const char *label)
{
    AUTO_BUFFER Buffer text = {0};
    read_file(directory, path, MIB, &text);
    return text_labelled_number(buffer_text(&text), label);
}

/* The directory of a guest that has gone is empty, and so has no members either way. */
Members members_open(int processes)
{
    uint64_t guest = read_status(processes, "status", "Pid:");
    return (Members){
        .proc = openat(processes, guest ? ".." : ".", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .first = text_format("%llu", (unsigned long long)(guest ? guest : 1)),
        .is_host = guest != 0,
    };
}

static void add_children(Members *members, const char *process)
{
    AUTO_FREE char *path = path_join(process, "task");
    AUTO_LIST List threads = {0};
    list_directory(members->proc, path, &threads);
    for (size_t i = 0; i < threads.count; i++) {
        AUTO_FREE char *file = text_format("%s/%s/children", path, threads.items[i]);
        AUTO_BUFFER Buffer text = {0};
        read_file(members->proc, file, 64 * MIB, &text);
        AUTO_LIST List children = list_split(buffer_text(&text), ' ');
        list_add_all(&members->numbers, &children);
    }
}

Members members_list(int processes)
{
    Members members = members_open(processes);
    if (members.is_host) {
        list_add(&members.numbers, members.first);
        for (size_t i = 0; i < members.numbers.count && i < MOST_MEMBERS; i++) {
            add_children(&members, members.numbers.items[i]);
        }
        return members;
    }

    AUTO_LIST List names = {0};
    list_directory(processes, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        if (isdigit((unsigned char)names.items[i][0])) {
            list_add(&members.numbers, names.items[i]);
        }
    }
    return members;
}

void members_done(Members *members)
{
    close_fd(&members->proc);
    free(members->first);
    list_done(&members->numbers);
}

void members_prepare_to_inspect(int processes)
{
    uid_t user = (uid_t)read_status(processes, "status", "Uid:");
    if (geteuid() == 0 && user != 0) {
        setfsgid((gid_t)read_status(processes, "status", "Gid:"));
        setfsuid(user);
    }
}

void members_prepare_to_trace(int processes)
{
    uid_t user = (uid_t)read_status(processes, "status", "Uid:");
    gid_t group = (gid_t)read_status(processes, "status", "Gid:");
    if (geteuid() == 0 && user != 0 && setresgid(group, (gid_t)-1, (gid_t)-1) == 0) {
        (void)TEMP_FAILURE_RETRY(setresuid(user, (uid_t)-1, (uid_t)-1));
    }
}

static bool descends_from_guest(const Members *members, int process)
{
    uint64_t guest = strtoull(members->first, NULL, 10);
    uint64_t parent = read_status(process, "status", "PPid:");
    for (int steps = 0; parent > 1 && parent != guest && steps < MOST_MEMBERS; steps++) {
        AUTO_FREE char *path = text_format("%llu/status", (unsigned long long)parent);
        parent = read_status(members->proc, path, "PPid:");
    }
    return parent == guest;
}

/* A directory under /proc serves as a process descriptor. */
void members_signal(const Members *members, const char *number, int signal)
{
    AUTO_CLOSE int handle = openat(members->proc, number, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (handle >= 0 && (!members->is_host || descends_from_guest(members, handle))) {
        process_signal(handle, signal);
    }
}

static pid_t find_outer_number(const Members *members, const char *number)
{
    long inner = strtol(number, NULL, 10);
    if (members->is_host) {
        return (pid_t)inner;
    }
    AUTO_CLOSE int space = openat(members->proc, "1/ns/pid", O_RDONLY | O_CLOEXEC);
    return space < 0 ? -1 : ioctl(space, NS_GET_PID_FROM_PIDNS, inner);
}

int members_share_memory(const Members *members, const char *one, const char *other)
{
    pid_t first = find_outer_number(members, one);
    pid_t second = find_outer_number(members, other);
    long order = first > 0 && second > 0 ? syscall(SYS_kcmp, first, second, KCMP_VM, 0, 0) : -1;
    return order < 0 ? -1 : order == 0;
}
