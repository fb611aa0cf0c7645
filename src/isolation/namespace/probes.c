#include "isolation/namespace/probes.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "isolation/namespace/diagnose.h"
#include "isolation/namespace/landlock.h"
#include "isolation/namespace/mounting.h"
#include "isolation/seccomp/filters.h"

typedef int Probe(Error *error);

static int run_in_child(Probe *probe, Error *error)
{
    Error *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return fail_errno(error, "cannot map memory");
    }
    error_set(shared, "the test was killed");

    pid_t pid = fork();
    if (pid == 0) {
        _exit(probe(shared) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    if (pid < 0) {
        error_set_errno(shared, "cannot start a process");
    }
    int status = pid < 0 ? EXIT_FAILURE : process_wait(pid);
    *error = *shared;
    munmap(shared, sizeof *shared);
    return status == EXIT_SUCCESS ? 0 : -1;
}

static int enter_user_namespace(Error *error)
{
    AUTO_FREE char *users = text_format("0 %u 1\n", geteuid());
    AUTO_FREE char *groups = text_format("0 %u 1\n", getegid());
    if (unshare(CLONE_NEWUSER) < 0) {
        return fail_errno(error, "cannot make a user namespace");
    }
    if (write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        write_setting(AT_FDCWD, "/proc/self/uid_map", users) < 0 ||
        write_setting(AT_FDCWD, "/proc/self/gid_map", groups) < 0) {
        return fail_errno(error, "cannot map a user in a user namespace");
    }
    return 0;
}

static int mount_own_proc(Error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", "/dev", "tmpfs", 0, NULL) < 0 || mount_new_proc() < 0) {
        return fail_errno(error, "cannot mount in a user namespace");
    }
    return 0;
}

static int enter_all_namespaces(Error *error)
{
    int others =
        CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    if (enter_user_namespace(error) < 0) {
        return -1;
    }
    if (unshare(others) < 0) {
        return fail_errno(error, "cannot make namespaces in a user namespace");
    }
    return run_in_child(mount_own_proc, error);
}

static int enter_two_user_namespaces(Error *error)
{
    return enter_user_namespace(error) < 0 ? -1 : enter_user_namespace(error);
}

static int try_seccomp(Error *error)
{
    const Filter *listening = &COMMAND_FILTERS[INTERCEPT_RENAME];
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_install(&ALLOWLIST_FILTERS[0], 0) < 0) {
        return fail_errno(error, "cannot install a seccomp filter");
    }
    if (syscall(SYS_keyctl, -1) == 0 || errno != ENOSYS) {
        return fail(error, "the seccomp filter did not refuse a call");
    }
    if (filter_install(listening, SECCOMP_FILTER_FLAG_NEW_LISTENER) < 0) {
        return fail_errno(error,
                          "cannot listen on a seccomp filter (Linux allows one listener, and "
                          "another sandbox, LXD or WSL's mirrored networking may have it)");
    }
    return 0;
}

static int try_landlock(Error *error)
{
    if (!landlock_guards_files(false)) {
        return fail(error,
                    "this kernel has ABI %d, and Cordon uses it from 2 (Linux 5.19, with "
                    "landlock among its lsm= modules); the other layers still hold",
                    landlock_abi());
    }
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        landlock_enforce(&(Layout){0}, false, error) < 0) {
        return fail_errno(error, "cannot enforce Landlock rules");
    }
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return null < 0 && errno == EACCES ? 0 : fail(error, "Landlock did not refuse a write");
}

int probe_user_namespace(Error *error)
{
    return run_in_child(enter_user_namespace, error) < 0 ? diagnose(error) : 0;
}

int probe_namespaces(Error *error)
{
    return run_in_child(enter_all_namespaces, error) < 0 ? diagnose(error) : 0;
}

int probe_nested_namespace(Error *error)
{
    return run_in_child(enter_two_user_namespaces, error);
}

int probe_seccomp(Error *error)
{
    return run_in_child(try_seccomp, error);
}

int probe_landlock(Error *error)
{
    return run_in_child(try_landlock, error);
}
