/* The namespace tier, as the supervisor sees it. setup.c is the other half. */
#include "isolation/namespace/namespace.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/account.h"
#include "base/litter.h"
#include "base/mounts.h"
#include "base/path.h"
#include "base/text.h"
#include "channel/messages.h"
#include "isolation/namespace/diagnose.h"
#include "isolation/namespace/landlock.h"
#include "isolation/namespace/setup.h"
#include "isolation/namespace/sources.h"
#include "isolation/namespace/wiring.h"
#include "isolation/seccomp/filters.h"
#include "isolation/tier.h"

/* clone3 only where it is needed: container filters often refuse it whatever its flags. */
static pid_t clone_first_process(int cgroup, int *pidfd)
{
    unsigned long flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_PIDFD;
    if (cgroup < 0) {
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
    }

    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned)cgroup,
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/*
 * A scheduler that saves power, or virtual processors, leaves a new process waiting behind its
 * parent. The two halves of a start then take turns instead of running side by side.
 */
int move_to_another_processor(pid_t pid)
{
    cpu_set_t allowed;
    int current = sched_getcpu();
    if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0) {
        return 0;
    }

    cpu_set_t others = allowed;
    CPU_CLR((size_t)current, &others);
    bool is_moved = sched_setaffinity(pid, sizeof others, &others) == 0;
    return is_moved ? sched_setaffinity(pid, sizeof allowed, &allowed) : 0;
}

static int create(const Launch *launch, Instance *instance, Error *error)
{
    Identity identity = identity_of_caller();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make the sandbox's channel");
    }
    instance->channel = (Channel){.socket = ends[0], .largest_payload = FRAME_LARGEST_FROM_GUEST};

    pid_t pid = clone_first_process(launch->restraints->cgroup.birthplace, &instance->pidfd);
    if (pid == 0) {
        close(ends[0]);
        setup_run(&identity, ends[1]);
    }
    close_fd(&ends[1]);
    if (pid < 0) {
        error_set_errno(error, "cannot make a user namespace");
        return diagnose(error);
    }

    instance->pid = pid;
    if (move_to_another_processor(pid) < 0) {
        return fail_errno(error, "cannot give the sandbox all of your processors");
    }
    return 0;
}

static int fail_with_first_cause(Instance *instance, Error *error)
{
    instance_explain(instance, error);
    return diagnose(error);
}

static int build(const Launch *launch, Instance *instance, Error *error)
{
    AUTO_FRAME Frame frame = {.type = MESSAGE_BLUEPRINT};
    blueprint_encode(&launch->blueprint, &frame.payload);
    if (frame.payload.size > FRAME_LARGEST_TO_GUEST) {
        return fail(error,
                    "the list of granted and hidden paths is longer than %d bytes; grant or "
                    "hide their directories instead",
                    FRAME_LARGEST_TO_GUEST);
    }

    Identity identity = identity_of_caller();
    if (launch->blueprint.is_own_root) {
        identity_become_root(&identity);
    }
    int socket = instance->channel.socket;
    if (identity_borrow(&identity, error) < 0 ||
        (launch->blueprint.accounts != ACCOUNTS_NONE &&
         identity_set_apart(&identity, launch->blueprint.pair, &instance->allotment, error) < 0) ||
        identity_map(&identity, instance->pid, error) < 0 ||
        channel_send(socket, &frame, error) < 0 ||
        sources_send(&launch->blueprint, &identity, socket, error) < 0) {
        return fail_with_first_cause(instance, error);
    }
    return 0;
}

/* The kernel would refuse an ordinary user, and show root what the inner mount covers. */
static int refuse_mounts_below_stages(const Layout *layout, const MountTable *table, Error *error)
{
    for (size_t i = 0; i < layout->count; i++) {
        const Mount *mount = &layout->mounts[i];
        for (size_t j = 0; mount->kind == MOUNT_STAGED && j < table->count; j++) {
            const char *below = path_below(table->entries[j].point, mount->path);
            if (below && *below) {
                return fail(error,
                            "cannot stage %s: another file system is mounted at %s, which an "
                            "overlay cannot show; use --workspace direct or readonly",
                            mount->path, below);
            }
        }
    }
    return 0;
}

static int restrain(const Launch *launch, Instance *instance, Error *error)
{
    if (refuse_mounts_below_stages(&launch->blueprint.layout, launch->host_mounts, error) < 0) {
        return -1;
    }

    _Static_assert((int)CONTROL_COUNT <= FRAME_MOST_FDS, "one frame carries every cgroup");
    AUTO_FRAME Frame frame = {.type = MESSAGE_CGROUPS};
    if (restraints_impose(launch->restraints, instance->pid, error) < 0 ||
        cgroup_open_entrances(&launch->restraints->cgroup, frame.fds, &frame.fd_count, error) < 0 ||
        channel_send(instance->channel.socket, &frame, error) < 0) {
        return fail_with_first_cause(instance, error);
    }
    return 0;
}

static bool is_overlay(const Mount *mount)
{
    return mount->kind == MOUNT_STAGED || mount_is_kept(mount);
}

/* A volume lies in the state directory, which no other user can enter. */
static bool is_written_on_host(const Mount *mount)
{
    return mount->kind == MOUNT_WRITE && !mount->is_volume;
}

