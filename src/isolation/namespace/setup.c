#include "isolation/namespace/setup.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/process.h"
#include "channel/messages.h"
#include "isolation/namespace/landlock.h"
#include "isolation/namespace/root.h"
#include "isolation/seccomp/filters.h"

static int raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return handle < 0 ? -1 : ioctl(handle, SIOCSIFFLAGS, &request);
}

/* Not part of the clone, so that the supervisor can work while the slow network one is made. */
static int make_namespaces(Error *error)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0) {
        return fail_errno(error, "cannot make the sandbox's namespaces");
    }
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        return fail_errno(error, "cannot make the sandbox's mounts private");
    }
    if (raise_loopback() < 0 || sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0) {
        return fail_errno(error, "cannot set up the sandbox's loopback and name");
    }
    return 0;
}

static int drop_capabilities(Error *error)
{
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability) == 0) {
        capability++;
    }
    bool dropped_all = errno == EINVAL;

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (!dropped_all || syscall(SYS_capset, &header, none) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) {
        return fail_errno(error, "cannot drop the sandbox's capabilities");
    }
    return 0;
}

static int install_allowlist(bool nested, Error *error)
{
    if (filter_install(&ALLOWLIST_FILTERS[nested ? ALLOW_NESTED : 0], 0) < 0) {
        return fail_errno(error, "cannot install the seccomp allowlist");
    }
    return 0;
}

static int build_boundary(const Launch *launch, const Identity *identity, Channel *channel,
                          Frame *views, Error *error)
{
    if (make_namespaces(error) < 0) {
        return -1;
    }

    AUTO_FREE Source *sources = sources_gather(launch, channel, error);
    if (!sources || restraints_enter(launch->restraints, error) < 0) {
        return -1;
    }
    if (unshare(CLONE_NEWCGROUP) < 0) {
        return fail_errno(error, "cannot make the sandbox's cgroup namespace");
    }
    if (identity_assume(identity, error) < 0) {
        return -1;
    }

    mode_t callers_mask = umask(0);
    int scratch = root_enter(launch, sources, error);
    umask(callers_mask);
    if (scratch < 0) {
        return -1;
    }

    views->fds[0] = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    views->fds[1] = scratch;
    views->fd_count = 2;
    return views->fds[0] < 0 ? fail_errno(error, "cannot open the sandbox's /proc") : 0;
}

/* Signals that the supervisor ignores would stay ignored in every command. */
static void reset_signals(void)
{
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU, SIGCHLD, SIGINT, SIGQUIT};
    for (size_t i = 0; i < LENGTH(ignored); i++) {
        signal(ignored[i], SIG_DFL);
    }
}

/* The guest keeps its channel and three null streams. Executing it also wipes the caller's memory.
 */
static int execute_guest(int *socket, Error *error)
{
    if (dup2(*socket, GUEST_CHANNEL_FD) < 0 || fcntl(GUEST_CHANNEL_FD, F_SETFD, 0) < 0) {
        return fail_errno(error, "cannot hand the channel to the guest");
    }
    *socket = GUEST_CHANNEL_FD;

    close_all_but(socket, 1);
    if (open("/dev/null", O_RDWR) != STDIN_FILENO || dup(STDIN_FILENO) != STDOUT_FILENO ||
        dup(STDIN_FILENO) != STDERR_FILENO) {
        return fail_errno(error, "cannot open /dev/null in the sandbox");
    }

    execve(GUEST_PATH, (char *[]){"cordon-guest", NULL}, (char *[]){NULL});
    return fail_errno(error, "cannot execute cordon-guest");
}

static int set_up(const Launch *launch, const Identity *identity, Channel *channel, Error *error)
{
    if (setsid() < 0) {
        return fail_errno(error, "cannot leave the caller's session");
    }
    reset_signals();

    AUTO_FRAME Frame views = {.type = MESSAGE_DESCRIPTORS};
    if (build_boundary(launch, identity, channel, &views, error) < 0 ||
        drop_capabilities(error) < 0) {
        return -1;
    }

    /* Set late, since a change of user clears it. If the supervisor died before, the send fails. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) {
        return fail_errno(error, "cannot tie the sandbox to its supervisor");
    }
    if (landlock_enforce(launch->layout, launch->nested, error) < 0 ||
        install_allowlist(launch->nested, error) < 0 ||
        channel_send(channel->socket, &views, error) < 0) {
        return -1;
    }
    frame_done(&views);
    return execute_guest(&channel->socket, error);
}

void setup_run(const Launch *launch, const Identity *identity, int socket)
{
    Channel channel = {.socket = socket};
    Error error;
    set_up(launch, identity, &channel, &error);
    message_report(channel.socket, MESSAGE_FAILED, &error);
    _exit(EXIT_CORDON_FAILED);
}
