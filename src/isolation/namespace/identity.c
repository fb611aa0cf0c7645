#include "isolation/namespace/identity.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>

#include "base/account.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "isolation/layout.h"

/* Above what useradd and systemd hand out for users and containers, and below 2^31. */
#define BORROWED_IDS_START 0x70000000UL

enum { HELPER_STACK_SIZE = 16384 };

/* A container maps fewer IDs. There the highest is taken, which by custom is nobody's. */
static int choose_borrowed_id(const char *map_path, unsigned *id, Error *error)
{
    AUTO_BUFFER Buffer map = {0};
    if (read_file(AT_FDCWD, map_path, MIB, &map) < 0) {
        return fail_errno(error, "cannot read %s", map_path);
    }

    unsigned long wanted = BORROWED_IDS_START + (unsigned long)getpid();
    unsigned long best = 0;
    AUTO_LIST List numbers = list_split(buffer_text(&map), ' ');
    for (size_t i = 0; i + 2 < numbers.count; i += 3) {
        unsigned long first = strtoul(numbers.items[i], NULL, 10);
        unsigned long last = first + strtoul(numbers.items[i + 2], NULL, 10) - 1;
        if (first <= wanted && last > best) {
            best = last < wanted ? last : wanted;
        }
    }

    if (best == 0) {
        return fail(error, "Cordon runs as root in a user namespace that has no other user for the "
                           "sandbox to be; run it as an ordinary user");
    }
    *id = (unsigned)best;
    return 0;
}

Identity identity_of_caller(void)
{
    return (Identity){
        .is_borrowed = account_is_root(),
        .outer_user = geteuid(),
        .outer_group = getegid(),
        .inner_user = sandbox_user(),
        .inner_group = sandbox_group(),
    };
}

int identity_borrow(Identity *identity, Error *error)
{
    if (identity->is_borrowed &&
        (choose_borrowed_id("/proc/self/uid_map", &identity->outer_user, error) < 0 ||
         choose_borrowed_id("/proc/self/gid_map", &identity->outer_group, error) < 0)) {
        return -1;
    }
    return 0;
}

static int write_map(int process, const char *name, unsigned inner, unsigned outer)
{
    AUTO_FREE char *line = text_format("%u %u 1\n", inner, outer);
    return write_setting(process, name, line);
}

static int open_process(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int identity_map(const Identity *identity, pid_t pid, Error *error)
{
    AUTO_CLOSE int process = open_process(pid);
    if (process < 0 ||
        (!identity->is_borrowed && write_setting(process, "setgroups", "deny") < 0) ||
        write_map(process, "uid_map", identity->inner_user, identity->outer_user) < 0 ||
        write_map(process, "gid_map", identity->inner_group, identity->outer_group) < 0) {
        return fail_errno(error, "cannot map the sandbox's user");
    }
    return 0;
}

int identity_assume(const Identity *identity, Error *error)
{
    uid_t user = identity->inner_user;
    gid_t group = identity->inner_group;
    if ((identity->is_borrowed && setgroups(0, NULL) < 0) || setresgid(group, group, group) < 0 ||
        setresuid(user, user, (uid_t)-1) < 0) {
        return fail_errno(error, "cannot become the sandbox's user");
    }
    return 0;
}

int identity_seal(const Identity *identity, Error *error)
{
    uid_t user = identity->inner_user;
    return setresuid(user, user, user) < 0 ? fail_errno(error, "cannot give up the caller's user")
                                           : 0;
}

static int exit_at_once(void *unused)
{
    (void)unused;
    return 0;
}

/* Only a process can make a user namespace, but one that has exited holds it until it is reaped. */
int identity_open_mapping(const Identity *identity, uid_t owner, gid_t group, Error *error)
{
    _Alignas(max_align_t) static char stack[HELPER_STACK_SIZE];
    int flags = CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES;
    pid_t pid = clone(exit_at_once, stack + sizeof stack, flags, NULL);
    if (pid < 0) {
        return fail_errno(error, "cannot make a user namespace for an ID-mapped mount");
    }

    int mapping = -1;
    AUTO_CLOSE int process = open_process(pid);
    if (process >= 0 && write_map(process, "uid_map", owner, identity->outer_user) == 0 &&
        write_map(process, "gid_map", group, identity->outer_group) == 0) {
        mapping = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    }
    if (mapping < 0) {
        error_set_errno(error, "cannot map owner %u:%u for the sandbox", owner, group);
    }
    process_wait(pid);
    return mapping;
}
