#include "guest/call.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

enum { SMALLEST_PAGE = 4096 };

bool call_receive(int listener, Call *call)
{
    memset(call, 0, sizeof *call);
    call->listener = listener;
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call->notification) == 0;
}

bool call_is_waiting(const Call *call)
{
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notification.id) == 0;
}

void call_finish(const Call *call, int number)
{
    struct seccomp_notif_resp response = {.id = call->notification.id, .error = -number};
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void call_continue(const Call *call)
{
    struct seccomp_notif_resp response = {
        .id = call->notification.id,
        .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE,
    };
    ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Split at the page's end, since the kernel promises partial reads only between parts. */
ssize_t call_read(const Call *call, uint64_t address, void *bytes, size_t size)
{
    size_t first_size = MIN(size, SMALLEST_PAGE - address % SMALLEST_PAGE);
    char *start = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): not ours */
    struct iovec remote[] = {{start, first_size}, {start + first_size, size - first_size}};
    struct iovec local = {bytes, size};
    return process_vm_readv((pid_t)call->notification.pid, &local, 1, remote, LENGTH(remote), 0);
}

char *call_path(const Call *call, int directory, const char *path)
{
    unsigned thread = call->notification.pid;
    if (path[0] == '/') {
        return text_format("/proc/%u/root%s", thread, path);
    }
    if (directory == AT_FDCWD) {
        return text_format("/proc/%u/cwd/%s", thread, path);
    }
    return text_format("/proc/%u/fd/%d/%s", thread, directory, path);
}

/* Before Linux 6.9, only a process's first thread can have a pidfd. */
static pid_t process_of(unsigned thread)
{
    static const char label[] = "\nTgid:";

    AUTO_FREE char *path = text_format("/proc/%u/status", thread);
    AUTO_BUFFER Buffer status = {0};
    const char *line =
        read_file(AT_FDCWD, path, MIB, &status) < 0 ? NULL : strstr(buffer_text(&status), label);
    return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : -1;
}

int call_take_fd(const Call *call, int fd)
{
    AUTO_CLOSE int process = process_open((pid_t)call->notification.pid);
    if (process < 0) {
        process = process_open(process_of(call->notification.pid));
    }
    return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}
