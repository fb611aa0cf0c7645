#include "isolation/namespace/setup.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/capabilities.h"
#include "base/file.h"
#include "base/process.h"
#include "channel/messages.h"
#include "isolation/namespace/landlock.h"
#include "isolation/namespace/root.h"
#include "isolation/namespace/wiring.h"
#include "limits/cgroup.h"

/* Not part of the clone, so that the supervisor can work while the slow network one is made. */
static int make_namespaces(Error *error)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0) {
        return fail_errno(error, "cannot make the sandbox's namespaces");
    }
    if (sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)) < 0) {
        return fail_errno(error, "cannot set the sandbox's host name");
    }
    return 0;
}

uint32_t setup_withheld_capabilities(const Blueprint *blueprint)
{
    if (blueprint->accounts == ACCOUNTS_APART) {
        return 1U << CAP_SYS_NICE;
    }
    /* The kernel asks for this of whoever gives root another number. */
    return blueprint->accounts == ACCOUNTS_ALIKE && !blueprint->nested ? 1U << CAP_SETFCAP : 0;
}

AllowlistOption setup_allowlist(const Blueprint *blueprint)
{
    if (blueprint->nested) {
        return ALLOW_NESTED;
    }
    return blueprint->accounts == ACCOUNTS_ALIKE ? ALLOW_RENUMBERING : ALLOW_NO_MORE;
}

/*
 * An image's root has what a package manager needs, which counts only for the files and processes
 * of the sandbox's own users. Tracing is for the guest, which takes it from every command.
 */
uint32_t setup_capabilities(const Blueprint *blueprint)
{
    static const unsigned of_root[] = {
        CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,  CAP_FSETID,           CAP_KILL,
        CAP_SETGID, CAP_SETUID,       CAP_SETPCAP, CAP_NET_BIND_SERVICE, CAP_SYS_PTRACE,
    };
    if (!blueprint->is_own_root) {
        return 0;
    }
    /* Without this, root cannot be root in a namespace that it makes. */
    uint32_t kept = blueprint->nested ? 1U << CAP_SETFCAP : 0;
    for (size_t i = 0; i < LENGTH(of_root); i++) {
        kept |= 1U << of_root[i];
    }
    return kept | setup_withheld_capabilities(blueprint);
}

static int install_allowlist(const Blueprint *blueprint, Error *error)
{
    if (filter_install(&ALLOWLIST_FILTERS[setup_allowlist(blueprint)], 0) < 0) {
        return fail_errno(error, "cannot install the seccomp allowlist");
    }
    return 0;
}

static int receive_blueprint(Channel *channel, Blueprint *blueprint, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (message_expect(channel, MESSAGE_BLUEPRINT, 0, &frame, error) < 0) {
        return -1;
    }
    return blueprint_decode(blueprint, &frame.payload, error);
}

static int join_cgroups(Channel *channel, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (channel_await(channel, &frame, error) != CHANNEL_FRAME || frame.type != MESSAGE_CGROUPS) {
        return fail(error, "the supervisor went away");
    }
    if (cgroup_join(frame.fds, frame.fd_count) < 0) {
        return fail_errno(error, "cannot join the sandbox's cgroups");
    }
    if (unshare(CLONE_NEWCGROUP) < 0) {
        return fail_errno(error, "cannot make the sandbox's cgroup namespace");
    }
    return 0;
}

/* The cgroups come before the grants, since a copy has to count against the memory limit. */
static int build_root(Site *site, const Blueprint *blueprint, const Identity *identity,
                      Channel *channel, Error *error)
{
    /* Not sooner: planning may have set off an automount, which had to spread to this namespace. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        return fail_errno(error, "cannot make the sandbox's mounts private");
    }

    AUTO_FREE Source *sources = sources_open(blueprint, identity, error);
    bool needs_all = layout_has_any(&blueprint->layout, mount_is_kept);
    if (!sources || identity_assume(identity, error) < 0 ||
        (needs_all && sources_receive(blueprint, channel, sources, error) < 0) ||
        root_begin(site, blueprint, sources, error) < 0 ||
        sources_receive(blueprint, channel, sources, error) < 0 ||
        join_cgroups(channel, error) < 0 || identity_seal(identity, error) < 0) {
        return -1;
    }

    /* A change of user clears this. If the supervisor died before, sending the views will fail. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) {
        return fail_errno(error, "cannot tie the sandbox to its supervisor");
    }
    return root_enter(site, sources, error);
}

static int build_boundary(const Blueprint *blueprint, Identity identity, Channel *channel,
                          Frame *views, Error *error)
{
    Site site;
    mode_t callers_mask = umask(0);
    if (blueprint->is_own_root) {
        identity_become_root(&identity);
    }
    if (build_root(&site, blueprint, &identity, channel, error) < 0) {
        return -1;
    }
    umask(callers_mask);

    /* Where /proc/sys is kept read-only, as in some containers, the low ports stay closed. */
    write_setting(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");

    views->fds[0] = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    views->fds[1] = site.scratch;
    views->fds[2] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    views->fd_count = 3;
    if (views->fds[0] < 0 || views->fds[2] < 0) {
        return fail_errno(error, "cannot open the sandbox's /proc");
    }
    return 0;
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

static int set_up(const Identity *identity, Channel *channel, Error *error)
{
    if (setsid() < 0) {
        return fail_errno(error, "cannot leave the caller's session");
    }
    heed_ignored_signals();

    CLEANUP(blueprint_done) Blueprint blueprint = {0};
    AUTO_FRAME Frame views = {.type = MESSAGE_DESCRIPTORS};
    if (make_namespaces(error) < 0 || receive_blueprint(channel, &blueprint, error) < 0 ||
        wiring_send_loopback(channel->socket, error) < 0 ||
        (blueprint.is_captured && wiring_send_sockets(channel->socket, error) < 0) ||
        build_boundary(&blueprint, *identity, channel, &views, error) < 0) {
        return -1;
    }
    if (capabilities_keep_only(setup_capabilities(&blueprint)) < 0) {
        return fail_errno(error, "cannot drop the sandbox's capabilities");
    }

    if (landlock_enforce(&blueprint.layout, blueprint.nested, error) < 0 ||
        install_allowlist(&blueprint, error) < 0 ||
        channel_send(channel->socket, &views, error) < 0) {
        return -1;
    }
    frame_done(&views);
    return execute_guest(&channel->socket, error);
}

void setup_run(const Identity *identity, int socket)
{
    Channel channel = {.socket = socket, .largest_payload = FRAME_LARGEST_TO_GUEST};
    Error error;
    set_up(identity, &channel, &error);
    message_report(channel.socket, MESSAGE_FAILED, &error);
    _exit(EXIT_CORDON_FAILED);
}