static unsigned choose_command_options(const Blueprint *blueprint)
{
    unsigned options = landlock_guards_sockets(blueprint->nested) ? 0 : INTERCEPT_CONNECT;
    options |= layout_has_any(&blueprint->layout, is_overlay) ? INTERCEPT_RENAME : 0;
    options |= blueprint->watches_programs ? INTERCEPT_EXECUTE : 0;
    options |= blueprint->accounts != ACCOUNTS_NONE ? INTERCEPT_SUDO : 0;

    /*
     * What root's sandbox writes on the host may belong to root. A setuid bit there, or file
     * capabilities set from a nested namespace, would hand root to any local user.
     */
    if (layout_has_any(&blueprint->layout, is_written_on_host) && account_is_root()) {
        options |= REFUSE_SET_ID | (blueprint->nested ? REFUSE_ATTRIBUTES : 0);
    }
    return options;
}

/* The way to the mount, and the mount itself where it is a plain file in the sandbox's own root. */
static void list_home_paths(const Layout *layout, const Mount *mount, List *paths)
{
    bool is_plain = mount->kind == MOUNT_FILE || mount->kind == MOUNT_COPY;
    AUTO_FREE char *path = is_plain ? text_copy(mount->path) : path_parent(mount->path);
    while (path_below(path, USUAL_HOME)) {
        const Mount *outer = layout_find(layout, path);
        if ((outer->kind == MOUNT_PRIVATE || (outer == mount && is_plain)) &&
            !list_contains(paths, path)) {
            list_add(paths, path);
        }
        AUTO_FREE char *child = take_text(&path);
        path = path_parent(child);
    }
}

static void describe_accounts(const Blueprint *blueprint, GuestSetup *setup)
{
    setup->accounts = blueprint->accounts;
    setup->withheld = setup_withheld_capabilities(blueprint);
    if (blueprint->accounts == ACCOUNTS_ALIKE) {
        const Filter *filter = &ALIKE_FILTERS[setup_allowlist(blueprint)];
        buffer_add(&setup->second_filter, filter->instructions,
                   filter->count * sizeof *filter->instructions);
    }
    for (size_t i = 0; blueprint->accounts == ACCOUNTS_APART && i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        list_home_paths(&blueprint->layout, mount, &setup->home_paths);
        if (mount->is_volume && mount->kind == MOUNT_WRITE) {
            list_add(&setup->volumes, mount->path);
        }
    }
}

int namespace_send_setup(const Blueprint *blueprint, unsigned left_out, int socket, Error *error)
{
    unsigned options = choose_command_options(blueprint) & ~left_out;
    const Filter *filter = &COMMAND_FILTERS[options];

    CLEANUP(guest_setup_done) GuestSetup setup = {0};
    setup.intercepts = options & INTERCEPT_ANY;
    setup.watches_programs = blueprint->watches_programs;
    describe_accounts(blueprint, &setup);
    buffer_add(&setup.filter, filter->instructions, filter->count * sizeof *filter->instructions);

    /* Through an overlay, a host socket refuses every connection. */
    for (size_t i = 0; (options & INTERCEPT_CONNECT) && i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        if (mount->kind == MOUNT_PRIVATE || mount->kind == MOUNT_STAGED ||
            mount->kind == MOUNT_SOCKET) {
            list_add(&setup.own_mounts, mount->path);
        }
    }

    AUTO_FRAME Frame frame = {.type = MESSAGE_SETUP, .value = PROTOCOL_VERSION};
    guest_setup_encode(&setup, &frame.payload);
    return channel_send(socket, &frame, error);
}

/* A write grant may hold further mounts. A staged tree cannot, and is written by `--apply`. */
static bool may_mounts_linger(const Blueprint *blueprint)
{
    for (size_t i = 0; i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        if (is_written_on_host(mount) ||
            (mount->kind == MOUNT_STAGED && !litter_is_harmless(AT_FDCWD, mount->path))) {
            return false;
        }
    }
    return !blueprint->stage || litter_is_harmless(AT_FDCWD, blueprint->stage);
}

static int await(const Launch *launch, Instance *instance, Error *error)
{
    bool keeps_mounts = may_mounts_linger(&launch->blueprint);
    if (wiring_open_loopback(&instance->channel, &instance->tap, error) < 0) {
        return diagnose(error);
    }
    if (launch->blueprint.is_captured &&
        wiring_connect(&instance->channel, launch->capture, &instance->listeners,
                       &instance->network_left, error) < 0) {
        return -1;
    }

    AUTO_FRAME Frame views = {0};
    if (message_expect(&instance->channel, MESSAGE_DESCRIPTORS, 3, &views, error) < 0) {
        return diagnose(error);
    }
    instance->processes = take_fd(&views.fds[0]);
    instance->scratch = take_fd(&views.fds[1]);
    instance->mounts_left = keeps_mounts ? take_fd(&views.fds[2]) : -1;

    if (namespace_send_setup(&launch->blueprint, 0, instance->channel.socket, error) < 0) {
        return fail_with_first_cause(instance, error);
    }
    return 0;
}

const Tier NAMESPACE_TIER = {
    .create = create,
    .build = build,
    .restrain = restrain,
    .await = await,
};
